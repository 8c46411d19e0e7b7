"""Every use of Dask's private API.

Only `_frames` may import it.
"""

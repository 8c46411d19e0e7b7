"""Runs tasks over the partitions of a source, on whichever Dask scheduler is active.

It may import `_keys`, `_storage` and the layers below them. It uses only Dask's public API.
"""

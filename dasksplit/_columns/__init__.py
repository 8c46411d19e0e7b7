"""Columns in one canonical form, whatever stored them, and their hashes and lookup.

It may import `_base`, and knows nothing of Dask.
"""

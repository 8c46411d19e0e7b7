"""Runs tasks over the partitions of a source, on whichever scheduler is active.

It may import `_counting` and what lies below, and Dask's public API.
"""

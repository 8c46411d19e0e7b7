"""Aggregations, which reduce blocks of rows to a summary that fits in the client's memory.

This package may import `_solvers` and the layers below it. It does not use Dask: `_engine` runs the
aggregations.
"""

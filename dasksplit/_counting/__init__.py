"""Aggregations: how blocks of rows are reduced to a summary that fits on the client.

It may import `_solvers` and what lies below, and knows nothing of Dask.
"""

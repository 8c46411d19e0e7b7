"""Functions from a summary's arrays to folds, which run on the client.

It may import `_rules` and what lies below, and knows nothing of Dask.
"""

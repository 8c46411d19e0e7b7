"""Data that says which rows train and test. Workers evaluate it, and plan files store it.

It may import `_keys` and `_base`, and knows nothing of Dask.
"""

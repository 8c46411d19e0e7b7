"""What reading and writing share: paths, schemas, file writers and an output's layout.

It may import `_keys` and `_base`, and knows nothing of Dask.
"""

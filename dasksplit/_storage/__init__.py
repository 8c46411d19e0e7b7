"""Code that reading and writing share: paths, schemas, file writers and the output layout.

It may import `_counting`, `_digests` and what lies below, and knows nothing of Dask.
"""

"""A file per family of splitters: the parameters, the summary needed, and the rule made of it.

It may import `_plan` and what lies below, and leaves Dask to them.
"""

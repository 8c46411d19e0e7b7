"""The public splitters, with one module for each family, and the helpers that they share.

A splitter checks its parameters, counts what it needs of the data, and builds a rule from the
counts. This package may import `_plan` and the layers below it, and it leaves running Dask tasks to
them.
"""

"""The keys that users can pass as `groups`, such as `linked`, with a module or package for each.

Each key is a subclass of `_columns.key.Key`. This package may import `_counting` and the layers
below it, and it does not use Dask.
"""

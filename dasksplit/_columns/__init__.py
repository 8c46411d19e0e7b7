"""Read columns in one canonical form, whatever stored them, and hash them and look them up.

This package defines `Block`, which holds rows in memory, and the `Key` interface. It may import
only `_base`, and it does not use Dask.
"""

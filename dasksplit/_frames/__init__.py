"""Reads Dask frames as sources, and builds the lazy frames that result from applying a rule.

It also checks that a frame gives the same rows on every compute. It may import `_plan_file`,
`_engine` and the layers below them. All use of Dask's private API is in `internals`.
"""

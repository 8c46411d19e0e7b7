"""Dask frames as sources, and the lazy frames that a rule makes of them, with their guards.

It may import `_engine` and what lies below. Dask's private API is confined to `internals`.
"""

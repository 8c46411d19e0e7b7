"""Checks any split for leaks, without loading it into memory.

It may import `_sources` and the layers below it, but not `_output`.
"""

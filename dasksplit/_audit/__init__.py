"""Checks any split for leaks, without collecting it.

It may import `_splitters` and what lies below.
"""

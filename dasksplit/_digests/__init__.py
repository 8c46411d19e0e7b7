"""Digests of rows, by which the audit and appends tell whether two rows are equal.

It may import `_keys` and `_base`.
"""

"""The keys that users can pass as `groups`, with one module for each.

Each is a subclass of `_columns.key.Key`. This package may import `_counting` and what lies below.
"""

"""Fits and scores models without collecting the data.

It may import `_splitters` and what lies below, and scikit-learn once it is used.
"""

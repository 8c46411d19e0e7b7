"""Row digests, which the audit and appends use to tell whether two rows are equal.

It may import `_solvers` and what lies below, such as `_columns` and `_base`.
"""

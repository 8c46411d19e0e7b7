"""Rules: the data that says which rows train and which test.

A locator maps each row to a unit, such as its group's number. A scheme gives each unit a role in
each split, often through the piles of a dealer. Workers evaluate rules, and plan files store them.

This package may import `_columns` and `_base`, and it does not use Dask.
"""

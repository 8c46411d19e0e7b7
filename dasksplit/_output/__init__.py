"""Writes the folds to an output folder, and appends new rows to an existing output.

A write (`writer`) has the workers stage a file for each fold (`staging`), checks the row counts
against the plan, and then moves the files into place (`publishing`). An append (`appending`) first
compares the new rows with those that the output already holds (`repeats`). It then stages the rest,
and commits them in a way that can be undone (`journal`).

In this package, "held" means already in the output, and `attempts` is the staging folder.

It may import `_sources` and what lies below.
"""

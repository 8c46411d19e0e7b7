"""Solvers: functions that compute folds from the counts in a summary. They run on the client.

This package may import `_rules` and the layers below it, and it does not use Dask.
"""

"""Summaries, solvers and rules. Nothing here knows of Dask."""

"""Computes summaries and applies rules on Dask."""

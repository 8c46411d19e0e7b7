"""Finds the files of a dataset, and tells which format they have."""

"""Finds the rows that are on more than one side, by comparing digests of the rows."""

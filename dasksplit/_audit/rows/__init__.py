"""Reads every side once, and finds the rows that are on more than one side."""

"""Linked groups: rows that share a value in any of several columns are one group."""

"""Errors, settings and small helpers that every other package uses.

This is the lowest layer. It imports no other package of dasksplit.
"""

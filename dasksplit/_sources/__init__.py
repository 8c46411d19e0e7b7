"""Turns files and tables into sources, whose partitions the engine can scan.

`tables` is the entry point for any table that a user passes. For a path, `discovery` finds the
files and `registry` chooses their format. The formats are in `arrow`, `text` and `csv`, and workers
read them directly into Arrow.

It may import `_frames` and what lies below.
"""

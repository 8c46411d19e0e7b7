"""Turns a path into a `Dataset` whose partitions workers read in Arrow. A file per format.

It may import `_storage`, `_frames` and what lies below.
"""

"""Saves a plan as one file, and loads plan files from this and every earlier release.

It may import `_engine` and what lies below.
"""

"""Stages the files of every fold, checks them against the plan, and publishes them.

It may import `_sources` and what lies below.
"""

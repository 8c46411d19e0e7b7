"""Linked groups: rows that share a value in any of several columns are one group.

A "link" is one distinct combination of values in the linked columns. `counting` finds the links and
the groups that they form, and `links` stores the group of each value. `key` is what users pass as
`groups`, and `locator` applies a finished plan to rows.
"""

"""Group rows by where they are on Earth, and keep train rows away from test cells.

`grid` has the geometry, `key` the public `cells`, and `buffer` applies the buffer to a plan.
"""

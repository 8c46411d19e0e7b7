"""`drop_shared`, which removes from a train table the rows that a test table also has.

`matching` turns the test table into a rule, so the result is lazy and written like a plan's sides.
"""

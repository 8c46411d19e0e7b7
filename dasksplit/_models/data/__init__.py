"""Turns the arguments of a call into batches of rows, with a role for each row in each split."""

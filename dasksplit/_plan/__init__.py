"""The `Plan`: what users do with a solution, how it is shown, and how it is stored.

It may import `_output` and what lies below.
"""

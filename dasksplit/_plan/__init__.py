"""The public `Plan`: applying it to tables, and writing, extending, exporting and showing it.

It may import `_output` and the layers below it, but not `_audit`. The file format of a saved plan
is in `_plan_file`.
"""

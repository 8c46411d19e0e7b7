"""The `dasksplit` command: it parses options, calls the library and prints.

It imports only the names that `dasksplit` exports.
"""

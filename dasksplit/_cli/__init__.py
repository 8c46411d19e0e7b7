"""The `dasksplit` command: it parses options, calls the library and prints the results.

It imports only the names that `dasksplit` exports, and the registry of audit checks.
"""

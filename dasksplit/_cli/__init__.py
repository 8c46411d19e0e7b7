"""The `dasksplit` command."""

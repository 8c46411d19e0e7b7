"""The splitters, a file per family."""

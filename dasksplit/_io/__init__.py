"""Reading and writing: datasets, outputs and plan files."""

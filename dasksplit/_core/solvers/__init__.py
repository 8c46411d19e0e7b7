"""Functions from counts to folds."""

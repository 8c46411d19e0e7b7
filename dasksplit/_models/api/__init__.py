"""The public functions and searches, which check their arguments and call the other packages."""

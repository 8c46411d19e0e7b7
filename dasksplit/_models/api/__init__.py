"""The public functions and searches. They check their arguments and run the packages below."""

"""Reads text files record by record. JSON Lines and CSV are built on this."""

"""Saves a plan as one file, and reads the files of every release."""

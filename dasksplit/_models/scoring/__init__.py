"""Scores fitted models from small summaries of each partition, which are then merged."""

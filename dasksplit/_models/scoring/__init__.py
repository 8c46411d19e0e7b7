"""Scores fitted models from small summaries, which merge across partitions."""

"""Fits the candidates in every split. Each way of fitting has its own module."""

import dasksplit._models.adapters  # noqa: F401 - Without scikit-learn, it names the extra to install.

"""Fits the candidates in every split. Each way of fitting has its own module."""

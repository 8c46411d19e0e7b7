"""Fits the candidates in every split. There is a file for each way to fit."""

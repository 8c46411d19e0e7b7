"""Formats that store their own column types: Parquet, Arrow, Delta and Iceberg."""

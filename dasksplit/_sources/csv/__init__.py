"""CSV and TSV files: detecting their layout, reading them, and formatting appended rows."""

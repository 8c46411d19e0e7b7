"""CSV and TSV files: finding their layout, reading them, and writing rows like theirs."""

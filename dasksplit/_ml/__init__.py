"""Cross-validate models without collecting the data. Imports scikit-learn only when used."""

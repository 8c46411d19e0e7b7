"""The checks of an audit, with one file for each. `registry.py` lists them."""

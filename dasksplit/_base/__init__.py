"""What every package needs: errors, settings and NumPy helpers.

It imports no other package of dasksplit.
"""

"""Fits, searches and scores models without collecting the data.

`data` turns the arguments into readers, which deliver rows with their role in each split.
`training` fits the candidates on those rows, in passes that all splits and candidates share, and
leaves the models on the workers. `scoring` scores them there. `adapters` know the estimators.

It may import `_splitters` and what lies below, and scikit-learn once a model is used.
"""

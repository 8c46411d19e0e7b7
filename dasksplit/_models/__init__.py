"""Fits, searches and scores models without collecting the data.

- `api` has the public functions, which check their arguments and call the packages below.
- `data` turns the arguments into readers, which load the rows together with their role in each
  split.
- `training` fits the candidates on those rows and leaves the models on the workers. All splits and
  candidates share each pass over the data.
- `scoring` scores the models on the workers.
- `adapters` has the code that depends on the kind of estimator.

A *candidate* is an estimator with one choice of parameters. A *stage* is one step of its pipeline,
wrapped in an adapter. A *model* is the stages of one candidate as fitted in one split. A row's
*role* says whether a split trains on it, tests on it, or does not use it. An argument named `use`
is `TRAINING` or `TESTING`, and selects one side of a split.

This package may import `_splitters` and the layers below it. It imports scikit-learn only when a
model is used.
"""

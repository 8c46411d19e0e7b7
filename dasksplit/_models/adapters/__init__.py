"""One adapter for each family of estimators: how it gets its rows, learns and is called.

Nothing outside this package looks at an estimator's type. It may import scikit-learn, and so is
itself imported only once a model is used.
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("Fitting models needs scikit-learn: install dasksplit[ml].") from error

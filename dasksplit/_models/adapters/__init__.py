"""Adapters that say how each family of estimators gets its rows, learns, and is called.

Code that depends on an estimator's type belongs in this package. It imports scikit-learn, so other
packages import it only when a model is used.
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("Fitting models needs scikit-learn: install dasksplit[ml].") from error

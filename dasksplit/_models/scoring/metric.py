"""Defines `Metric`, with which users write a score that can be merged from partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._models.scoring.scorer import METHODS, Scorer, Statistic
from dasksplit._models.scoring.summaries import Predictions, Sums


@dataclass(frozen=True)
class Metric:
    """A custom metric, defined by means over rows so that the rows need not be collected.

    Pass it as ``scoring`` wherever a scorer's name is accepted.

    Parameters
    ----------
    per_row : callable
        ``per_row(y_true, y_pred)`` gets NumPy arrays for one batch of rows. It returns an array
        with one number for each row, or a tuple of such arrays.
    combine : callable, optional
        Computes the score. It gets one argument for each array that `per_row` returns: the mean of
        that array over all rows. Without `combine`, there must be one array, and the score is its
        mean.
    response_method : {"predict", "predict_proba", "predict_log_proba", "decision_function"}
        The estimator's method that gives ``y_pred``. The default is ``"predict"``.
    greater_is_better : bool, default True
        If False, the score is negated, as scikit-learn does for losses.

    Examples
    --------
    The total absolute error as a share of the total of the labels:

    >>> import pandas as pd
    >>> from sklearn.dummy import DummyRegressor
    >>> import dasksplit as ds
    >>> wape = ds.Metric(
    ...     lambda y, predicted: (abs(y - predicted), abs(y)),
    ...     lambda error, size: error / size,
    ...     greater_is_better=False,
    ... )
    >>> df = pd.DataFrame({"a": range(20), "y": [3.0, 5.0] * 10})
    >>> model = DummyRegressor().fit(df[["a"]], df["y"])  # It always predicts 4.
    >>> ds.score(model, df, "y", scoring={"wape": wape})["score"].tolist()
    [-0.25]
    """

    per_row: Callable[[Array, Array], Any]
    combine: Callable[..., float] | None = None
    _: KW_ONLY
    response_method: str = "predict"
    greater_is_better: bool = True

    def __post_init__(self) -> None:
        if not callable(self.per_row) or not (self.combine is None or callable(self.combine)):
            raise TypeError("Metric's per_row and combine must be functions.")
        if self.response_method not in METHODS:
            raise SplitError(
                f"response_method must be one of {listed(METHODS)}, not {self.response_method!r}."
            )

    def _scorer(self, key: str) -> Scorer:
        methods, name = (self.response_method,), getattr(self.per_row, "__name__", "")
        statistic = Statistic(f"own {key}", methods, self._summarise, False, needs_label=False)
        return Scorer(name if name.isidentifier() else "metric", statistic, self._finish)

    def _summarise(self, predictions: Predictions) -> Sums:
        given = self.per_row(predictions.y, predictions.predicted)
        terms = [
            np.asarray(t, np.float64) for t in (given if isinstance(given, tuple) else [given])
        ]
        if shapes := [term.shape for term in terms if term.shape != predictions.y.shape[:1]]:
            raise SplitError(
                f"A Metric's per_row gave the shape {shapes[0]} for {len(predictions.y):,} rows. "
                "It must give a number for each row, because averaging the scores of the "
                "partitions would not give the overall score."
            )
        if len(terms) != 1 and self.combine is None:
            raise SplitError(f"A Metric's per_row gave {len(terms)} arrays. Pass combine=... too.")
        return Sums(predictions.sums(*terms))

    def _finish(self, sums: Array) -> Array:
        """Turn the total weight and the sum of each term into a score for each draw."""
        means = sums[1:] / sums[0]
        scores = means[0] if self.combine is None else [self.combine(*each) for each in means.T]
        return np.asarray(scores, np.float64) * (1 if self.greater_is_better else -1)

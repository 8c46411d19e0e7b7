"""Scores how well a model orders the rows of each query."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.key import Key
from dasksplit._models.data.features import is_number
from dasksplit._models.data.queries import query_sizes
from dasksplit._models.scoring.scorer import Scorer, Statistic
from dasksplit._models.scoring.summaries import Predictions, Sums

_METHODS = ("predict_proba", "decision_function", "predict")


class _Ranked:
    """Whole queries, each with its rows from the highest score to the lowest.

    A *tie* is a run of rows of one query with the same score. Each metric is its mean over all
    orders of the ties, so that the order of the table's rows cannot change it.
    """

    def __init__(self, queries: Array, scores: Array, gains: Array, k: int | None) -> None:
        self.sizes = query_sizes(queries)
        self.query = np.arange(len(self.sizes)).repeat(self.sizes)
        order = np.lexsort((-scores, self.query))
        self.gains, self.k = gains[order], self.sizes if k is None else k
        self.rank = np.arange(len(order)) - run_starts(queries)[self.query]  # From 0.
        self.is_top = self.rank < (len(order) if k is None else k)
        self.ties = np.union1d(run_starts(scores[order]), run_starts(queries))
        self.tie_sizes = np.diff(self.ties, append=len(order))
        self.tie_size = self.tie_sizes.repeat(self.tie_sizes)
        self.place = np.arange(len(order)) - self.ties.repeat(self.tie_sizes)  # Within its tie.

    def _in_tie(self, values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, self.ties).repeat(self.tie_sizes))

    def _top_sum(self, values: Array) -> Array:
        return np.bincount(self.query, values * self.is_top)

    @cached_property
    def _is_relevant(self) -> Array:
        return (self.gains > 0).astype(np.int64)

    @cached_property
    def _tied_hits(self) -> Array:
        """The relevant rows in each row's tie."""
        return self._in_tie(self._is_relevant)

    @property
    def _earlier_hits(self) -> Array:
        """The relevant rows of its query before each row's tie."""
        before, rows = self._is_relevant.cumsum() - self._is_relevant, np.arange(len(self.rank))
        return np.asarray(before[rows - self.place] - before[rows - self.rank])

    @property
    def _relevant(self) -> Array:
        return np.bincount(self.query, self._is_relevant)

    def ndcg(self) -> Array:
        discounts = 1 / np.log2(self.rank + 2)
        ideal = self._top_sum(self.gains[np.lexsort((-self.gains, self.query))] * discounts)
        return _share(self._top_sum(self._in_tie(self.gains) / self.tie_size * discounts), ideal)

    def precision(self) -> Array:
        return np.asarray(self._top_sum(self._tied_hits / self.tie_size) / self.k)

    def recall(self) -> Array:
        return _share(self._top_sum(self._tied_hits / self.tie_size), self._relevant)

    def map(self) -> Array:
        # If a row is relevant, this many others of its tie are expected to be, before it.
        others = self.place * _share(self._tied_hits - 1, self.tie_size - 1)
        precisions = (self._earlier_hits + others + 1) / (self.rank + 1)
        total = self._top_sum(self._tied_hits / self.tie_size * precisions)
        return _share(total, np.minimum(self._relevant, self.k))

    def mrr(self) -> Array:
        from scipy.stats import nhypergeom

        rows = np.flatnonzero(self.is_top & (self._earlier_hits == 0) & (self._tied_hits > 0))
        size, hits, is_first = self.tie_size[rows], self._tied_hits[rows], np.zeros(len(self.rank))
        is_first[rows] = np.where(
            hits == size,
            self.place[rows] == 0,
            nhypergeom.pmf(self.place[rows], size, size - hits, 1),
        )
        return self._top_sum(is_first / (self.rank + 1))


_METRICS = ("ndcg", "map", "mrr", "recall", "precision")


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(whole)), where=whole > 0))


@dataclass(frozen=True)
class Ranking:
    """The scorer that `ranking` returns."""

    metric: str
    within: tuple[Hashable, ...]
    k: int | None

    def __repr__(self) -> str:
        within = self.within[0] if len(self.within) == 1 else list(self.within)
        return f"ranking({self.metric!r}, within={within!r}, k={self.k})"

    def _scorer(self) -> Scorer:
        name = self.metric if self.k is None else f"{self.metric}@{self.k}"
        statistic = Statistic(repr(self), _METHODS, self._summarise, False, within=self.within)
        return Scorer(name, statistic, lambda sums: sums[1] / sums[0], (0, 1))

    def _summarise(self, predictions: Predictions) -> Sums:
        y, queries, weights = predictions.y, predictions.queries, predictions.weights
        assert queries is not None
        if y.ndim > 1 or not is_number(y.dtype) or not (np.isfinite(y) & (y >= 0)).all():
            raise SplitError(
                f"{self!r} needs one label of numbers from 0 up, which say how relevant a row is."
            )
        ranked = _Ranked(queries, _scores(predictions), y.astype(np.float64), self.k)
        starts, buckets = run_starts(queries), predictions.buckets
        by_query = replace(
            predictions,
            y=starts,
            weights=None if weights is None else np.add.reduceat(weights, starts) / ranked.sizes,
            buckets=None if buckets is None else buckets[starts],
        )
        return Sums(by_query.sums(getattr(ranked, self.metric)()))


def _scores(predictions: Predictions) -> Array:
    """Return one number for each row. For a classifier, it is the expected label."""
    scores = predictions.predicted.astype(np.float64)
    if predictions.are_probabilities and predictions.classes is not None:
        scores = scores @ predictions.classes.astype(np.float64)
    if scores.size > len(scores) or np.isnan(scores).any():
        raise SplitError(
            "A ranking needs one number for each row, and no NaN. Use a ranker, a regressor, or a "
            "classifier with predict_proba."
        )
    return scores.reshape(-1)


def ranking(metric: str, *, within: Any, k: int | None = 10) -> Ranking:
    """Return a scorer for the order of each query's rows, averaged over the queries.

    Pass it as ``scoring``. The label says how relevant a row is, and 0 means not at all. A query
    with no relevant row scores 0. Rows with equal predictions count as if in random order.

    Parameters
    ----------
    metric : {"ndcg", "map", "mrr", "recall", "precision"}
        What to measure. NDCG takes the label as the gain, as scikit-learn does.
    within : str, list of str or key
        The columns that name a row's query or user. Its rows may be in any partitions.
    k : int or None, default 10
        How many of each query's best rows count. None means all.

    Returns
    -------
    Ranking
        A scorer, whose name in results is like ``"ndcg@10"``.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LinearRegression
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"user": [1, 1, 2, 2], "a": [0.0, 3, 1, 2], "y": [0, 1, 1, 0]})
    >>> mrr = ds.ranking("mrr", within="user")
    >>> ds.cross_val_score(LinearRegression(), df, "y", cv=[(df, df)], scoring=mrr).tolist()
    [0.75]
    """
    if metric not in _METRICS:
        raise SplitError(f"metric must be one of {listed(_METRICS)}, not {metric!r}.")
    if k is not None and (not isinstance(k, Integral) or isinstance(k, bool) or k < 1):
        raise SplitError(f"k must be a whole number of 1 or more, or None; got {k!r}.")
    names = tuple(within) if isinstance(within, list | tuple) else (within,)
    if not names or not all(isinstance(name, str | int | Key) for name in names):
        raise TypeError("within must be the name of a column, a list of names, or a key.")
    return Ranking(metric, names, k)

"""Summaries of labels and predictions that merge across partitions.

A summary is a table of sums with a row for each bucket of rows. A score takes one bucket; an
interval takes many, and draws from them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed


@dataclass(frozen=True)
class Predictions:
    """What a model said of some rows, and the truth."""

    y: Array
    predicted: Array
    classes: Array | None = None
    weights: Array | None = None
    buckets: Array | None = None  # Each row's bucket, if there are several.
    n_buckets: int = 1
    are_probabilities: bool = False

    def count(self, codes: Array, n_codes: int, values: Any = None) -> Array:
        """Sum the rows' weights, times `values` if given, by bucket and code."""
        if self.weights is not None:
            values = self.weights if values is None else self.weights * values
        cells = codes if self.buckets is None else self.buckets * n_codes + codes
        sums = np.bincount(cells, values, self.n_buckets * n_codes)
        return sums.reshape(self.n_buckets, n_codes).astype(np.float64)

    def sums(self, *terms: Array) -> Array:
        """Return, by bucket, the weight of the rows and then the sum of each term."""
        if self.buckets is not None:
            same = np.zeros(len(self.y), np.intp)
            return np.hstack([self.count(same, 1, term) for term in (None, *terms)])
        if self.weights is None:
            return np.array([[len(self.y), *(term.sum(dtype=np.float64) for term in terms)]])
        return np.array([[self.weights.sum(), *(self.weights @ term for term in terms)]])

    def rows_by_class(self) -> Array:
        """Count the rows of each class in each bucket. Labels that are no class do not count."""
        assert self.classes is not None
        return self.count(_positions(self.classes, self.y) + 1, len(self.classes) + 1)[:, 1:]

    def class_codes(self) -> Array:
        """Return the position of each row's label among the classes."""
        assert self.classes is not None
        codes = _positions(self.classes, self.y)
        if (codes < 0).any():
            unknown = pd.unique(self.y[codes < 0]).tolist()
            raise SplitError(
                f"The model was not fitted on the labels {listed(unknown)}, so it has no "
                "probability or rank for them. Use a score of its predicted classes."
            )
        return codes


def _plain(labels: Array) -> Array:
    """Return labels such that True is 1."""
    return labels.view(np.int8) if labels.dtype == bool else labels


def _positions(classes: Array, labels: Array) -> Array:
    codes, found = pd.factorize(_plain(labels), use_na_sentinel=False)
    return np.asarray(pd.Index(_plain(classes)).get_indexer(found)[codes])


class Summary(ABC):
    """Sums by bucket."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Join the summaries of other rows."""

    @abstractmethod
    def totals(self, draws: Array) -> Any:
        """Add up the buckets, once for each row of `draws`, which says how often each counts."""

    @abstractmethod
    def exact(self) -> Any:
        """Return the totals of all rows, as one draw."""

    def refined(self, of: Callable[..., Summary]) -> Callable[[Predictions], Summary] | None:
        """Return what summarises more finely than `of` did, if this summary is too coarse."""
        return None

    def caveat(self) -> str | None:
        """Tell why a score of `exact` may mislead, if it may."""
        return None


@dataclass(frozen=True)
class Sums(Summary):
    """The weight of the rows, and the sums of some terms."""

    table: Array

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(np.sum([part.table for part in parts], axis=0))

    def totals(self, draws: Array) -> Array:
        """Return the weight and then each sum, with an entry for each draw."""
        return np.asarray((draws @ self.table).T)

    def exact(self) -> Array:
        return self.totals(np.ones((1, len(self.table))))


def log_losses(predictions: Predictions) -> Sums:
    """Sum the log loss, in 64 bits."""
    least = float(np.finfo(predictions.predicted.dtype).eps)
    of_truth = predictions.predicted[np.arange(len(predictions.y)), predictions.class_codes()]
    return Sums(predictions.sums(-np.log(of_truth.astype(np.float64).clip(least, 1 - least))))


def brier_losses(predictions: Predictions) -> Sums:
    """Sum the squared errors of the probabilities; of two classes only one counts."""
    errors = predictions.predicted.astype(np.float64)
    errors[np.arange(len(errors)), predictions.class_codes()] -= 1
    squares = np.square(errors[:, 1:] if errors.shape[1] == 2 else errors)
    return Sums(predictions.sums(squares.sum(axis=1)))


def inertia(predictions: Predictions) -> Sums:
    """Sum the squared distances to the nearest centre."""
    return Sums(predictions.sums(np.square(predictions.predicted.min(axis=1), dtype=np.float64)))


@dataclass(frozen=True)
class Residuals(Sums):
    """The weight, the label and its square, and the squared and absolute errors.

    Labels are measured from `origin`, which keeps R² exact when they are far from zero.
    """

    origin: float = 0.0

    @classmethod
    def of(cls, predictions: Predictions) -> Residuals:
        """Summarise some rows."""
        if predictions.y.dtype.kind not in "biuf":
            raise SplitError("This score needs a label of numbers. Choose a score of classes.")
        y = predictions.y.astype(np.float64)
        if not (np.isfinite(y).all() and np.isfinite(predictions.predicted).all()):
            what = "The model predicts" if np.isfinite(y).all() else "The label has"
            raise SplitError(
                f"{what} NaN or infinity, so this score is undefined. Drop those rows."
            )
        errors, away = y - predictions.predicted.reshape(y.shape), y - y[0]
        return cls(predictions.sums(away, np.square(away), np.square(errors), np.abs(errors)), y[0])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        origin, table = parts[0].origin, np.sum([part.table for part in parts], axis=0)
        for part in parts:
            shift, (weight, away) = part.origin - origin, part.table[:, :2].T
            table[:, 1] += weight * shift
            table[:, 2] += shift * (2 * away + weight * shift)
        return cls(table, origin)


@dataclass(frozen=True)
class Confusion(Summary):
    """For each class: the rows that are rightly given it, that have it, and that are given it."""

    labels: Array
    table: Array  # Buckets by those three by labels.

    @classmethod
    def of(cls, predictions: Predictions) -> Confusion:
        """Summarise some rows."""
        (actual, had), (given, got) = (
            pd.factorize(_plain(each.reshape(-1)))
            for each in (predictions.y, predictions.predicted)
        )
        if had.dtype.kind == "f" and not (np.isfinite(had) & (had == np.floor(had))).all():
            raise SplitError(
                "The label is continuous, and this score is for classes. Score with the label "
                "that the model was fitted on."
            )
        if isinstance(had[0], str) != isinstance(got[0], str):
            raise SplitError(
                f"The label has values such as {had.tolist()[0]!r}, but the model predicts such as "
                f"{got.tolist()[0]!r}. Give the label the type that the model was fitted on."
            )
        labels = pd.unique(np.concatenate([had, got]))
        given, size = _positions(labels, got)[given], len(labels)
        hits = predictions.count(actual, size, actual == given)
        sums = [hits, predictions.count(actual, size), predictions.count(given, size)]
        return cls(labels, np.stack(sums, axis=1))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        labels = pd.unique(np.concatenate([part.labels for part in parts]))
        table = np.zeros((*parts[0].table.shape[:2], len(labels)))
        for part in parts:
            table[..., _positions(labels, part.labels)] += part.table
        return cls(labels, table)

    def totals(self, draws: Array) -> Confusion:
        return replace(self, table=np.tensordot(draws, self.table, 1))

    def exact(self) -> Confusion:
        return self.totals(np.ones((1, len(self.table))))

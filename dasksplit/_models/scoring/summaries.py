"""Summaries of labels and predictions that can be merged across partitions.

A summary is a table of sums, with one row for each bucket of data rows. A plain score needs only
one bucket. A confidence interval uses many and resamples them. A *draw* is one such resample, given
as the number of times that each bucket counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed


@dataclass(frozen=True)
class Predictions:
    """A model's predictions for one batch of rows, with the true labels."""

    y: Array
    predicted: Array
    classes: Array | None = None
    weights: Array | None = None
    buckets: Array | None = None  # Each row's bucket, if there are several.
    n_buckets: int = 1
    method: str = "predict"  # The model's method that gave `predicted`.
    queries: Array | None = None  # Each row's query, in sorted order, if the batch has whole ones.

    @property
    def are_probabilities(self) -> bool:
        """Whether the predictions have the probability of each class."""
        return self.method == "predict_proba"

    def numbers(self) -> tuple[Array, Array]:
        """Return the labels and the predictions as finite floats of the same shape."""
        if self.y.dtype.kind not in "biuf":
            raise SplitError("This score needs a numeric label. Choose a classification score.")
        y = self.y.astype(np.float64, copy=False)
        if not (np.isfinite(y).all() and np.isfinite(self.predicted).all()):
            what = "The model predicts" if np.isfinite(y).all() else "The label has"
            raise SplitError(
                f"{what} NaN or infinity, so this score is undefined. Drop those rows."
            )
        if self.predicted.size != y.size:
            raise other_outputs()
        return y, self.predicted.astype(np.float64, copy=False).reshape(y.shape)

    def count(self, codes: Array, n_codes: int, values: Any = None) -> Array:
        """Sum the rows' weights, times `values` if given, by bucket and code."""
        if self.weights is not None:
            values = self.weights if values is None else self.weights * values
        cells = codes if self.buckets is None else self.buckets * n_codes + codes
        sums = np.bincount(cells, values, self.n_buckets * n_codes)
        return sums.reshape(self.n_buckets, n_codes).astype(np.float64)

    def sums(self, *terms: Array) -> Array:
        """Return a row for each bucket: its total weight, then the weighted sum of each term."""
        if self.buckets is not None:
            same = np.zeros(len(self.y), np.intp)
            return np.hstack([self.count(same, 1, term) for term in (None, *terms)])
        if self.weights is None:
            return np.array([[len(self.y), *(term.sum(dtype=np.float64) for term in terms)]])
        return np.array([[self.weights.sum(), *(self.weights @ term for term in terms)]])

    def rows_by_class(self) -> Array:
        """Count the rows of each class in each bucket. Labels unknown to the model are ignored."""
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


def other_outputs() -> SplitError:
    """Return the error for a model that predicts more or fewer columns than the label has."""
    return SplitError("y has other columns than the model predicts. Pass those that it learned.")


def _plain(labels: Array) -> Array:
    """Return boolean labels as 0 and 1, and other labels unchanged."""
    return labels.view(np.int8) if labels.dtype == bool else labels


def _positions(classes: Array, labels: Array) -> Array:
    """Return the position of each label in `classes`, or -1 if it is not there."""
    codes, found = pd.factorize(_plain(labels), use_na_sentinel=False)
    return np.asarray(pd.Index(_plain(classes)).get_indexer(found)[codes])


class Summary:
    """Sums for each bucket of rows, from which a score can be computed."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Combine the summaries of separate sets of rows."""
        raise NotImplementedError

    def settled(self, seed: int) -> Summary:
        """Return what the client needs of the summary of all rows. This runs on a worker."""
        return self

    def totals(self, draws: Array) -> Any:
        """Add up the buckets once for each row of `draws`, which gives each bucket's weight."""
        raise NotImplementedError

    def exact(self) -> Any:
        """Return the totals of all rows, as one draw."""
        raise NotImplementedError

    def refined(self, of: Callable[..., Summary]) -> Callable[[Predictions], Summary] | None:
        """Return a finer replacement for the function `of`, or None if this summary suffices."""
        return None

    def caveat(self) -> str | None:
        """Return a warning if the score computed from `exact` may mislead, and otherwise None."""
        return None


@dataclass(frozen=True)
class Sums(Summary):
    """For each bucket, the total weight of the rows and the weighted sums of some terms."""

    table: Array

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(np.sum([part.table for part in parts], axis=0))

    def totals(self, draws: Array) -> Array:
        """Return the weight and then each sum, with an entry for each draw."""
        return np.asarray((draws @ self.table).T)

    def exact(self) -> Array:
        return self.totals(np.ones((1, len(self.table))))


@dataclass(frozen=True)
class Residuals(Sums):
    """The sums that regression metrics need.

    The columns are the weight, the label, the squared label, and the squared, the absolute and the
    plain error. Labels are measured from `origin`, which keeps R² accurate far from zero.
    """

    origin: float = 0.0

    @classmethod
    def of(cls, predictions: Predictions) -> Residuals:
        """Summarise one batch of predictions."""
        y, predicted = predictions.numbers()
        errors, away = y - predicted, y - y[0]
        terms = away, np.square(away), np.square(errors), np.abs(errors), errors
        return cls(predictions.sums(*terms), y[0])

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
    """For each class, the counts of true positives, actual rows and predicted rows."""

    labels: Array
    table: Array  # Shape (buckets, 3, labels), with the three counts in that order.

    @classmethod
    def of(cls, predictions: Predictions) -> Confusion:
        """Summarise one batch of predictions."""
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
                f"The label has values such as {had.tolist()[0]!r}, but the model predicts values "
                f"such as {got.tolist()[0]!r}. "
                "Give the label the type that the model was fitted on. For CSV, which has only "
                "text, pass dask.dataframe.read_csv(path)."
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


@dataclass(frozen=True)
class LargestError(Summary):
    """The largest absolute error in each bucket. As in scikit-learn, weights play no part."""

    errors: Array

    @classmethod
    def of(cls, predictions: Predictions) -> LargestError:
        """Summarise one batch of predictions."""
        errors, largest = (
            np.abs(np.subtract(*predictions.numbers())),
            np.zeros(predictions.n_buckets),
        )
        buckets = predictions.buckets
        np.maximum.at(
            largest, np.zeros(len(errors), np.intp) if buckets is None else buckets, errors
        )
        return cls(largest)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(np.max([part.errors for part in parts], axis=0))

    def totals(self, draws: Array) -> Array:
        return np.asarray(((draws > 0) * self.errors).max(axis=1))

    def exact(self) -> Array:
        return np.asarray(self.errors.max(keepdims=True))


@dataclass(frozen=True)
class ByOutput(Summary):
    """A summary for each column of a label that has several."""

    outputs: list[Summary]

    @classmethod
    def of(cls, summarise: Callable[[Predictions], Summary], predictions: Predictions) -> ByOutput:
        """Summarise one batch of predictions."""
        if predictions.y.shape != predictions.predicted.shape:
            raise other_outputs()
        pairs = zip(predictions.y.T, predictions.predicted.T, strict=True)
        return cls([summarise(replace(predictions, y=y, predicted=own)) for y, own in pairs])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls([each[0].merge(each) for each in zip(*(p.outputs for p in parts), strict=True)])

    def totals(self, draws: Array) -> list[Any]:
        return [each.totals(draws) for each in self.outputs]

    def exact(self) -> list[Any]:
        return [each.exact() for each in self.outputs]

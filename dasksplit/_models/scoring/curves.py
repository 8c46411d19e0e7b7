"""Computes ROC AUC and average precision from histograms of the predicted scores.

Each class is ranked against all other rows. In this module, `own` counts the rows of that class and
`others` counts the rest. A *cell* is one bin of a histogram.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._counting.histogram import Histogram
from dasksplit._models.scoring.summaries import Predictions, Summary

_COARSE_CELLS = 256
# If the error bound of a score is above this, another pass refines the histogram.
_MAX_ERROR = 1e-3
_LARGEST = 1e300  # Replaces infinity, which cannot be interpolated.
# For each earlier pass and each class, the knots of a piecewise linear map that spreads the scores
# more evenly over the cells.
ScoreMaps: TypeAlias = tuple[list[tuple[Array, Array]], ...]


@dataclass(frozen=True)
class _Coarse:
    """A small histogram of one class's scores in each bucket, for the bootstrap."""

    scores: Array  # A representative score for each cell, in ascending order.
    table: Array  # Shape (buckets, cells, 2). The last axis is (others, own).

    @classmethod
    def merge(cls, parts: Sequence[_Coarse]) -> _Coarse:
        scores = np.concatenate([part.scores for part in parts])
        order = np.argsort(scores, kind="stable")
        table = np.concatenate([part.table for part in parts], axis=1)[:, order]
        starts, typical = _coarse_cells(scores[order], table.sum(axis=0))
        return cls(typical, np.add.reduceat(table, starts, axis=1))


def _coarse_cells(scores: Array, counts: Array) -> tuple[Array, Array]:
    """Group sorted scores into cells, and return each cell's start position and middle score."""
    distinct = run_starts(scores)
    if len(distinct) <= _COARSE_CELLS:
        return distinct, scores[distinct]
    # Give the class and the other rows equal total weight, so that a rare class still gets half of
    # the cells.
    shares = (counts / counts.sum(axis=0).clip(1e-300)).sum(axis=1)
    shares = np.add.reduceat(shares, distinct)
    middles = (shares.cumsum() - shares / 2) / shares.sum()
    starts = run_starts((middles * _COARSE_CELLS).astype(np.intp))
    ends = np.append(starts[1:], len(distinct))
    return distinct[starts], scores[distinct[(starts + ends - 1) // 2]]


@dataclass(frozen=True)
class Rankings(Summary):
    """Histograms of the scores for each class, or for just the positive class if there are two."""

    fine: list[Histogram]  # Over all rows, for the score itself.
    coarse: list[_Coarse]  # For each bucket. It is empty unless there are several buckets.
    by_precision: bool  # True for average precision, and False for ROC AUC.

    @classmethod
    def of(
        cls, predictions: Predictions, by_precision: bool = False, score_maps: ScoreMaps = ()
    ) -> Rankings:
        """Summarise one batch of predictions.

        With two classes, the second is the positive one. For average precision, the positive class
        is the label 1, even if it comes first.
        """
        assert predictions.classes is not None
        codes = predictions.class_codes()
        scores = predictions.predicted.reshape(len(codes), -1).astype(np.float64)
        if predictions.are_probabilities:
            # The cells follow the bit patterns of floats, so they are fine near 0 but coarse near
            # 1. Logits have a good resolution at both ends.
            with np.errstate(divide="ignore"):
                scores = np.log(scores) - np.log1p(-scores.clip(max=1))
        scores = scores.clip(-_LARGEST, _LARGEST)
        columns = dict(enumerate(scores.T))
        if len(predictions.classes) == 2 and by_precision and predictions.classes.tolist()[0] == 1:
            columns = {0: scores[:, 0] if scores.shape[1] == 2 else -scores[:, 0]}
        elif len(predictions.classes) == 2:
            columns = {1: scores[:, -1]}
        if np.isnan(scores).any():
            raise ValueError("The model's scores contain NaN.")

        fine, coarse, whole = [], [], replace(predictions, buckets=None, n_buckets=1)
        for at, (code, column) in enumerate(columns.items()):
            for score_map in score_maps:
                column = np.interp(column, *score_map[at])
            histogram, own = Histogram.of(column), codes == code
            cells, size = histogram.highest.searchsorted(column), len(histogram.cells)
            counts = whole.count(2 * cells + own, 2 * size).reshape(size, 2)
            fine.append(replace(histogram, counts=counts))
            if predictions.buckets is not None:
                starts, typical = _coarse_cells(histogram.highest, counts)
                cells = starts.searchsorted(cells, side="right") - 1
                table = predictions.count(2 * cells + own, 2 * len(starts))
                coarse.append(_Coarse(typical, table.reshape(-1, len(starts), 2)))
        return cls(fine, coarse, by_precision)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [Histogram.merge(each) for each in zip(*(part.fine for part in parts), strict=True)],
            [_Coarse.merge(each) for each in zip(*(part.coarse for part in parts), strict=True)],
            parts[0].by_precision,
        )

    def totals(self, draws: Array) -> list[Array]:
        """Return an array of shape (draws, cells, 2) for each class, counting (others, own)."""
        return [np.tensordot(draws, each.table, 1) for each in self.coarse]

    def exact(self) -> list[Array]:
        return [histogram.counts[None] for histogram in self.fine]

    @property
    def error(self) -> float:
        """An upper bound on the score's error, which arises as the order within a cell is lost."""
        bound = _precision_error if self.by_precision else _area_error
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.nan_to_num(list(map(bound, self.fine))).max())

    def refined(self, of: Callable[..., Summary]) -> Callable[[Predictions], Summary] | None:
        if self.error <= _MAX_ERROR:
            return None
        earlier = getattr(of, "keywords", {}).get("score_maps", ())
        score_maps = (*earlier, [_equalizing_map(histogram) for histogram in self.fine])
        return partial(Rankings.of, by_precision=self.by_precision, score_maps=score_maps)

    def caveat(self) -> str | None:
        if not all(histogram.counts.sum(axis=0).all() for histogram in self.fine):
            return "A test set lacks a class, so its ROC AUC or average precision is undefined."
        if self.error > _MAX_ERROR:
            return (
                "The predicted scores are so close together that ROC AUC or average precision may "
                f"be off by {self.error:.1g}."
            )
        return None


def _area_error(histogram: Histogram) -> float:
    """Bound the error of ROC AUC.

    A pair of rows in the same cell counts as a tie, worth 1/2, so it is off by at most 1/2.
    """
    others, own = histogram.counts.T
    hidden = histogram.lowest < histogram.highest
    return float(own[hidden] @ others[hidden] / 2 / (others.sum() * own.sum()))


def _precision_error(histogram: Histogram) -> float:
    """Bound the error of average precision.

    The true precision lies between two extremes: the class's rows rank first within each cell, or
    they rank last.
    """
    others, own = histogram.counts[::-1].T
    hits, rows = own.cumsum() - own, (own + others).cumsum() - own - others
    little = 1e-9 * own
    best, worst = (hits + own) / (rows + own), (hits + little) / (rows + others + little)
    hidden = (histogram.lowest < histogram.highest)[::-1] & (own > 0)
    return float(own[hidden] @ (best - worst)[hidden] / own.sum())


def _equalizing_map(histogram: Histogram) -> tuple[Array, Array]:
    """Return the knots of an increasing map that spreads the scores evenly over [1, 2].

    Floats in that range are evenly spaced, so the histogram's cells have equal widths there.
    """
    shares = np.nan_to_num(histogram.counts / histogram.counts.sum(axis=0)).mean(axis=1)
    widths = np.where(histogram.lowest < histogram.highest, shares, 0) + 0.1 / len(shares)
    knots = np.column_stack([histogram.lowest, histogram.highest]).ravel()
    rises = np.column_stack([np.full(len(widths), 0.1 / len(widths)), widths]).ravel().cumsum()
    distinct = run_starts(knots)
    return knots[distinct], 1 + rises[distinct] / rises[-1]


def roc_auc(weighted: bool, totals: list[Array]) -> Array:
    """Return the area under the ROC curve, averaged over the classes."""
    areas, sizes = [], []
    for table in totals:
        others, own = table[..., 0], table[..., 1]
        beaten = (own * (others.cumsum(axis=1) - others / 2)).sum(axis=1)
        areas.append(beaten / (others.sum(axis=1) * own.sum(axis=1)))
        sizes.append(own.sum(axis=1) if weighted else np.ones(len(own)))
    return np.asarray((np.multiply(areas, sizes)).sum(axis=0) / np.sum(sizes, axis=0))


def average_precision(totals: list[Array]) -> Array:
    """Return the average precision of each class, averaged over the classes."""
    means = []
    for table in totals:
        own, rows = table[:, ::-1, 1], table[:, ::-1].sum(axis=2)
        precisions = np.nan_to_num(own.cumsum(axis=1) / rows.cumsum(axis=1))
        means.append(np.nan_to_num((own * precisions).sum(axis=1) / own.sum(axis=1)))
    return np.asarray(np.mean(means, axis=0))

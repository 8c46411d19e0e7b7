"""The summary behind ROC AUC and average precision: how each class ranks among the other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._counting.histogram import Histogram
from dasksplit._models.statistics import Answers, Summary

_COARSE_CELLS = 256
_DOUBTFUL = 1e-3


@dataclass(frozen=True)
class _Coarse:
    """The other rows and a class's own in a few cells of ascending score, for each bucket."""

    scores: Array  # A typical one for each cell.
    table: Array  # Buckets by cells by (others, own).

    @classmethod
    def merge(cls, parts: Sequence[_Coarse]) -> _Coarse:
        scores = np.concatenate([part.scores for part in parts])
        order = np.argsort(scores, kind="stable")
        table = np.concatenate([part.table for part in parts], axis=1)[:, order]
        starts, typical = _coarse_cells(scores[order], table.sum(axis=0))
        return cls(typical, np.add.reduceat(table, starts, axis=1))


def _coarse_cells(scores: Array, counts: Array) -> tuple[Array, Array]:
    """Cut ascending scores into runs, and return where each starts and its middle score."""
    distinct = run_starts(scores)
    if len(distinct) <= _COARSE_CELLS:
        return distinct, scores[distinct]
    # Both kinds of row get half of the cells, however rare one is.
    shares = (counts / counts.sum(axis=0).clip(1e-300)).sum(axis=1)
    shares = np.add.reduceat(shares, distinct)
    middles = (shares.cumsum() - shares / 2) / shares.sum()
    starts = run_starts((middles * _COARSE_CELLS).astype(np.intp))
    ends = np.append(starts[1:], len(distinct))
    return distinct[starts], scores[distinct[(starts + ends - 1) // 2]]


@dataclass(frozen=True)
class Rankings(Summary):
    """For each class, or the positive one of two, the other rows and its own by their score."""

    fine: list[Histogram]
    coarse: list[_Coarse]  # Only if there are several buckets.

    @classmethod
    def of(cls, answers: Answers, positive: object = None) -> Rankings:
        """Summarise some rows. Of two classes the second is positive, unless the first is named."""
        assert answers.classes is not None
        codes = answers.class_codes()
        scores = answers.predicted.reshape(len(codes), -1).astype(np.float64)
        columns = dict(enumerate(scores.T))
        if len(answers.classes) == 2 and answers.classes.tolist()[0] == positive:
            columns = {0: scores[:, 0] if scores.shape[1] == 2 else -scores[:, 0]}
        elif len(answers.classes) == 2:
            columns = {1: scores[:, -1]}
        if np.isnan(scores).any():
            raise ValueError("The model's scores contain NaN.")

        fine, coarse, whole = [], [], replace(answers, buckets=None, n_buckets=1)
        for code, column in columns.items():
            histogram, own = Histogram.of(column), codes == code
            cells, size = histogram.highest.searchsorted(column), len(histogram.cells)
            counts = whole.count(2 * cells + own, 2 * size).reshape(size, 2)
            fine.append(replace(histogram, counts=counts))
            if answers.buckets is not None:
                starts, typical = _coarse_cells(histogram.highest, counts)
                cells = starts.searchsorted(cells, side="right") - 1
                table = answers.count(2 * cells + own, 2 * len(starts))
                coarse.append(_Coarse(typical, table.reshape(-1, len(starts), 2)))
        return cls(fine, coarse)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [Histogram.merge(each) for each in zip(*(part.fine for part in parts), strict=True)],
            [_Coarse.merge(each) for each in zip(*(part.coarse for part in parts), strict=True)],
        )

    def totals(self, draws: Array) -> list[Array]:
        """Return, for each class, draws by cells by (others, own)."""
        return [np.tensordot(draws, each.table, 1) for each in self.coarse]

    def exact(self) -> list[Array]:
        return [histogram.counts[None] for histogram in self.fine]

    def doubt(self) -> str | None:
        for histogram in self.fine:
            others, own = histogram.counts.T
            if not (pairs := others.sum() * own.sum()):
                return "A test set lacks a class, so its ROC AUC or average precision is undefined."
            # Pairs within a cell count half, as ties do; they can be off by no more.
            if histogram.shift and (tied := own @ others / 2 / pairs) > _DOUBTFUL:
                return f"Scores are so dense that this ranking may be off by about {tied:.1g}."
        return None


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
    """Return the mean precision at the rows of a class, averaged over the classes."""
    means = []
    for table in totals:
        own, rows = table[:, ::-1, 1], table[:, ::-1].sum(axis=2)
        precisions = np.nan_to_num(own.cumsum(axis=1) / rows.cumsum(axis=1))
        means.append(np.nan_to_num((own * precisions).sum(axis=1) / own.sum(axis=1)))
    return np.asarray(np.mean(means, axis=0))

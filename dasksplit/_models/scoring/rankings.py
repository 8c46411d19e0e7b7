"""The summary behind ROC AUC and average precision: how each class ranks among the other rows."""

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
_DOUBTFUL = 1e-3
_LARGEST = 1e300  # Stands for infinity, between which and a number nothing can be interpolated.
# For each earlier pass and each class, the knots of a map that spreads the scores more evenly.
ScoreMaps: TypeAlias = tuple[list[tuple[Array, Array]], ...]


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
    by_precision: bool  # Whether it is for average precision, and not for ROC AUC.

    @classmethod
    def of(
        cls, predictions: Predictions, by_precision: bool = False, score_maps: ScoreMaps = ()
    ) -> Rankings:
        """Summarise some rows. Of two classes the second is positive, or for precision class 1."""
        assert predictions.classes is not None
        codes = predictions.class_codes()
        scores = predictions.predicted.reshape(len(codes), -1).astype(np.float64)
        if predictions.are_probabilities:
            # Cells follow the bits of floats, which would be coarse near 1 and fine only near 0.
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
        """Return, for each class, draws by cells by (others, own)."""
        return [np.tensordot(draws, each.table, 1) for each in self.coarse]

    def exact(self) -> list[Array]:
        return [histogram.counts[None] for histogram in self.fine]

    @property
    def error(self) -> float:
        """The most by which the score can be off, since cells hide the order of their rows."""
        bound = _precision_error if self.by_precision else _area_error
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.nan_to_num(list(map(bound, self.fine))).max())

    def refined(self, of: Callable[..., Summary]) -> Callable[[Predictions], Summary] | None:
        if self.error <= _DOUBTFUL:
            return None
        earlier = getattr(of, "keywords", {}).get("score_maps", ())
        score_maps = (*earlier, [_equalizing_map(histogram) for histogram in self.fine])
        return partial(Rankings.of, by_precision=self.by_precision, score_maps=score_maps)

    def caveat(self) -> str | None:
        if not all(histogram.counts.sum(axis=0).all() for histogram in self.fine):
            return "A test set lacks a class, so its ROC AUC or average precision is undefined."
        if self.error > _DOUBTFUL:
            return f"Scores are so dense that this ranking may be off by {self.error:.1g}."
        return None


def _area_error(histogram: Histogram) -> float:
    """Pairs within a cell count half, as ties do, so they can be off by no more."""
    others, own = histogram.counts.T
    hidden = histogram.lowest < histogram.highest
    return float(own[hidden] @ others[hidden] / 2 / (others.sum() * own.sum()))


def _precision_error(histogram: Histogram) -> float:
    """A row's precision lies between those with a cell's own rows first, and with them last."""
    others, own = histogram.counts[::-1].T
    hits, rows = own.cumsum() - own, (own + others).cumsum() - own - others
    little = 1e-9 * own
    best, worst = (hits + own) / (rows + own), (hits + little) / (rows + others + little)
    hidden = (histogram.lowest < histogram.highest)[::-1] & (own > 0)
    return float(own[hidden] @ (best - worst)[hidden] / own.sum())


def _equalizing_map(histogram: Histogram) -> tuple[Array, Array]:
    """Return a rising map of scores into [1, 2], where cells are even, that spreads rows evenly."""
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
    """Return the mean precision at the rows of a class, averaged over the classes."""
    means = []
    for table in totals:
        own, rows = table[:, ::-1, 1], table[:, ::-1].sum(axis=2)
        precisions = np.nan_to_num(own.cumsum(axis=1) / rows.cumsum(axis=1))
        means.append(np.nan_to_num((own * precisions).sum(axis=1) / own.sum(axis=1)))
    return np.asarray(np.mean(means, axis=0))

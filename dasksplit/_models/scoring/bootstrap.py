"""Turn the summaries of buckets into an interval, by drawing buckets with replacement.

The percentiles of the draws are too narrow in three ways, and each is mended:

- Few or uneven groups give an unsure variance. The tails move out as Student's t does.
- A score that rests on a few errors is skewed, and no draw holds an error that the test set lacks.
  The bound moves out by as much as the most telling bucket pulls further one way than any other.
- If no bucket pulls at all, as with 30 right of 30, the rule of three gives the bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import warn
from dasksplit._models.scoring.evaluate import Outcome
from dasksplit._models.scoring.scorers import Scorer
from dasksplit._models.scoring.summaries import Confusion

_DRAWS = 2000
_FEWEST_GROUPS = 5
# Both were set by the simulations of `benchmarks.coverage`.
_SKEW = 1.5
_TELLING_BUCKETS = 3.0


@dataclass(frozen=True)
class Spread:
    """How a score varies with the test set."""

    value: float
    deviations: Array  # Of each draw's score from the value.
    pulls: Array  # How the score moves if one bucket counts twice.
    groups: float  # The effective number of groups that the score rests on.
    share: float  # The part of the score that those groups decide.
    limits: tuple[float, float]
    basis: str  # What those groups hold, for a message.
    error_cost: float  # What one error takes from a score that has no lower limit.

    def __sub__(self, other: Spread) -> Spread:
        fewer = min(self, other, key=lambda each: each.groups)
        reach = self.limits[1] - self.limits[0]
        return replace(
            fewer,
            value=self.value - other.value,
            deviations=self.deviations - other.deviations,
            pulls=self.pulls - other.pulls,
            limits=(-reach, reach),
        )


class Resampler:
    """Draws of the buckets that have rows."""

    def __init__(self, bucket_rows: Array, confidence: float, seed: int, grouped: bool) -> None:
        filled = np.flatnonzero(bucket_rows)
        self._rows, self._confidence, self._grouped = bucket_rows, confidence, grouped
        drawn = np.zeros((_DRAWS, len(bucket_rows)))
        evenly = np.full(len(filled), 1 / len(filled))
        drawn[:, filled] = np.random.default_rng(seed).multinomial(len(filled), evenly, _DRAWS)
        doubled = 1 + np.eye(len(bucket_rows))[filled]
        self._draws = np.vstack([np.ones(len(bucket_rows)), drawn, doubled])

    def spread(self, scorer: Scorer, outcome: Outcome) -> Spread:
        """Return how one model's score varies."""
        scores = scorer.scores(outcome.summaries[scorer.statistic.name].totals(self._draws))
        deviations, pulls = np.split(scores[1:] - scores[0], [_DRAWS])
        counts, share, basis = self._basis(scorer, outcome)
        groups = min(map(self._effective_groups, counts.T), default=0.0)
        # An error is taken to give the true class a chance of one in four.
        cost = math.log(4) if scorer.name == "neg_log_loss" else 0
        value = outcome.score(scorer)
        return Spread(value, deviations, pulls, groups, share, scorer.limits, basis, cost)

    def _basis(self, scorer: Scorer, outcome: Outcome) -> tuple[Array, float, str]:
        """Return buckets by kinds of row that a score needs, the share of each, and their name."""
        summary, by_class = outcome.summaries[scorer.statistic.name], outcome.bucket_classes
        if scorer.rests_on == "rows" or not np.ndim(by_class):
            return self._rows[:, None], 1, "rows"
        if scorer.rests_on in ("positives", "predicted positives"):
            assert isinstance(summary, Confusion)
            counts = summary.table[:, 1 if scorer.rests_on == "positives" else 2]
            return counts[:, summary.labels == 1], 1, scorer.rests_on
        present = by_class[:, by_class.any(axis=0)]
        if present.shape[1] > 2:  # No single class decides, so the rarer half are taken together.
            order = present.sum(axis=0).argsort()
            present = present[:, order[: (len(order) + 1) // 2]].sum(axis=1, keepdims=True)
        elif present.shape[1] < 2:
            present = present[:, :0]
        return present, 0.5 if scorer.rests_on == "classes" else 1, "rows of a rare class"

    def _effective_groups(self, counts: Array) -> float:
        """Return how many equal groups would fill the buckets as unevenly as these rows do."""
        total = float(counts.sum())
        if not self._grouped or not total:
            return total
        return min(total, total**2 / max(len(counts) * counts.var(ddof=1), total))

    def interval(self, spread: Spread, name: str) -> tuple[float, float]:
        """Return the bounds of a score, or NaN with a warning if no honest ones exist."""
        from scipy import stats

        defined = spread.deviations[np.isfinite(spread.deviations)]
        if spread.groups < _FEWEST_GROUPS or not len(defined):
            held = (
                f"effective number of groups with {spread.basis}"
                if self._grouped
                else f"number of {spread.basis}"
            )
            warn(
                f"{name} has no interval: the {held} is {spread.groups:.2g}, too few for a "
                "bootstrap. Score a larger test set."
            )
            return np.nan, np.nan
        tail, even = (1 - self._confidence) / 2, min(spread.groups, len(self._rows))
        width = stats.t.isf(tail, even - 1) * np.sqrt(even / (even - 1))
        away = np.quantile(defined, [stats.norm.sf(width), stats.norm.cdf(width)]) * [-1, 1]

        pulls = np.nan_to_num(spread.pulls)
        lopsided = pulls.max() + pulls.min()
        away += _SKEW * width / stats.norm.isf(0.025) * np.maximum([-lopsided, lopsided], 0)
        room = np.abs(np.subtract(spread.limits, spread.value))
        if np.isfinite(room).all():
            unseen = room * spread.share * (1 - tail ** (1 / spread.groups))
        else:
            unseen = spread.error_cost * (1 - tail ** (1 / self._effective_groups(self._rows)))
        telling = np.sum(pulls**2) ** 2 / np.sum(pulls**4) if np.abs(pulls).max() > 1e-15 else 0
        away = np.hypot(away, unseen * np.exp(-telling / _TELLING_BUCKETS))
        low, high = spread.value + np.minimum(away, room) * [-1, 1]
        return float(low), float(high)

"""Computes confidence intervals by resampling the buckets of a summary with replacement.

A plain percentile interval is too narrow in three cases, and each has a correction:

- With few groups, or groups of uneven size, the variance is itself uncertain. The percentiles are
  moved outwards according to Student's t distribution.
- A score that depends on a few errors is skewed, and no resample can contain an error that the test
  set lacks. One bound is moved outwards, in proportion to how far the largest influence of a bucket
  in that direction exceeds the largest in the other direction.
- If no bucket influences the score, as when 30 of 30 predictions are right, all resamples give the
  same score. The bound then comes from the rule of three for events that were never observed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._models.scoring.evaluate import Outcome
from dasksplit._models.scoring.gathered import Settled
from dasksplit._models.scoring.scorer import Scorer
from dasksplit._models.scoring.summaries import Confusion

_DRAWS = 2000
_FEWEST_GROUPS = 5
# The next two constants were tuned with the simulations in `benchmarks.coverage`.
_SKEW = 1.5
_INFLUENTIAL_BUCKETS = 3.0


@dataclass(frozen=True)
class Spread:
    """The bootstrap distribution of a score, and what is needed to correct its interval."""

    value: float
    deviations: Array  # Each resample's score minus `value`.
    pulls: Array  # Each bucket's influence: the change in the score if it is counted twice.
    groups: float  # The effective number of groups that the score depends on.
    share: float  # The fraction of the score that those groups determine.
    limits: tuple[float, float]  # The lowest and highest possible scores.
    basis: str  # The kind of rows that the score depends on, as a warning names it.
    error_cost: float  # The assumed loss from one error, for a score that has no lower limit.

    def __sub__(self, other: Spread) -> Spread:
        """Return the spread of the paired difference between two scores."""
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
    """Resamples the non-empty buckets. All models use the same resamples, so they are paired."""

    def __init__(self, outcome: Outcome, confidence: float, seed: int, grouped: bool) -> None:
        # Uneven weights make rows worth fewer. This turns weights into effective numbers of rows.
        self._row_weight = outcome.squared_weight / outcome.weight
        bucket_rows = outcome.bucket_rows / self._row_weight
        self.withheld: list[str] = []  # Why each missing interval is missing.
        filled = np.flatnonzero(bucket_rows)
        self._rows, self._confidence, self._grouped = bucket_rows, confidence, grouped
        drawn = np.zeros((_DRAWS, len(bucket_rows)))
        evenly = np.full(len(filled), 1 / len(filled))
        drawn[:, filled] = np.random.default_rng(seed).multinomial(len(filled), evenly, _DRAWS)
        doubled = 1 + np.eye(len(bucket_rows))[filled]
        # Each row gives a weight to every bucket. The original data comes first, then the
        # resamples, and then one row for each bucket that counts that bucket twice.
        self._draws = np.vstack([np.ones(len(bucket_rows)), drawn, doubled])

    def spread(self, scorer: Scorer, outcome: Outcome) -> Spread:
        """Return the bootstrap distribution of one model's score."""
        summary = outcome.summaries[scorer.statistic.name]
        if isinstance(summary, Settled):
            deviations, pulls = summary.resampled - summary.value, np.zeros(1)
        else:
            scores = scorer.scores(summary.totals(self._draws))
            deviations, pulls = np.split(scores[1:] - scores[0], [_DRAWS])
        counts, share, basis = self._basis(scorer, outcome)
        groups = min(map(self._effective_groups, counts.T), default=0.0)
        # Assume that a wrong prediction gives the true class a probability of 1/4.
        cost = math.log(4) if scorer.name == "neg_log_loss" else 0
        value = outcome.score(scorer)
        return Spread(value, deviations, pulls, groups, share, scorer.limits, basis, cost)

    def _basis(self, scorer: Scorer, outcome: Outcome) -> tuple[Array, float, str]:
        """Count the rows that a score depends on.

        Return the counts with shape (buckets, kinds of row), the fraction of the score that each
        kind determines, and a description of those rows.
        """
        summary, by_class = outcome.summaries[scorer.statistic.name], outcome.bucket_classes
        by_class = by_class / self._row_weight
        if scorer.rests_on == "rows" or not np.ndim(by_class):
            return self._rows[:, None], 1, "rows"
        if scorer.rests_on in ("positives", "predicted positives"):
            assert isinstance(summary, Confusion)
            counts = summary.table[:, 1 if scorer.rests_on == "positives" else 2]
            return counts[:, summary.labels == 1] / self._row_weight, 1, scorer.rests_on
        present = by_class[:, by_class.any(axis=0)]
        # With more than two classes no single class decides the score, so pool the rarer half of
        # the classes.
        if present.shape[1] > 2:
            order = present.sum(axis=0).argsort()
            present = present[:, order[: (len(order) + 1) // 2]].sum(axis=1, keepdims=True)
        elif present.shape[1] < 2:
            present = present[:, :0]
        return present, 0.5 if scorer.rests_on == "classes" else 1, "rows of a rare class"

    def _effective_groups(self, counts: Array) -> float:
        """Estimate the effective number of groups from the row counts of the buckets.

        It is the number of equal-sized groups that would make the counts vary as much as they do.
        """
        total = float(counts.sum())
        if not self._grouped or not total:
            return total
        return min(total, total**2 / max(len(counts) * counts.var(ddof=1), total))

    def interval(self, spread: Spread, name: str) -> tuple[float, float]:
        """Return the bounds of a score. If there is too little data, note that and return NaN."""
        from scipy import stats

        defined = spread.deviations[np.isfinite(spread.deviations)]
        if spread.groups < _FEWEST_GROUPS or not len(defined):
            quantity = (
                f"effective number of groups with {spread.basis}"
                if self._grouped
                else f"{'effective ' * (self._row_weight != 1)}number of {spread.basis}"
            )
            self.withheld.append(
                f"{name} has no interval: the {quantity} is {spread.groups:.2g}, too few for a "
                "bootstrap. Score a larger test set."
            )
            return np.nan, np.nan
        # The three corrections follow, in the order of the module docstring.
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
        # The rule of three fades out as the effective number of influential buckets grows.
        n_influential = (
            np.sum(pulls**2) ** 2 / np.sum(pulls**4) if np.abs(pulls).max() > 1e-15 else 0
        )
        away = np.hypot(away, unseen * np.exp(-n_influential / _INFLUENTIAL_BUCKETS))
        low, high = spread.value + np.minimum(away, room) * [-1, 1]
        return float(low), float(high)

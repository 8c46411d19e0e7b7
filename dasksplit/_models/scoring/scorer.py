"""Defines `Scorer`, the form that every kind of `scoring` is turned into."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._models.scoring.summaries import Confusion, Predictions, Summary

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
OF_POSITIVES = ("precision", "recall", "f1", "jaccard")  # The scores of the class 1.


@dataclass(frozen=True)
class Statistic:
    """A way to summarise predictions, which come from the first of `methods` that a model has."""

    name: str  # Statistics with the same name are computed only once.
    methods: tuple[str, ...]
    of: Callable[[Predictions], Summary]
    needs_classes: bool = True
    needs_label: bool = True
    gathers: bool = False  # Whether the summary keeps every row.
    within: tuple[Hashable, ...] = ()  # The key of the queries, if each must be in one batch.


@dataclass(frozen=True)
class Scorer:
    """A statistic, and the function that turns its totals into a score for each draw."""

    name: str
    statistic: Statistic
    finish: Callable[[Any], Array]
    limits: tuple[float, float] = (-np.inf, np.inf)  # The lowest and highest possible scores.
    # Which rows a confidence interval needs enough of: "rows" (any), "positives", "predicted
    # positives", "classes" (each of two classes determines half of the score), or "rarest class"
    # (it determines the whole score).
    rests_on: str = "rows"

    def score(self, summary: Summary) -> float:
        """Return the score of all rows."""
        if isinstance(summary, Confusion):  # The rows may have labels that the model never saw.
            check_positive_class(self.name, summary.labels, known=False)
        if caveat := summary.caveat():
            warn(caveat)
        return float(self.scores(summary.exact())[0])

    def scores(self, totals: Any) -> Array:
        """Return the score of each draw, or NaN where it is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.finish(totals)


def check_positive_class(name: str, classes: Array, *, known: bool) -> None:
    """Raise an error if binary a score of the positives is used without a positive class 1.

    If `known` is false, `classes` has only the labels that occurred, so a single label other than 1
    is allowed.
    """
    lacks_one = 1 not in classes.tolist() and (known or len(classes) > 1)
    if name in OF_POSITIVES and (len(classes) > 2 or lacks_one):
        raise SplitError(
            f"{name!r} needs a binary label whose positive class is 1, and the classes are "
            f"{listed(classes.tolist())}. Use '{name}_macro' or '{name}_weighted'."
        )

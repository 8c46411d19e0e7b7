"""Adapts scikit-learn's `FrozenEstimator`.

A frozen estimator exposes the `partial_fit` of the estimator inside it. Without this adapter it
would be mistaken for one that should be trained.
"""

from __future__ import annotations

from typing import Any

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._models.adapters.nesting import as_taken
from dasksplit._models.adapters.stage import BatchStage, RowOrder, with_plain_nulls


class Frozen(BatchStage):
    """An estimator that is fitted already, and stays as it is."""

    row_order = RowOrder.ANY_ROWS

    def __init__(self, estimator: Any, reads_values: bool) -> None:
        super().__init__(estimator)
        self.reads_values = reads_values

    def check_classes(self, classes: Array) -> None:
        known = getattr(self.estimator, "classes_", classes[:0]).tolist()
        if absent := [each for each in known if each not in classes.tolist()]:
            raise SplitError(
                f"The frozen estimator knows the classes {listed(absent)}, which the label lacks. "
                "Score it with dasksplit.score."
            )

    def prepare(self, X: Any) -> Any:
        return as_taken(self.estimator, with_plain_nulls(X))

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        self.estimator.fit(X, y)  # This only checks that it is fitted.

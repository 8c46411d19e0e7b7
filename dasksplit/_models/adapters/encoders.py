"""Fits scikit-learn's `OneHotEncoder` and `OrdinalEncoder` from counts of each column's values."""

from __future__ import annotations

from typing import Any

import sklearn

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._models.adapters.stage import BatchStage, FitContext, RowOrder, with_plain_nulls
from dasksplit._models.adapters.values import TableForm, ValueCounts

# This private method is the only place where an encoder uses the frequencies of its categories.
_POOLS_RARE = "_fit_infrequent_category_mapping"


class Encoder(BatchStage):
    """Counts the values in each batch, and then fits the encoder on the distinct values."""

    row_order = RowOrder.ANY_ORDER
    reads_values = True

    def check_ready(self) -> None:
        if self._pools_rare and not hasattr(self.estimator, _POOLS_RARE):
            raise SplitError(
                f"With scikit-learn {sklearn.__version__}, min_frequency and max_categories cannot "
                f"be learned out of core. Give {self.name} its categories instead."
            )

    @property
    def _pools_rare(self) -> bool:
        """Whether the encoder combines infrequent categories into one."""
        return bool(self.estimator.min_frequency or self.estimator.max_categories)

    def _start(self, context: FitContext) -> None:
        self._form, self._rows = TableForm(), 0
        self._counts: list[ValueCounts] = []

    def prepare(self, X: Any) -> Any:
        return with_plain_nulls(X)

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        columns = self._form.columns(X, self.name)
        self._counts = self._counts or [ValueCounts(column.name) for column in columns]
        self._rows += len(y)
        for counts, column in zip(self._counts, columns, strict=True):
            counts.add(column)

    def end_pass(self) -> bool:
        encoder = self.estimator

        # The encoder is fitted on a table of distinct values, whose frequencies mean nothing.
        # Override its method for this one fit, so that it gets the real counts.
        def pool_by_true_counts(_rows: int, _counts: Any, *rest: Any) -> None:
            counts = list(map(ValueCounts.of, self._counts, encoder.categories_))
            getattr(type(encoder), _POOLS_RARE)(encoder, self._rows, counts, *rest)

        setattr(encoder, _POOLS_RARE, pool_by_true_counts)
        try:
            encoder.fit(self._form.table([counts.distinct() for counts in self._counts]))
        finally:
            delattr(encoder, _POOLS_RARE)
        self._counts = []
        return True

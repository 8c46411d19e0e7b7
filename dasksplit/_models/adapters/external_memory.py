"""Adapts xgboost's plain estimators, which learn from batches that an iterator gives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.running import current_worker
from dasksplit._models.adapters.boosters import early_stopping, evaluation_arguments
from dasksplit._models.adapters.rankers import row_arguments
from dasksplit._models.adapters.stage import FitContext, Stage, comes_from, with_plain_nulls
from dasksplit._models.data.features import is_number
from dasksplit._models.data.lists import spread_lists

_MATRIX_PARAMETERS = (
    "missing",
    "max_bin",
    "enable_categorical",
    "feature_types",
    "feature_weights",
)


class Page(NamedTuple):
    """Some rows after the earlier stages."""

    X: Any
    y: Array
    weights: Array | None
    queries: Array | None


class ExternalMemory(Stage):
    """`XGBClassifier`, `XGBRegressor`, `XGBRanker` and the random forests of xgboost."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.needs_numbers = not estimator.enable_categorical

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Return whether an estimator is one of these, and builds its trees from histograms."""
        # The `fit` of a subclass may need the rows themselves.
        is_own = type(estimator).fit.__module__ == "xgboost.sklearn"
        if not is_own or comes_from(estimator, "xgboost.dask"):
            return False
        return estimator.tree_method in (None, "auto", "hist") and estimator.booster != "gblinear"

    def _start(self, context: FitContext) -> None:
        self._labels = np.arange(2) if context.classes is None else context.classes

    def prepare(self, X: Any) -> Any:
        X = with_plain_nulls(spread_lists(X))
        types = X.dtypes.items() if isinstance(X, pd.DataFrame) else ()
        if others := [name for name, t in types if not is_number(t) and t.name != "category"]:
            raise SplitError(
                f"xgboost takes numbers and categories, and not {listed(others)}. Encode them, or "
                f"use df.categorize({others}) and enable_categorical=True."
            )
        return X

    def page(self, X: Any, y: Array, weights: Array | None, queries: Array | None) -> Page:
        """Convert a batch. The result does not depend on the estimator's parameters."""
        X = self.prepare(X)
        if all(map(is_number, X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])):
            X = X.astype(np.float32)  # It is what xgboost works in, and takes less disk.
            if (
                not np.isinf(self.estimator.missing)
                and np.isinf(X.data if sparse.issparse(X) else np.asarray(X)).any()
            ):
                raise SplitError(
                    "A feature is infinite or beyond 3e38. Replace such values with NaN."
                )
        return Page(X, y, weights, queries if self.is_ranker else None)

    @property
    def matrix_parameters(self) -> list[Any]:
        """The parameters that two candidates must have in common to share a matrix."""
        return [self.is_ranker, *(getattr(self.estimator, n, None) for n in _MATRIX_PARAMETERS)]

    @property
    def _threads(self) -> int | None:
        worker = current_worker()
        return self.estimator.n_jobs or (worker.state.nthreads if worker else None)

    def matrix(self, pages: Callable[[], Iterator[Page]], cache: str | None, train: Any) -> Any:
        """Bin some rows, like those of `train` if given. With a `cache` path, they stay on disk."""
        import xgboost

        model = self.estimator

        class Pages(xgboost.DataIter):
            def reset(self) -> None:
                self.left, self.rows = pages(), 0

            def next(self, give: Callable[..., None]) -> bool:
                if (page := next(self.left, None)) is not None:
                    more = row_arguments(model, page.weights, page.queries, self.rows)
                    more["weight"] = more.pop("sample_weight", None)
                    if not self.rows:
                        more["feature_weights"] = getattr(model, "feature_weights", None)
                    give(data=page.X, label=page.y, feature_types=model.feature_types, **more)
                    self.rows += len(page.y)
                return page is not None

        iterator = Pages(cache)
        iterator.reset()
        return (xgboost.ExtMemQuantileDMatrix if cache else xgboost.QuantileDMatrix)(
            iterator,
            missing=model.missing,
            nthread=self._threads,
            max_bin=model.max_bin,
            ref=train,
            enable_categorical=model.enable_categorical,
        )

    def fit(self, matrices: list[Any]) -> None:
        """Fit on the first matrix. A second one has the held-out rows.

        The estimator's `fit` takes no matrix. So it gets placeholder rows, and the method that
        would convert them is replaced with one that hands over the matrices.
        """
        model, matrices = self.estimator, list(matrices)
        self._replace(n_jobs=self._threads)
        X, arguments = np.zeros((len(self._labels), matrices[0].num_col())), {}
        if len(matrices) > 1:
            self._replace(**early_stopping(model))
            arguments = evaluation_arguments(model, X.copy(), self._labels)
        elif model.early_stopping_rounds:
            raise SplitError("early_stopping_rounds needs held-out rows. Pass validation_size.")
        hook = "_create_ltr_dmatrix" if self.is_ranker else "_create_dmatrix"
        vars(model)[hook] = lambda **_: matrices.pop(0)
        try:
            model.fit(X, self._labels, **arguments)
        finally:
            del vars(model)[hook]
        if matrices:
            raise SplitError(
                "This version of xgboost cannot be given all rows. Upgrade dasksplit, or pass "
                "max_train_rows=N."
            )

"""Adapts the estimators that take Dask collections: those of dask-ml, xgboost and LightGBM."""

from __future__ import annotations

from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._engine.running import active_client
from dasksplit._models.adapters.boosters import early_stopping, evaluation_arguments
from dasksplit._models.adapters.rankers import row_arguments
from dasksplit._models.adapters.stage import FitContext, Stage
from dasksplit._models.data.features import dense, is_number, matrix_type
from dasksplit._models.data.lists import spread_lists

_NEED_FRAMES = ("Categorizer", "DummyEncoder", "OrdinalEncoder", "OneHotEncoder", "SimpleImputer")


class OnDask(Stage):
    """Adapts a dask-ml transformer. It is also the base class of the other Dask adapters."""

    needs_numbers = True

    def prepare(self, X: Any) -> Any:
        X = dense(spread_lists(X))
        if self.name in _NEED_FRAMES:
            X = pd.DataFrame(X)
            types = X.dtypes.items()
            nullable = [name for name, t in types if is_number(t) and hasattr(t, "numpy_dtype")]
            return X.astype(dict.fromkeys(nullable, np.float64))
        if isinstance(X, pd.DataFrame) and not all(map(is_number, X.dtypes)):
            return X
        return _matrix(X)

    def partition(
        self,
        X: Any,
        y: Array,
        weights: Array | None,
        queries: Array | None,
        start: int,
        trains: bool,
    ) -> dict[str, Any]:
        """Return one partition of each collection for `fit`. `start` counts the earlier rows."""
        X = self.prepare(X)
        columns = {"y": y} | row_arguments(self.estimator, weights, queries, start)
        if isinstance(X, pd.DataFrame):
            X = X.reset_index(drop=True)
            return {"X": X} | {name: pd.Series(column) for name, column in columns.items()}
        return {"X": np.asarray(dense(X))} | columns

    def fit(self, train: dict[str, Any], held_out: dict[str, Any] | None) -> None:
        """Fit on collections, and make the stage ready to be called on rows in memory."""
        X, y = train.pop("X"), train.pop("y")
        if held_out is not None:
            self._replace(**early_stopping(self.estimator))
            train |= evaluation_arguments(self.estimator, **held_out)
        self.estimator.fit(X, y, **train)
        # dask-ml leaves some fitted attributes lazy, such as the mean of PCA. Compute them now, or
        # every task that uses the estimator would recompute them.
        learned = vars(self.estimator)
        lazy = {name: value for name, value in learned.items() if is_dask_collection(value)}
        learned.update(dask.compute(lazy)[0])


def _matrix(X: Any) -> Array:
    """Return the features as a new array. It is a copy because dask-ml scales in place."""
    return np.array(X.astype(matrix_type(X)) if isinstance(X, pd.DataFrame) else X)


class DaskLinear(OnDask):
    """One of dask-ml's linear models."""

    @property
    def is_classifier(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def classes(self) -> Array:
        return np.arange(2)

    def default_scoring(self) -> Any:
        if self.is_classifier:
            return "accuracy"
        return "r2" if self.estimator.family.__name__ == "Normal" else super().default_scoring()

    def check_classes(self, classes: Array) -> None:
        self._require_numbered(classes, 2)

    def prepare(self, X: Any) -> Any:
        matrix = _matrix(dense(spread_lists(X)))
        if not np.isfinite(matrix).all():  # dask-ml would silently predict NaN.
            raise ValueError("Input X contains NaN or infinity.")
        return matrix

    def call(self, method: str, X: Any) -> Any:
        result = super().call(method, X)
        return result.astype(np.int64) if method == "predict" and self.is_classifier else result


class DaskBooster(OnDask):
    """A booster that is fitted on a cluster, and predicts with a single-process copy, its twin."""

    needs_numbers = False
    _twin: Any = None

    def check_ready(self) -> None:
        if active_client() is None:
            raise SplitError(f"{self.name} needs a cluster. Start one with distributed.Client().")

    def prepare(self, X: Any) -> Any:
        X = spread_lists(X)
        return pd.DataFrame(dense(X)) if self.is_ranker else X

    def call(self, method: str, X: Any) -> Any:
        if self._twin is None:
            self._twin = self._local_twin()
        return getattr(self._twin, method)(self.prepare(X))

    def _local_twin(self) -> Any:
        raise NotImplementedError


class DaskXGBoost(DaskBooster):
    """A Dask estimator of xgboost."""

    def _start(self, context: FitContext) -> None:
        if hasattr(self.estimator, "allow_group_split"):
            # The partitions have whole queries already, so xgboost need not shuffle them again.
            self._replace(allow_group_split=True)

    def check_weights(self) -> None:
        if self.is_ranker:
            raise SplitError(f"{self.name} takes no sample_weight here. Use XGBRanker.")

    def _local_twin(self) -> Any:
        import xgboost

        kind = xgboost.XGBClassifier if self.is_classifier else xgboost.XGBRegressor
        kind = xgboost.XGBRanker if self.is_ranker else kind
        given = self.estimator
        twin = kind(missing=given.missing, enable_categorical=given.enable_categorical)
        twin.load_model(given.get_booster().save_raw())
        return twin


class DaskLightGBM(DaskBooster):
    """A Dask estimator of LightGBM."""

    _all_classes: Array | None = None

    def _start(self, context: FitContext) -> None:
        self._all_classes = context.classes if self.is_classifier else None
        self._balance_classes(context)

    def prepare(self, X: Any) -> Any:
        # Use a frame, because `partition` may add rows and a Dask array has fixed chunk sizes.
        X = super().prepare(X)
        return pd.DataFrame(dense(X)) if self.is_classifier else X

    def partition(
        self,
        X: Any,
        y: Array,
        weights: Array | None,
        queries: Array | None,
        start: int,
        trains: bool,
    ) -> dict[str, Any]:
        if self._all_classes is None or not trains:
            return super().partition(X, y, weights, queries, start, trains)
        # Each LightGBM worker numbers the classes that it sees, so the fit goes wrong or hangs if a
        # worker lacks one. Add a row of weight zero for every absent class.
        X, absent = self.prepare(X), np.setdiff1d(self._all_classes, pd.unique(y)).astype(y.dtype)
        if len(absent):
            X = pd.concat([X, X.iloc[np.arange(len(absent)) % len(X)]], ignore_index=True)
        weights = np.append(np.ones(len(y)) if weights is None else weights, np.zeros(len(absent)))
        return super().partition(X, np.concatenate([y, absent]), weights, None, start, trains)

    def _local_twin(self) -> Any:
        return self.estimator.to_local()

"""Adapts any other estimator, by fitting it in one call on a sample in memory."""

from __future__ import annotations

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from dasksplit._base.arrays import Array
from dasksplit._models.adapters.boosters import early_stopping, evaluation_arguments
from dasksplit._models.adapters.columns import resolved, spread_for
from dasksplit._models.adapters.inner_cv import group_splits
from dasksplit._models.adapters.nesting import as_taken
from dasksplit._models.adapters.rankers import row_arguments
from dasksplit._models.adapters.stage import Stage, with_plain_nulls
from dasksplit._models.data.rows import Rows


class InMemory(Stage):
    """An estimator that is fitted on a sample of the train rows."""

    takes_sample = needs_class_counts = True

    def has_method(self, name: str) -> bool:
        # Stacking gets its default final estimator, and so its methods, only when it is fitted.
        estimator = self.estimator
        if isinstance(estimator, StackingClassifier | StackingRegressor):
            default = LogisticRegression if self.is_classifier else RidgeCV
            if estimator.final_estimator is None:
                return hasattr(default, name)
        return super().has_method(name)

    def prepare(self, X: Any) -> Any:
        if type(self.estimator) is ColumnTransformer:
            X = spread_for(self.estimator, X)
        return as_taken(self.estimator, with_plain_nulls(X))

    def keep_whole(self, groups: Array | None, X: Any, y: Array) -> None:
        """Make any cross-validation inside the estimator keep these groups whole."""
        if groups is not None and (splits := group_splits(self.estimator, X, y, groups)):
            self._replace(**splits)

    def fit(self, X: Any, rows: Rows, held_out: tuple[Any, Rows] | None) -> None:
        """Fit the last stage. A booster uses the held-out rows for early stopping."""
        model = self.estimator
        arguments = row_arguments(model, rows.weights, rows.queries if self.is_ranker else None)
        if held_out is not None:
            self._replace(**early_stopping(model))
            X_held, held = held_out
            queries = row_arguments(model, None, held.queries if self.is_ranker else None)
            arguments |= evaluation_arguments(model, self.prepare(X_held), held.y, **queries)
        model.fit(self.prepare(X), rows.y, **arguments)

    def fit_transform(self, X: Any, y: Array) -> Any:
        """Fit an earlier stage with `fit_transform`, as `Pipeline` does, so it can cross-fit."""
        given, X = X, self.prepare(X)
        if type(self.estimator) is ColumnTransformer:
            self._replace(transformers=resolved(self.estimator, given))
        if hasattr(self.estimator, "fit_transform"):
            return self.estimator.fit_transform(X, y)
        return self.estimator.fit(X, y).transform(X)

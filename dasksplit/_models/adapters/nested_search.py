"""Adapts a search of dasksplit that is the estimator of another call."""

from __future__ import annotations

from typing import Any

from dasksplit._models.adapters.stage import Stage, comes_from


class NestedSearch(Stage):
    """A search, which reads the train rows itself. `inner` has the stages of its estimator."""

    def __init__(self, search: Any, inner: list[Stage]) -> None:
        super().__init__(search)
        self._last = inner[-1]
        self.reads_values = inner[0].reads_values

    @staticmethod
    def suits(estimator: Any) -> bool:
        """Return whether an estimator is a search of dasksplit."""
        return comes_from(estimator, "dasksplit._models.api.search")

    def default_scoring(self) -> Any:
        return self.estimator._deciding_scoring() or self._last.default_scoring()

    def has_method(self, name: str) -> bool:
        return self._last.has_method(name)

    def check_weights(self) -> None:
        """Leave the check to the search."""

    def call(self, method: str, X: Any) -> Any:
        return self.estimator._fitted().model.predict(method, X)

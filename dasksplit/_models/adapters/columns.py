"""scikit-learn's `ColumnTransformer`, whose branches learn side by side."""

from __future__ import annotations

from collections import UserList
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing  # Public, despite its name.

from dasksplit._base.arrays import Array
from dasksplit._models.adapters.pipelines import rebuilt
from dasksplit._models.adapters.stage import BatchStage, Feeding, Lesson, with_plain_nulls

_EXAMPLE_ROWS = 1000


@dataclass
class _Branch:
    """The stages that some columns go through, of which the first `fitted` have learned."""

    stages: list[BatchStage]
    columns: Any = None
    fitted: int = 0

    def learn(self, X: Any, y: Array) -> None:
        X = _safe_indexing(X, self.columns, axis=1)
        for stage in self.stages[: self.fitted]:
            X = stage.call("transform", X)
        self.stages[self.fitted].learn(X, y, None)


class _Fitted(FrozenEstimator):
    """Passes through a `ColumnTransformer`'s fit unchanged, even if it learned nothing."""

    def fit(self, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> _Fitted:
        return self


def branches_of(transformer: Any) -> dict[str, Any]:
    """Return the branches of a `ColumnTransformer` that are estimators, by name."""
    named = {name: step for name, step, _ in transformer.transformers}
    named["remainder"] = transformer.remainder
    return {name: step for name, step in named.items() if not isinstance(step, str)}


class ByColumn(BatchStage):
    """A `ColumnTransformer`. In each pass, every branch fits its next stage."""

    reads_values = True

    def __init__(self, estimator: Any, branches: dict[str, list[BatchStage]]) -> None:
        super().__init__(estimator)
        self._branches = {name: _Branch(stages) for name, stages in branches.items()}
        needs = {stage.feeding for stages in branches.values() for stage in stages}
        self.feeding = max(needs | {Feeding.ANY_ROWS}, key=lambda feeding: feeding.value)
        self._example: tuple[Any, Array] | None = None

    def check_ready(self) -> None:
        for branch in self._branches.values():
            for stage in branch.stages:
                stage.check_ready()

    def _start(self, lesson: Lesson) -> None:
        inner = replace(lesson, last=False)
        self._branches = {
            name: _Branch([stage.started(inner) for stage in branch.stages])
            for name, branch in self._branches.items()
        }

    def prepare(self, X: Any) -> Any:
        return with_plain_nulls(X)

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        if self._example is None:
            self._select_columns(X)
            first = list(range(min(len(y), _EXAMPLE_ROWS)))
            self._example = self.prepare(_safe_indexing(X, first)), y[first]
        X = self.prepare(X)
        for branch in self._unfinished():
            branch.learn(X, y)

    def _select_columns(self, X: Any) -> None:
        """Let scikit-learn resolve the selectors, and drop the branches that get no column."""
        probe = self._with(dict.fromkeys(self._branches, "drop")).fit(X)
        chosen = {
            name: columns.data if isinstance(columns, UserList) else columns
            for name, _, columns in probe.transformers_
        }
        self._branches = {
            name: replace(branch, columns=chosen[name])
            for name, branch in self._branches.items()
            if name in chosen and _safe_indexing(X, chosen[name], axis=1).shape[1:] != (0,)
        }

    def _unfinished(self) -> list[_Branch]:
        return [each for each in self._branches.values() if each.fitted < len(each.stages)]

    def end_pass(self) -> bool:
        for branch in self._unfinished():
            branch.fitted += branch.stages[branch.fitted].end_pass()
        if self._unfinished():
            return False
        given = branches_of(self.estimator)
        fitted = {name: rebuilt(given[name], each.stages) for name, each in self._branches.items()}
        assert self._example is not None
        whole = self._with({name: _Fitted(step) for name, step in fitted.items()})
        whole.fit(*self._example)
        whole.transformers_ = [
            (name, fitted.get(name, step), columns) for name, step, columns in whole.transformers_
        ]
        whole.transformers, whole.remainder = self.estimator.transformers, self.estimator.remainder
        self.estimator, self._branches, self._example = whole, {}, None
        return True

    def _with(self, steps: dict[str, Any]) -> Any:
        return clone(self.estimator).set_params(**steps)

"""Fits scikit-learn's `ColumnTransformer` in batches. Its branches share each pass."""

from __future__ import annotations

from collections import UserList
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing  # Public, despite its name.

from dasksplit._base.arrays import Array
from dasksplit._base.errors import listed, warn
from dasksplit._models.adapters.nesting import takes_numbers
from dasksplit._models.adapters.pipelines import rebuilt
from dasksplit._models.adapters.stage import BatchStage, FitContext, RowOrder, with_plain_nulls
from dasksplit._models.data.lists import list_columns, spread_lists

_EXAMPLE_ROWS = 1000


@dataclass
class _Branch:
    """The stages that one selection of columns goes through. The first `fitted` are finished."""

    stages: list[BatchStage]
    columns: Any = None
    fitted: int = 0

    def learn(self, X: Any, y: Array) -> None:
        X = _safe_indexing(X, self.columns, axis=1)
        for stage in self.stages[: self.fitted]:
            X = stage.call("transform", X)
        self.stages[self.fitted].learn(X, y, None)


class _Fitted(FrozenEstimator):
    """Keeps a fitted branch unchanged while its `ColumnTransformer` is fitted.

    Unlike `FrozenEstimator`, it does not check that the branch is fitted. A stateless branch could
    fail that check.
    """

    def fit(self, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> _Fitted:
        return self


def branches_of(transformer: Any) -> dict[str, Any]:
    """Return the branches of a `ColumnTransformer` that are estimators, by name."""
    named = {name: step for name, step, _ in transformer.transformers}
    named["remainder"] = transformer.remainder
    return {name: step for name, step in named.items() if not isinstance(step, str)}


def resolved(transformer: Any, X: Any) -> list[tuple[str, Any, Any]]:
    """Return the transformers with each callable selector replaced by the columns it selects.

    Call this before `with_plain_nulls`, which changes the dtypes that selectors look at.
    """
    chosen = [
        (name, step, columns(X) if callable(columns) else columns)
        for name, step, columns in transformer.transformers
    ]
    if not isinstance(X, pd.DataFrame) or not list_columns(X):
        return chosen
    kept = _kept_as_lists(transformer, X)
    return [
        (name, step, list(spread_lists(_selected(X, columns), kept).columns))
        if set(list_columns(_selected(X, columns))) - kept
        else (name, step, _by_name(X, columns))
        for name, step, columns in chosen
    ]


def _selected(X: pd.DataFrame, columns: Any) -> pd.DataFrame:
    return pd.DataFrame(_safe_indexing(X, columns, axis=1))


def _by_name(X: pd.DataFrame, columns: Any) -> Any:
    """Turn a selector into names, which stay right when other columns are spread."""
    part = _safe_indexing(X, columns, axis=1)
    return part.name if part.ndim == 1 else list(part.columns)


def _kept_as_lists(transformer: Any, X: pd.DataFrame) -> set[Hashable]:
    """Return the columns that some branch may need as they are."""
    kept: set[Hashable] = set()
    chosen: set[Hashable] = set()
    for _, step, columns in transformer.transformers:
        names = _selected(X, columns(X) if callable(columns) else columns).columns
        chosen.update(names)
        kept.update(() if step != "drop" and takes_numbers(step) else names)
    is_rest_spread = transformer.remainder != "drop" and takes_numbers(transformer.remainder)
    return kept if is_rest_spread else kept | (set(X.columns) - chosen)


def spread_for(transformer: Any, X: Any) -> Any:
    """Spread the columns of lists that go to branches which take numbers."""
    if not isinstance(X, pd.DataFrame) or not list_columns(X):
        return X
    known = getattr(transformer, "feature_names_in_", None)
    return spread_lists(X, _kept_as_lists(transformer, X) if known is None else known)


def warn_of_missed_text(step: Any, features: pd.DataFrame) -> None:
    """Warn if a selector matches no column while some text columns are being dropped."""
    if not isinstance(step, ColumnTransformer) or step.remainder != "drop":
        return
    empty = [
        name
        for name, _, columns in step.transformers
        if isinstance(columns, make_column_selector) and not columns(features)
    ]
    if not empty:
        return
    unused = [name for name, t in features.dtypes.items() if isinstance(t, pd.StringDtype)]
    try:
        for _, _, columns in resolved(step, features):
            used = pd.DataFrame(_safe_indexing(features, columns, axis=1)).columns
            unused = [name for name in unused if name not in used]
    except (ValueError, LookupError):
        return  # The fit will report what is wrong with the columns.
    if unused:
        warn(
            f"The selector of {listed(empty)} finds no column, and the text in {listed(unused)} "
            "goes unused. Dask holds text as 'string', not as object: pass "
            "dtype_include=['string', 'object'], or name the columns."
        )


class ByColumn(BatchStage):
    """A `ColumnTransformer`. In each pass, every branch fits its next stage."""

    reads_values = True

    def __init__(self, estimator: Any, branches: dict[str, list[BatchStage]]) -> None:
        super().__init__(estimator)
        self._branches = {name: _Branch(stages) for name, stages in branches.items()}
        needs = {stage.row_order for stages in branches.values() for stage in stages}
        self.row_order = max(needs | {RowOrder.ANY_ROWS}, key=lambda order: order.value)
        self._example: tuple[Any, Array] | None = None
        self._resolved: list[tuple[str, Any, Any]] = []

    def check_ready(self) -> None:
        for branch in self._branches.values():
            for stage in branch.stages:
                stage.check_ready()

    def _start(self, context: FitContext) -> None:
        inner = replace(context, last=False)
        self._branches = {
            name: _Branch([stage.started(inner) for stage in branch.stages])
            for name, branch in self._branches.items()
        }

    def prepare(self, X: Any) -> Any:
        return with_plain_nulls(spread_for(self.estimator, X))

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
        self._resolved = resolved(self.estimator, X)
        X = spread_for(self.estimator, X)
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
        # All branches are fitted. Fit the `ColumnTransformer` on a few rows with its branches
        # frozen, so that scikit-learn sets its other attributes. Then unwrap the branches.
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
        """Return an unfitted copy with resolved selectors, and with these branches replaced."""
        return clone(clone(self.estimator).set_params(transformers=self._resolved)).set_params(
            **steps
        )

"""What all splitters share: planning, and scikit-learn's interface."""

from __future__ import annotations

import inspect
import secrets
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, TypeAlias

import dask.dataframe as dd
import numpy as np
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.key import Key, identifiers_of, keys_among, learned
from dasksplit._frames.source import Attached
from dasksplit._plan.plan import Plan
from dasksplit._rules.solution import Solution
from dasksplit._sources.tables import Table, as_source, is_lazy, is_values, opened, resolve_columns
from dasksplit._splitters.arguments import RandomState, generator
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.in_memory import located_rows, memory_data
from dasksplit._splitters.sklearn_compat import register_with_sklearn

Use: TypeAlias = Literal["required", "optional", "ignored"]

_REPR_WIDTH = 75


class Splitter(ABC):
    """Holds parameters, counts what it needs of the data, and turns them into a rule."""

    _groups: Use = "ignored"
    _labels: ClassVar[Use] = "ignored"
    # What keeps groups whole, for a splitter that refuses them. scikit-learn's own only warn.
    _instead_for_groups: ClassVar[str | None] = None
    _groups_request: bool | str | None = True
    _quiet: ClassVar[tuple[str, ...]] = ("permutation", "bins")  # Not in the repr until set.

    n_splits: int
    random_state: RandomState = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_with_sklearn(cls)

    @abstractmethod
    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution: ...

    @property
    def takes_groups(self) -> bool:
        """Whether the splitter keeps `groups` whole."""
        return self._groups != "ignored"

    @property
    def takes_y(self) -> bool:
        """Whether the splitter stratifies by `y`."""
        return self._labels != "ignored"

    def plan(
        self,
        df: Table,
        y: Any = None,
        groups: Any = None,
        *,
        missing: str = "error",
    ) -> Plan:
        """Count the data and decide the splits. This is the only step that computes.

        Parameters
        ----------
        df : dask.dataframe.DataFrame or Dataset
        y, groups : str, list of str or dask.dataframe.Series, optional
            The label and the group key: columns, the index's name, or a Series taken from `df`.
            `groups` may also come from `linked`.
        missing : {"error", "drop", "group"}, default "error"
            Whether rows with a null key or label are refused, left out, or given null as a value.

        Returns
        -------
        Plan
        """
        return self._plan(df, y, groups, missing)

    def split(self, X: Any, y: Any = None, groups: Any = None, *, missing: str = "error") -> Any:
        """Split a Dask DataFrame lazily, or data in memory as scikit-learn does.

        Parameters
        ----------
        X : dask.dataframe.DataFrame or array-like
        y, groups : optional
            As in `plan`. With data in memory, also arrays.

        Returns
        -------
        sequence of Split, or iterator of (ndarray, ndarray)
            Lazy frames for a Dask DataFrame; else the positions of the train and test rows.
        """
        if is_lazy(X):
            X = opened(X)
            return self.plan(X, y, groups, missing=missing).split(X)
        # scikit-learn hands its groups to any splitter, as an array.
        self._check_groups_are_used(groups, may_refuse=isinstance(groups, str | Key))
        return self._split_in_memory(X, y, groups, missing)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : optional
            As in `split`. They are read only if the number depends on the data.

        Returns
        -------
        int
        """
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn whether `split` takes `groups`.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if self.takes_groups:
            request.split.add_request(param="groups", alias=self._groups_request)
        return request

    def set_split_request(self, *, groups: bool | str | None = True) -> Self:
        """Set whether, or under which name, scikit-learn routes `groups` to `split`.

        Parameters
        ----------
        groups : bool, str or None, default True

        Returns
        -------
        self
        """
        self._groups_request = groups
        return self

    def __repr__(self) -> str:
        name = type(self).__name__
        defaults = inspect.signature(type(self)).parameters
        shown = [
            f"{key}={value!r}"
            for key, value in sorted(self._parameters().items())
            if key not in self._quiet or value != defaults[key].default
        ]
        # Lines break where scikit-learn's do.
        text, used, indent = "", len(name), ",\n" + " " * (1 + len(name) // 2)
        for item in shown:
            if text:
                breaks = used + len(item) >= _REPR_WIDTH or "\n" in item
                text, used = (text + indent, len(indent)) if breaks else (text + ", ", used + 2)
            text, used = text + item, used + len(item)
        return f"{name}({text})"

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @cached_property
    def shuffle(self) -> bool:
        """Whether the splits are drawn at random, which scikit-learn's halving searches ask."""
        return "random_state" in self._parameters()

    @property
    def _is_random(self) -> bool:
        return bool(self.shuffle)

    @property
    def _counts_groups(self) -> bool:
        """Whether the groups are counted, so that a key can learn from all rows."""
        return True

    def _own_columns(self) -> list[Hashable]:
        """Return the columns that parameters name."""
        return []

    def _check_groups_are_used(self, groups: Any, *, may_refuse: bool = True) -> None:
        if groups is None or self.takes_groups:
            return
        name = type(self).__name__
        if self._instead_for_groups and may_refuse:
            raise SplitError(
                f"{name} does not keep groups whole, so they would leak. "
                f"{self._instead_for_groups}, or leave out groups (--groups)."
            )
        warn(f"The groups parameter is ignored by {name}, so a group may leak.")

    def _plan(
        self, df: Any, y: Any, groups: Any, missing: str, *, y_is_target: bool = False
    ) -> Plan:
        self._check_groups_are_used(groups)
        attached: Attached = {}
        df = opened(df)
        keys = resolve_columns(df, groups if self.takes_groups else None, "groups", attached)
        is_unused = not self.takes_y and (is_dask_collection(y) or is_values(y))
        labels = resolve_columns(df, None if is_unused else y, "y", attached)
        source = as_source(df, attached, needed=[*keys, *labels, *self._own_columns()])
        data = DataToSplit(source, labels, keys, missing, y_is_target)
        self._check_given(data)
        source.check_cluster()
        state = secrets.randbits(32) if self.random_state is None else self.random_state
        solution = self._solve_with_keys(data, generator(state))
        source.check_unchanged()
        columns = solution.rule.inputs(source.info, [], "error").required
        if missing != "error" and not columns and not y_is_target:
            warn(
                f"missing={missing!r} (--missing {missing}) has no effect: this splitter reads no "
                "key or label."
            )
        solution.splitter = " ".join(repr(self).split())
        solution.seed = int(state) if self._is_random and isinstance(state, Integral) else None
        solution.data = source.identity(columns)
        if solution.labels and solution.labels.edges is None:
            solution.order_classes(data.category_names(solution.labels))
        if source.about:
            solution.note({"source": dict(source.about)})
        return Plan(solution, attached)

    def _solve_with_keys(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        """Let the keys among the groups learn from the rows, and then solve."""
        if (
            learning := [key for key in keys_among(data.groups) if key.learns]
        ) and not self._counts_groups:
            raise SplitError(
                f"{self!r} hashes each key without counting, so it cannot follow {learning[0]!r}. "
                "Use GroupKFold, or Holdout without stable=True (--stable)."
            )
        identifiers_of(data.groups)  # This refuses a key that must stand alone.
        groups = learned(data.groups, data.source)
        solution = self._solve(replace(data, groups=groups), rng)
        solution.groups = data.groups
        for key in keys_among(groups):
            key.finish_plan(solution)
        return solution

    def _check_given(self, data: DataToSplit) -> None:
        for use, given, name, flag in (
            (self._groups, data.groups, "groups", "--groups"),
            (self._labels, data.y, "y", "--y"),
        ):
            if use == "required" and not given:
                raise SplitError(
                    f"The '{name}' parameter should not be None: {type(self).__name__} needs it. "
                    f"Pass {name}=... ({flag} COLUMN)."
                )

    def _memory_data(self, X: Any, y: Any, groups: Any, missing: str) -> DataToSplit:
        used = {role for role, use in (("y", self.takes_y), ("groups", self.takes_groups)) if use}
        data = memory_data(X, y, groups, used, self._own_columns(), missing)
        self._check_given(data)
        return data

    def _split_in_memory(
        self, X: Any, y: Any, groups: Any, missing: str
    ) -> Iterator[tuple[Array, Array]]:
        data = self._memory_data(X, y, groups, missing)
        rule = self._solve_with_keys(data, generator(self.random_state)).rule
        rule.scheme.require_splits()
        located = located_rows(data, rule)
        for split in range(rule.scheme.n_splits):
            yield rule.train_test_rows(located, split)

    def _count_splits(self, X: Any, y: Any, groups: Any) -> int:
        """Serve `get_n_splits` where the number depends on the data."""
        if is_lazy(X):
            return self.plan(X, None, groups if self.takes_groups else None).n_splits
        if isinstance(groups, dd.Series) and self.takes_groups:
            return self.plan(groups.to_frame("groups"), groups="groups").n_splits
        data = self._memory_data(X, None, groups, "error")
        return self._solve_with_keys(data, generator(0)).rule.scheme.n_splits

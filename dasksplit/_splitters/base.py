"""The base class of all splitters, which implements planning and scikit-learn's interface."""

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
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._rules.solution import Solution
from dasksplit._sources.arguments import is_values, require_fields, resolve_columns
from dasksplit._sources.dataset import Dataset
from dasksplit._sources.lazy_frames import LazyFrameSource
from dasksplit._sources.tables import Table, as_source, is_lazy, is_lazy_frame, opened
from dasksplit._splitters.arguments import RandomState, generator
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.in_memory import located_rows, memory_data
from dasksplit._splitters.sklearn_compat import register_with_sklearn

Use: TypeAlias = Literal["required", "optional", "ignored"]

_REPR_WIDTH = 75


class Splitter(ABC):
    """The base class of all splitters.

    A subclass stores its parameters, sets `_groups` and `_labels` to say whether it uses them, and
    implements `_solve`.
    """

    _groups: Use = "ignored"
    _labels: ClassVar[Use] = "ignored"
    # If this is set, passing groups that the splitter cannot use is an error, and this text
    # suggests what to do instead. Otherwise it is only a warning, as in scikit-learn.
    _instead_for_groups: ClassVar[str | None] = None
    _groups_request: bool | str | None = True
    # Parameters that the repr leaves out while they have their default value.
    _quiet: ClassVar[tuple[str, ...]] = ("permutation", "bins")

    n_splits: Any  # A number, or None if the data decides.
    random_state: RandomState = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_with_sklearn(cls)

    @abstractmethod
    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        """Count what the splitter needs of the data, and return the rule with its sizes."""

    @property
    def takes_groups(self) -> bool:
        """Whether the splitter uses `groups`."""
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
        """Count the data and decide the splits.

        Planning is the step that computes. The frames that the plan gives for lazy data stay lazy.

        Parameters
        ----------
        df : table
            A Dask DataFrame, a `Dataset`, a path or URL, a pandas or Polars DataFrame, a Polars
            LazyFrame, or an Arrow table. A LazyFrame is streamed, and never collected.
        y : str, list of str or Series, optional
            The label to stratify by: one or more column names, the name of the index, or a Series
            taken from `df`. A name may be a field of a struct or JSON object, such as "meta.site".
            If a real column has that name, the column is used.
        groups : str, list of str, Series or key, optional
            The group of each row, given in the same ways as `y`, or as a key such as `linked`.
        missing : {"error", "drop", "group"}, default "error"
            What to do with rows that have a null key, label or time. "error" raises an error, and
            "drop" leaves the rows out. "group" treats null as one more key or class, and does not
            apply to times.

        Returns
        -------
        Plan
            The splits, which can be applied to data, written to files or saved.

        Examples
        --------
        >>> import dask.dataframe as dd
        >>> import dasksplit as ds
        >>> df = dd.from_dict({"user": list("aabbc"), "x": range(5)}, npartitions=2)
        >>> plan = ds.GroupKFold(2).plan(df, groups="user")
        >>> train, test = plan.split(df)[0]
        >>> test.x.compute().tolist()
        [2, 3, 4]
        """
        return self._plan(df, y, groups, missing)

    def split(self, X: Any, y: Any = None, groups: Any = None, *, missing: str = "error") -> Any:
        """Split lazy data into lazy frames, or data in memory into row positions.

        For lazy data, this is short for ``plan(X, y, groups).split(X)``. For data in memory, it
        works like scikit-learn's ``split``, so the splitter can be passed as ``cv``.

        Parameters
        ----------
        X : table or array-like
            Any table that `plan` takes, or an array, a sparse matrix or a list.
        y, groups : optional
            As in `plan`. With data in memory, each may also be an array with a value per row.
        missing : {"error", "drop", "group"}, default "error"
            What to do with rows that have a null key, label or time, as in `plan`.

        Returns
        -------
        sequence of Split, or iterator of (ndarray, ndarray)
            The train and test side of each split. A Dask DataFrame, a `Dataset`, a path or a URL
            gives Dask frames, and a Polars LazyFrame gives LazyFrames. Data in memory gives the
            positions of the rows. To get frames in memory instead, use ``plan(X).split(X)``.

        Examples
        --------
        >>> import dask.dataframe as dd
        >>> import pandas as pd
        >>> import dasksplit as ds
        >>> df = pd.DataFrame({"x": [10, 11, 12, 13]})
        >>> [test.tolist() for _, test in ds.KFold(2).split(df)]
        [[0, 1], [2, 3]]
        >>> lazy = dd.from_pandas(df, npartitions=2)
        >>> [test.x.compute().tolist() for _, test in ds.KFold(2).split(lazy)]
        [[10, 11], [12, 13]]
        """
        if is_lazy_frame(X) and self._goes_by_position(groups):
            # The query may give another order each time, so the plan and its sides share one run.
            rows = LazyFrameSource(X, None, runs_again=False)
            return self.plan(Dataset(rows), y, groups, missing=missing).split(rows.scan_in_polars())
        if is_lazy(X):
            X = opened(X)
            return self.plan(X, y, groups, missing=missing).split(X)
        # scikit-learn passes its array of groups to every splitter, so an unused array only causes
        # a warning.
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
            The number of splits.
        """
        return int(self.n_splits)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing whether `split` takes `groups`.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            A request for `groups` if the splitter uses them, and otherwise an empty request.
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
            True requests the groups, and False does not. A string requests the metadata of that
            name as the groups. None makes scikit-learn raise an error if groups are passed.

        Returns
        -------
        self
            This splitter.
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
        # Wrap lines at the same places as scikit-learn's repr.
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
        """Whether the splits are random. scikit-learn's halving searches read this attribute."""
        return "random_state" in self._parameters()

    @property
    def _is_random(self) -> bool:
        """Whether the splits depend on a seed, which the plan then records."""
        return bool(self.shuffle)

    @property
    def _counts_groups(self) -> bool:
        """Whether the groups are counted, so that a key can learn from all rows."""
        return True

    def _own_columns(self) -> list[Hashable]:
        """Return the columns that the splitter's own parameters name, such as `time`."""
        return []

    def _goes_by_position(self, groups: Any) -> bool:
        """Tell whether the plan will go by row position, because it reads no key or time."""
        return (groups is None or not self.takes_groups) and not self._own_columns()

    def _check_groups_are_used(self, groups: Any, *, may_refuse: bool = True) -> None:
        """Warn, or raise an error, if groups are given to a splitter that would ignore them."""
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
        """Implement `plan`. See `DataToSplit` for the meaning of `y_is_target`."""
        self._check_groups_are_used(groups)
        attached: Attached = {}
        df = opened(df)
        keys = resolve_columns(df, groups if self.takes_groups else None, "groups", attached)
        is_unused = not self.takes_y and (is_dask_collection(y) or is_values(y, df))
        labels = resolve_columns(df, None if is_unused else y, "y", attached)
        named = [*keys, *labels, *self._own_columns()]
        # A plan by position recognises its rows by other columns than those that it splits by.
        source = as_source(df, attached, needed=None if self._goes_by_position(groups) else named)
        data = DataToSplit(source, labels, keys, missing, y_is_target)
        self._check_given(data)
        source.check_cluster()
        require_fields([source], named)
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
        learning = [key for key in keys_among(data.groups) if key.learns and not key.can_be_hashed]
        if learning and not self._counts_groups:
            raise SplitError(
                f"{self!r} hashes each key without counting, so it cannot follow {learning[0]!r}. "
                "Use GroupKFold, or Holdout without stable=True (--stable)."
            )
        # This raises an error if a key such as `linked` is combined with others.
        identifiers_of(data.groups)
        groups = learned(data.groups, data.source)
        solution = self._solve(replace(data, groups=groups, y=learned(data.y, data.source)), rng)
        solution.groups = data.groups
        for key in keys_among(groups):
            key.finish_plan(solution, data.source)
        return solution

    def _check_given(self, data: DataToSplit) -> None:
        """Raise an error if the splitter requires `groups` or `y` and did not get it."""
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
        require_fields([data.source], [*data.groups, *data.y, *self._own_columns()])
        return data

    def _split_in_memory(
        self, X: Any, y: Any, groups: Any, missing: str
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the train and test rows of each split."""
        rule, located = self._solve_in_memory(X, y, groups, missing)
        for split in range(rule.scheme.n_splits):
            yield rule.train_test_rows(located, split)

    def _solve_in_memory(
        self, X: Any, y: Any, groups: Any, missing: str
    ) -> tuple[Rule, LocatedRows]:
        data = self._memory_data(X, y, groups, missing)
        rule = self._solve_with_keys(data, generator(self.random_state)).rule
        rule.scheme.require_splits()
        return rule, located_rows(data, rule)

    def _count_splits(self, X: Any, y: Any, groups: Any) -> int:
        """Implement `get_n_splits` for splitters whose number of splits depends on the data."""
        if is_lazy(X):
            return self.plan(X, None, groups if self.takes_groups else None).n_splits
        if isinstance(groups, dd.Series) and self.takes_groups:
            return self.plan(groups.to_frame("groups"), groups="groups").n_splits
        data = self._memory_data(X, None, groups, "error")
        return self._solve_with_keys(data, generator(0)).rule.scheme.n_splits

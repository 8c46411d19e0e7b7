"""What all splitters share: planning, and scikit-learn's interface."""

from __future__ import annotations

import inspect
import secrets
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, TypeAlias

import dask.dataframe as dd
import numpy as np
from dask.base import is_dask_collection

from dasksplit._core.arrays import Array
from dasksplit._core.errors import SplitError, warn
from dasksplit._core.record import Record
from dasksplit._core.rule import Solution
from dasksplit._engine.cluster import check_versions
from dasksplit._engine.frames import Attached, FrameSource, name_columns
from dasksplit._engine.source import Source
from dasksplit._engine.survey import Survey
from dasksplit._plan import Plan
from dasksplit._splitters.in_memory import memory_survey, placed_rows

RandomState: TypeAlias = int | np.random.RandomState | None
Use: TypeAlias = Literal["required", "optional", "ignored"]

_REPR_WIDTH = 75
# Arguments that scikit-learn lacks stay out of the repr until they are set.
_QUIET_DEFAULTS = {"permutation": "auto", "bins": None}


class Splitter(ABC):
    """Holds parameters, asks a survey for the counts that it needs, and turns them into a rule."""

    _groups: ClassVar[Use] = "ignored"
    _labels: ClassVar[Use] = "ignored"
    _groups_request: bool | str | None = True

    n_splits: int
    random_state: RandomState = None

    @abstractmethod
    def _solve(self, survey: Survey, rng: np.random.RandomState) -> Solution: ...

    def plan(
        self, df: dd.DataFrame, y: Any = None, groups: Any = None, *, missing: str = "error"
    ) -> Plan:
        """Count the frame and decide the splits. This is the only step that computes.

        Parameters
        ----------
        df : dask.dataframe.DataFrame
        y, groups : str, list of str or dask.dataframe.Series, optional
            The label and the group key: columns, the index's name, or a Series taken from `df`.
        missing : {"error", "drop", "group"}, default "error"
            Whether rows with a null key or label are refused, left out, or given null as a value.

        Returns
        -------
        Plan
        """
        return self._plan_frame(df, y, groups, missing)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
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
        if is_dask_collection(X):
            return self.plan(X, y, groups).split(X)
        self._warn_if_ignored(groups)
        return self._split_in_memory(X, y, groups)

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
        if self._groups != "ignored":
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
        shown = [
            f"{key}={value!r}"
            for key, value in sorted(self._parameters().items())
            if key not in _QUIET_DEFAULTS or value != _QUIET_DEFAULTS[key]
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

    @property
    def _is_random(self) -> bool:
        return bool(getattr(self, "shuffle", "random_state" in self._parameters()))

    def _own_columns(self) -> list[Hashable]:
        """Return the columns that parameters name."""
        return []

    def _warn_if_ignored(self, groups: Any) -> None:
        if groups is not None and self._groups == "ignored":
            warn(f"The groups parameter is ignored by {type(self).__name__}, so a group may leak.")

    def _plan_frame(
        self, df: dd.DataFrame, y: Any, groups: Any, missing: str, *, y_is_target: bool = False
    ) -> Plan:
        self._warn_if_ignored(groups)
        attached: Attached = {}
        group_names = name_columns(
            df, groups if self._groups != "ignored" else None, "groups", attached
        )
        unused_series = self._labels == "ignored" and is_dask_collection(y)
        label_names = name_columns(df, None if unused_series else y, "y", attached)
        source = FrameSource(df, attached)
        return Plan(self._record(source, label_names, group_names, missing, y_is_target), attached)

    def _record(
        self,
        source: Source,
        y: list[Hashable],
        groups: list[Hashable],
        missing: str,
        y_is_target: bool = False,
    ) -> Record:
        survey = Survey(source, y, groups, missing, y_is_target=y_is_target)
        self._check_given(survey)
        check_versions()
        source.check_reachable()
        state = secrets.randbits(32) if self.random_state is None else self.random_state
        solution = self._solve(survey, generator(state))
        columns = solution.rule.locator.reading(source.target, [], "error").required
        if missing != "error" and not columns:
            warn(f"missing={missing!r} has no effect: this splitter reads no key or label.")
        return Record(
            solution=solution,
            splitter=" ".join(repr(self).split()),
            groups=groups,
            labels=survey.used_labels,
            seed=int(state) if self._is_random and isinstance(state, Integral) else None,
            dropped_rows=survey.dropped_rows,
            data=source.identity(columns),
        )

    def _check_given(self, survey: Survey) -> None:
        for use, given, name, flag in (
            (self._groups, survey.groups, "groups", "--groups"),
            (self._labels, survey.y, "y", "--y"),
        ):
            if use == "required" and not given:
                raise SplitError(
                    f"The '{name}' parameter should not be None: {type(self).__name__} needs it. "
                    f"Pass {name}=... ({flag} COLUMN)."
                )

    def _memory_survey(self, X: Any, y: Any, groups: Any) -> Survey:
        used = {
            role
            for role, use in (("y", self._labels), ("groups", self._groups))
            if use != "ignored"
        }
        survey = memory_survey(X, y, groups, used, self._own_columns())
        self._check_given(survey)
        return survey

    def _split_in_memory(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        survey = self._memory_survey(X, y, groups)
        rule = self._solve(survey, generator(self.random_state)).rule
        placement = placed_rows(survey, rule.locator)
        for split in range(rule.scheme.n_splits):
            yield rule.sides(placement, split)

    def _count_splits(self, X: Any, y: Any, groups: Any) -> int:
        """Serve `get_n_splits` where the number depends on the data."""
        if is_dask_collection(X):
            return self.plan(X, None, groups if self._groups != "ignored" else None).n_splits
        if isinstance(groups, dd.Series) and self._groups != "ignored":
            return self.plan(groups.to_frame("groups"), groups="groups").n_splits
        survey = self._memory_survey(X, None, groups)
        return self._solve(survey, generator(0)).rule.scheme.n_splits


def generator(random_state: Any) -> np.random.RandomState:
    """Interpret `random_state` as scikit-learn does."""
    if random_state is None or random_state is np.random:
        return np.random.mtrand._rand
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return np.random.RandomState(int(random_state))
    raise SplitError(
        f"random_state={random_state!r} must be None, a whole number from 0 to 2**32 - 1, or a "
        "numpy.random.RandomState."
    )


def draw_seed(rng: np.random.RandomState) -> int:
    """Draw the seed of a rule that workers evaluate."""
    return int(rng.randint(2**32, dtype=np.int64))


def whole_number(name: str, value: Any, least: int) -> int:
    """Check a count."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SplitError(f"{name} must be a whole number of {least} or more; got {name}={value!r}.")
    return int(value)


def optional_bins(bins: Any) -> int | None:
    """Check the `bins` argument."""
    return None if bins is None else whole_number("bins", bins, 2)


def check_shuffle(shuffle: Any, random_state: RandomState) -> bool:
    """Check `shuffle`, and that a seed would have an effect."""
    if not isinstance(shuffle, bool):
        raise TypeError(f"shuffle must be True or False; got {shuffle!r}.")
    if not shuffle and random_state is not None:
        raise SplitError(
            "A random_state has no effect since shuffle is False. Pass shuffle=True (--shuffle), "
            "or leave out random_state (--seed)."
        )
    return shuffle


def check_enough(n_splits: int, count: int, unit: str) -> None:
    """Refuse more folds than there are rows or groups."""
    if n_splits > count:
        raise SplitError(
            f"n_splits={n_splits} is greater than the number of {unit}: {count:,}. "
            "Ask for fewer splits (--n-splits)."
        )


def check_class_sizes(n_splits: int, class_rows: Array) -> None:
    """Refuse, or warn of, classes that cannot reach every fold."""
    if class_rows.max() < n_splits:
        raise SplitError(
            f"n_splits={n_splits} is greater than the number of members in each class. Ask for "
            "fewer splits or, if the label is numeric, pass bins=N (--bins N)."
        )
    if class_rows.min() < n_splits:
        warn(
            f"The least populated class in y has only {class_rows.min()} members, so with "
            f"n_splits={n_splits} some folds get none of it."
        )

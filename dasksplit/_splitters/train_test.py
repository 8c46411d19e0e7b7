"""`train_test_split`, for lazy tables and for data in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Set, Sized
from functools import partial
from numbers import Integral, Number
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.tables import take_rows
from dasksplit._engine.source import Selection
from dasksplit._frames.collections import Collection, with_columns
from dasksplit._frames.source import require_frame, require_same_rows
from dasksplit._frames.views import Side
from dasksplit._keys.crossed import crossed_key
from dasksplit._rules.schemes import Windows
from dasksplit._rules.solution import Solution
from dasksplit._solvers.quotas import train_test_sizes
from dasksplit._sources.dataset import Dataset
from dasksplit._sources.selections import selections_of, with_selections
from dasksplit._sources.tables import (
    as_frame,
    is_in_memory,
    is_lazy,
    is_lazy_frame,
    opened,
    require_table,
)
from dasksplit._splitters.arguments import RandomState
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_rows
from dasksplit._splitters.dealing import check_permutation
from dasksplit._splitters.holdout import Holdout
from dasksplit._splitters.in_memory import names_in, row_count
from dasksplit._splitters.shuffle import ShuffleSplit, StratifiedShuffleSplit

_DEFAULT_TEST_SIZE = 0.25


def train_test_split(
    *frames: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: RandomState = None,
    shuffle: bool = True,
    stratify: Any = None,
    groups: Any = None,
    permutation: str = "auto",
    missing: str = "error",
) -> list[Any]:
    """Split tables or arrays into a train set and a test set.

    Lazy inputs give lazy results. The sizes are exact, unless `groups` is given.

    Parameters
    ----------
    *frames : tables, Series or array-likes
        One table, or several inputs with the same rows, such as ``X, y``. Several Dask inputs must
        be selections of columns from one frame. A Dask DataFrame, a `Dataset`, a path or a URL
        gives Dask frames. A Polars LazyFrame must be the only input. It is streamed, never
        collected, and gives LazyFrames. pandas, Polars and Arrow data, NumPy arrays and lists are
        split in memory, and keep their types.
    test_size : float or int, optional
        The fraction or number of rows to test on. The default is the rows that do not train, or
        0.25 if neither size is given.
    train_size : float or int, optional
        The fraction or number of rows to train on. The default is the rows that do not test.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.
    shuffle : bool, default True
        Whether to choose the rows at random. If False, the first rows train and the following rows
        test, and neither `stratify` nor `groups` can be given.
    stratify : str, list of str, Series or array-like, optional
        The label to stratify by, so that both sides have the same share of each class. A column
        name may be a field of a struct or JSON object, such as "meta.site". If a real column has
        that name, the column is used. An array needs data in memory.
    groups : str, list of str, Series, array-like or key, optional
        The group of each row, given like `stratify` or as a key such as `linked`. Each group stays
        on one side. The sizes still count rows, as in `Holdout`.
    permutation : {"auto", "sklearn", "keyed"}, default "auto"
        How to shuffle: sklearn, keyed or auto. See `KFold`.
    missing : {"error", "drop", "group"}, default "error"
        What to do with rows that have a null label or key, in lazy data or in memory. "error"
        raises an error, "drop" leaves the rows out, and "group" treats null as one more value.

    Returns
    -------
    list
        The train part and then the test part of each input. Lazy parts keep the order of the rows.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"x": range(12), "y": [0, 1] * 6}, npartitions=4)
    >>> X_train, X_test, y_train, y_test = ds.train_test_split(df[["x"]], df.y, shuffle=False)
    >>> X_test.x.compute().tolist(), y_test.compute().tolist()
    ([9, 10, 11], [1, 0, 1])

    Data in memory is split at once.

    >>> ds.train_test_split(list("abcd"), random_state=0)
    [['d', 'b', 'a'], ['c']]
    """
    if not frames:
        raise SplitError("At least one frame is required as input.")
    check_permutation(permutation)
    if not isinstance(shuffle, Integral | np.bool_ | None):
        raise TypeError(f"shuffle must be True or False; got {shuffle!r}.")
    if test_size is None and train_size is None:
        test_size = _DEFAULT_TEST_SIZE

    splitter: Splitter
    if not shuffle:
        if stratify is not None or groups is not None:
            raise SplitError("stratify and groups need shuffle=True: they choose rows at random.")
        splitter = _InOrder(train_size, test_size)
    elif groups is not None:
        splitter = _ByGroup(train_size, test_size, random_state)
    else:
        splitter = (ShuffleSplit if stratify is None else StratifiedShuffleSplit)(
            1,
            test_size=test_size,
            train_size=train_size,
            random_state=random_state,
            permutation=permutation,
        )

    frames = tuple(map(opened, frames))
    _check_kinds(frames, stratify)
    if any(map(is_lazy_frame, frames)):
        if len(frames) > 1:
            raise TypeError("Pass one LazyFrame with all columns, and select from its sides.")
        return list(splitter.split(frames[0], stratify, groups, missing=missing)[0])
    frames = tuple(as_frame(each) if isinstance(each, Dataset) else each for each in frames)
    if any(is_dask_collection(frame) for frame in frames):
        stratify, groups = (_by_series(frames, given) for given in (stratify, groups))
        joined, selectors = _join(frames)
        sides = splitter.plan(joined, stratify, groups, missing=missing).split(joined)[0]
        return [select(side) for select in selectors for side in sides]
    if len(lengths := {row_count(frame) for frame in frames}) > 1:
        raise SplitError(f"The inputs have inconsistent numbers of samples: {sorted(lengths)}.")
    first, rule = frames[0], None
    if groups is not None and is_in_memory(first) and names_in(first, groups, "groups"):
        rule, located = splitter._solve_in_memory(first, stratify, groups, missing)
        positions = rule.train_test_rows(located, 0)
    else:
        positions = next(splitter.split(first, stratify, groups, missing=missing))
    sides = [_take(frame, rows) for frame in frames for rows in positions]
    for side in (0, 1) if is_in_memory(first) else ():
        latest = [Selection(rule, Side(0, side))] if rule else []
        with_selections(sides[side], [*latest, *selections_of(first)])
    return sides


setattr(train_test_split, "__test__", False)  # noqa: B010 - Keeps test runners from collecting it.


def _check_kinds(frames: tuple[Any, ...], stratify: Any) -> None:
    """Refuse inputs that have no rows, and a `stratify` that is neither labels nor their name."""
    for at, frame in enumerate(frames):
        if isinstance(frame, bytes | Mapping | Set):
            fix = "Convert it to one of those."
        elif is_lazy(frame) or isinstance(frame, Sized) or getattr(frame, "shape", None):
            continue
        else:
            fix = "Give sizes and options by keyword."
        raise TypeError(
            f"Input {at + 1} must be a frame, an array or a list, not this "
            f"{type(frame).__name__}. {fix}"
        )
    if isinstance(stratify, Number | np.bool_):
        tables = [frame for frame in frames if isinstance(frame, pd.DataFrame | dd.DataFrame)]
        if not any(stratify in list(table.columns) for table in tables):
            raise SplitError(
                f"stratify must be a column's name, or a label for each row; got {stratify!r}."
            )


def _join(frames: tuple[Any, ...]) -> tuple[dd.DataFrame, list[Callable[[Any], Collection]]]:
    """Combine the inputs into one Dask frame, so that they are all split in the same way.

    Return that frame and, for each input, a function that selects it from a side of the split.
    """
    added: dict[Hashable, Collection] = {}
    selectors: list[Callable[[Any], Collection]] = []
    for at, frame in enumerate(frames):
        if not is_dask_collection(frame):
            raise TypeError(
                f"Input {at + 1} is in memory, unlike others. Select all from one frame."
            )
        if not isinstance(frame, dd.Series):
            require_table(frame, f"Input {at + 1}")
            require_frame(frame)
        require_same_rows(frames[0], frame, f"Input {at + 1}")
        if len(frames) == 1 and frame.ndim == 2:
            return frame, [lambda side: side]
        labels = frame.columns if frame.ndim == 2 else [frame.name]
        if frame.ndim == 2 and not _are_plain(labels):
            frame = _labelled(frame, [f"{name} <{at}>" for name in labels])
        columns = {frame.name: frame} if frame.ndim == 1 else {name: frame[name] for name in frame}
        # A column keeps its name unless that is taken, so that `stratify` can name it.
        stored = [
            name if _are_plain([name]) and name not in added else f"{name} <{at}>"
            for name in columns
        ]
        added |= dict(zip(stored, columns.values(), strict=True))
        selectors.append(partial(_select, stored, labels, frame.ndim))
        if at == 0:
            first = frame if frame.ndim == 2 else frame.to_frame(stored[0])
    return with_columns(
        first, {n: v for n, v in added.items() if n not in first.columns}
    ), selectors


def _by_series(frames: tuple[Any, ...], given: Any) -> Any:
    """Replace the name of a column by its Series, if `_join` will rename that column."""
    if isinstance(given, list):
        return [_by_series(frames, each) for each in given]
    if len(frames) > 1 and isinstance(given, Hashable) and not is_dask_collection(given):
        for frame in frames:
            if isinstance(frame, dd.DataFrame) and given in list(frame.columns):
                return given if _are_plain(frame.columns) else frame[given]
    return given


def _are_plain(labels: Any) -> bool:
    """Tell whether column labels are strings or integers, which Dask can select and mix safely."""
    if isinstance(labels, pd.CategoricalIndex):
        return False
    return all(isinstance(name, str | Integral) and not isinstance(name, bool) for name in labels)


def _labelled(frame: dd.DataFrame, labels: Any) -> dd.DataFrame:
    """Return a copy of the frame with other column labels."""
    frame = frame.copy()
    frame.columns = labels
    return frame


def _select(stored: list[Hashable], labels: Any, ndim: int, joined: dd.DataFrame) -> Collection:
    """Recover one input from the joined frame, with its original column labels or name."""
    if ndim == 1:
        return joined[stored[0]] if stored == labels else joined[stored[0]].rename(labels[0])
    frame = joined[stored]
    same = frame.columns.equals(labels) and frame.columns.dtype == labels.dtype
    return frame if same and frame.columns.names == labels.names else _labelled(frame, labels)


def _take(data: Any, rows: Array) -> Any:
    """Select rows by position from a frame, an array, a sparse matrix or a list."""
    if isinstance(data, pa.Table):
        return take_rows(data, rows)
    if isinstance(data, pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return data.take(rows)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if hasattr(data, "shape"):
        return (data.tocsr() if hasattr(data, "tocsr") else data)[rows]
    return [data[row] for row in rows]


class _InOrder(Splitter):
    """The splitter for ``shuffle=False``: the first rows train, and the following rows test."""

    n_splits = 1

    def __init__(self, train_size: float | None, test_size: float | None) -> None:
        self.train_size, self.test_size = train_size, test_size

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        summary = count_rows(data)
        train, test = train_test_sizes(len(summary), self.train_size, self.test_size, 0, "rows")
        scheme = Windows(np.array([[0, train, train, train + test]]))
        return summary.solution(scheme, np.array([[[train, test]]]))


class _ByGroup(Holdout):
    """A `Holdout` whose shares are known only once the rows are counted."""

    def __init__(
        self, train_size: float | None, test_size: float | None, random_state: RandomState
    ) -> None:
        super().__init__({"train": 0.5, "test": 0.5}, random_state=random_state)
        self.train_size, self.test_size = train_size, test_size

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        sizes = self.train_size, self.test_size
        if crossed_key(data.groups) and any(isinstance(size, Integral) for size in sizes):
            raise SplitError(
                f"{data.groups[0]!r} leaves rows out, so it cannot give a number of rows. Give "
                "test_size and train_size as shares of the rows that are kept."
            )
        return super()._solve(data, rng)

    def _shares(self, rows: int) -> dict[str, float]:
        train, test = train_test_sizes(rows, self.train_size, self.test_size, 0, "rows")
        sizes = {"train": train, "test": test, "unused": rows - train - test}
        # Rounding can leave one row unused. Give it to train, since an "unused" part would take a
        # whole group.
        if sizes["unused"] <= 1:
            sizes["train"] += sizes.pop("unused")
        return {name: size / rows for name, size in sizes.items()}

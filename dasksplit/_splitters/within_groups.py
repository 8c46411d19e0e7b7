"""The base of the splitters that hold out a few rows of every group."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from functools import partial
from math import ceil
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import refuse_large_table
from dasksplit._columns.canonical import Keys
from dasksplit._columns.order import Order
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.latest import FindExtents
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.over_time import CutoffLocator, OrderedGroups
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Parts
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import check_part_names, exact_share, whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.cutoffs import find_cutoffs
from dasksplit._splitters.data import DataToSplit, count_groups
from dasksplit._splitters.distinct import distinct_cutoffs

# Each group's rows and, for each held-out part, its cut-offs and the rows at or after them.
_Found: TypeAlias = tuple[Array, list[tuple[Keys, Array]]]
_EXAMPLE = 'such as {"validation": 1, "test": 1} (--n validation=1,test=1)'


class WithinGroups(Splitter):
    """The base of the splitters that order each group's rows, and hold out the last of them."""

    _groups = "required"
    n_splits = 1
    distinct: bool  # Whether `n` and `min_train` count distinct values, and not rows.

    @abstractmethod
    def _ordered(
        self, data: DataToSplit, groups: GroupLocator, rng: np.random.RandomState
    ) -> OrderedGroups:
        """Return what reads each row's group and its place in the order."""

    @abstractmethod
    def _audit_spec(self, data: DataToSplit, order: Order) -> dict[str, object]:
        """Return what the audit is to check."""

    @abstractmethod
    def _empty(self, part: str, data: DataToSplit, order: Order, rows: Array) -> SplitError:
        """Build the error for a part that got no rows."""

    def _set_sizes(self, name: str, columns: Any, n: Any, min_train: int) -> None:
        """Check and store the arguments. `name` is that of the argument with the `columns`."""
        self.n = dict(n) if isinstance(n, Mapping) else n
        self.min_train = whole_number("min_train", min_train, 0)
        self._columns = list(columns) if isinstance(columns, list | tuple) else [columns]
        if not self._columns or not all(isinstance(each, str | int) for each in self._columns):
            raise TypeError(
                f"{name} must be the name of a column, or a list of names; got {columns!r}."
            )
        if not self._held or "train" in self._held:
            raise SplitError(f'n must name the parts that follow "train", {_EXAMPLE}; got {n!r}.')
        check_part_names("n", {"train": 0, **self._held}, _EXAMPLE)
        for size in self._held.values():
            is_count = isinstance(size, Integral) and not isinstance(size, bool)
            if not (isinstance(size, Real) and 0 < float(size) < (2**40 if is_count else 1)):
                raise SplitError(
                    f"n must be a count of 1 or more, a fraction between 0 and 1, or parts "
                    f"{_EXAMPLE}; got {n!r}."
                )

    @property
    def _held(self) -> dict[str, Any]:
        """The size of each held-out part, by name."""
        return self.n if isinstance(self.n, dict) else {"test": self.n}

    def _own_columns(self) -> list[Hashable]:
        return self._columns

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        data.source.require(columns := data.columns(self._own_columns()))
        summary = count_groups(data)
        refuse_large_table(
            16 * len(summary) * len(self._held) * len(columns),
            f"The cut-offs of {len(summary):,} groups",
            "Ask for fewer parts",
        )
        ordered = self._ordered(data, summary.locator, rng)
        read = int(summary.rows.sum()) + summary.dropped_rows
        rows, found = (self._by_value if self.distinct else self._by_row)(
            data, ordered, summary.rows
        )
        require_rows(bool(rows.any()), read - int(rows.sum()), columns, "drop")
        held = np.array([rows, *(count for _, count in found), np.zeros_like(rows)])
        whole = rows - held[1] < self.min_train  # Ties can take more rows than were asked for.
        held[1:] *= ~whole
        by_part = held[:-1] - held[1:]
        sizes = np.stack([by_part.sum(axis=1), (by_part > 0).sum(axis=1)], axis=1)
        names = ["train", *self._held]
        if len(sizes) < len(names) or not sizes.all():
            empty = names[-1] if len(sizes) < len(names) else names[sizes[:, 0].argmin()]
            raise self._empty(empty, data, ordered.order, rows)

        mask = pa.array(whole)
        cutoffs = [[pc.if_else(mask, None, column) for column in keys] for keys, _ in found]
        dealer = TableDealer(np.arange(len(names), dtype=np.int8)[None])
        scheme = Parts(dealer, names, (sizes[:, 0] / rows.sum()).tolist())
        return Solution(
            Rule.of(scheme, CutoffLocator(ordered, cutoffs)),
            ["rows", "groups"],
            sizes[None],
            dropped_rows=read - int(rows.sum()),
            about={"audit": self._audit_spec(data, ordered.order)},
        )

    def _by_row(self, data: DataToSplit, ordered: OrderedGroups, rows: Array) -> _Found:
        if data.missing == "drop":
            timed = data.source.count(FindExtents(ordered))
            rows = np.zeros_like(rows) if timed is None else timed[0]
        asked = _asked(list(self._held.values()), self.min_train, rows)
        return rows, self._cutoffs(data, ordered, list(asked), rows)

    def _by_value(self, data: DataToSplit, ordered: OrderedGroups, rows: Array) -> _Found:
        depths = partial(_depths, list(self._held.values()), self.min_train)
        found = [
            (
                each.by_group(len(rows)),
                np.bincount(each.groups, each.weights, len(rows)).astype(np.int64),
            )
            for each in distinct_cutoffs(data.source, ordered, depths)
        ]
        return (found[0][1], found[1:]) if found else (np.zeros_like(rows), [])

    def _cutoffs(
        self, data: DataToSplit, ordered: OrderedGroups, sizes: list[Array], rows: Array
    ) -> list[tuple[Keys, Array]]:
        """Return for each held-out part the groups' cut-offs, and their rows at or after them.

        The parts are settled from the last to the first, because each counts back from the next.
        """
        settled: list[tuple[Keys, Array]] = []
        while len(settled) < len(sizes) and np.any(sizes):
            later, open_sizes = settled[0][1] if settled else 0, sizes[: len(sizes) - len(settled)]
            depths = np.minimum(later + np.cumsum(open_sizes[::-1], axis=0), rows)[::-1]
            found = find_cutoffs(data.source, ordered, list(depths))
            # If ties gave a part more rows than requested, the earlier parts must be found again.
            for depth, (cutoffs, held) in zip(depths[::-1], found[::-1], strict=True):
                settled.insert(0, (cutoffs, held))
                if (held != depth).any():
                    break
        return settled


def _asked(sizes: list[float], min_train: int, counts: Array) -> Array:
    """Return what each part takes from each group, which is nothing if too little would train."""
    asked = np.array([_rows_held(size, counts) for size in sizes])
    return np.asarray(asked * (counts - asked.sum(axis=0).clip(max=counts) >= min_train))


def _depths(sizes: list[float], min_train: int, counts: Array) -> Array:
    """Return how many of each group's values each part and the later ones take."""
    return np.minimum(_asked(sizes, min_train, counts)[::-1].cumsum(axis=0)[::-1], counts)


def _rows_held(size: float, rows: Array) -> Array:
    """Return how many rows a count or a fraction holds out of each group, given the group sizes."""
    if isinstance(size, Integral):
        return np.full(len(rows), int(size))
    distinct, codes = np.unique(rows, return_inverse=True)
    share = exact_share(size)
    return np.array([ceil(share * count) for count in distinct.tolist()], np.int64)[codes]

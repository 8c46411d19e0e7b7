"""Hold out the last rows of each group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import refuse_large_table
from dasksplit._columns.canonical import Keys
from dasksplit._columns.key import input_columns
from dasksplit._columns.order import Order
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.latest import FindExtents, FindOrderKinds
from dasksplit._counting.times import FindTimeRange
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.over_time import CutoffLocator, OrderedGroups
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Parts
from dasksplit._rules.solution import Solution
from dasksplit._splitters.arguments import check_part_names, exact_share, whole_number
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.cutoffs import find_cutoffs
from dasksplit._splitters.data import DataToSplit, count_groups
from dasksplit._splitters.timeline import time_locator

_EXAMPLE = 'such as {"validation": 1, "test": 1} (--n validation=1,test=1)'


class LeaveLastOut(Splitter):
    """Test on the latest rows of each group, and train on its earlier rows.

    The rows may be in any order. All rows that tie with a group's n-th latest row are held out with
    it. If there are several held-out parts, each one counts back from where the next one starts.
    ``plan.parts(df)`` returns the parts.

    Parameters
    ----------
    time : str or list of str
        The column of timestamps, dates or numbers that orders the rows. Any further columns break
        its ties.
    n : int, float or dict, default 1
        How many rows of each group to hold out: a count, a fraction, or named parts in time order
        such as validation=1,test=1. A fraction is rounded up to whole rows. The remaining rows form
        the part "train".
    min_train : int, default 1
        The fewest train rows that a group must keep, or else all its rows train.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"user": list("aabbbc"), "step": [2, 1, 1, 3, 2, 9]})
    >>> [rows.tolist() for rows in next(ds.LeaveLastOut("step").split(df, groups="user"))]
    [[1, 2, 4, 5], [0, 3]]
    """

    _groups = "required"
    n_splits = 1

    def __init__(
        self,
        time: Hashable | Sequence[Hashable],
        n: float | Mapping[str, float] = 1,
        *,
        min_train: int = 1,
    ) -> None:
        self.time, self.n = time, dict(n) if isinstance(n, Mapping) else n
        self.min_train = whole_number("min_train", min_train, 0)
        columns = self._own_columns()
        if not columns or not all(isinstance(name, str | int) for name in columns):
            raise TypeError(f"time must be the name of a column, or a list of names; got {time!r}.")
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
        return list(self.time) if isinstance(self.time, list | tuple) else [self.time]

    def _solve(self, data: DataToSplit, rng: np.random.RandomState) -> Solution:
        columns = data.columns(self._own_columns())
        data.source.require(columns)
        order = Order(columns, ["auto"] * len(columns))
        if data.source.is_text:
            order = data.source.count(FindOrderKinds(columns))
        summary = count_groups(data)
        refuse_large_table(
            16 * len(summary) * len(self._held) * len(columns),
            f"The cut-offs of {len(summary):,} groups",
            "Ask for fewer parts",
        )
        ordered, rows = OrderedGroups(summary.locator, order), summary.rows
        read = int(rows.sum()) + summary.dropped_rows
        if data.missing == "drop":
            timed = data.source.count(FindExtents(ordered))
            require_rows(timed is not None, read, columns, data.missing)
            assert timed is not None
            rows = timed[0]

        asked = [_rows_held(size, rows) for size in self._held.values()]
        has_enough = rows - np.sum(asked, axis=0).clip(max=rows) >= self.min_train
        found = self._cutoffs(data, ordered, [each * has_enough for each in asked], rows)
        held = np.array([rows, *(count for _, count in found), np.zeros_like(rows)])
        whole = rows - held[1] < self.min_train  # Ties can take more rows than were asked for.
        held[1:] *= ~whole
        by_part = held[:-1] - held[1:]
        sizes = np.stack([by_part.sum(axis=1), (by_part > 0).sum(axis=1)], axis=1)
        names = ["train", *self._held]
        if len(sizes) < len(names) or not sizes.all():
            empty = names[-1] if len(sizes) < len(names) else names[sizes[:, 0].argmin()]
            raise self._empty(empty, data, order, rows)

        mask = pa.array(whole)
        cutoffs = [[pc.if_else(mask, None, column) for column in keys] for keys, _ in found]
        dealer = TableDealer(np.arange(len(names), dtype=np.int8)[None])
        scheme = Parts(dealer, names, (sizes[:, 0] / rows.sum()).tolist())
        audit_spec = {"groups": [], "time": columns, "kinds": order.kinds, "order": names}
        return Solution(
            Rule.of(scheme, CutoffLocator(ordered, cutoffs)),
            ["rows", "groups"],
            sizes[None],
            dropped_rows=read - int(rows.sum()),
            about={"audit": audit_spec | {"within": input_columns(data.groups)}},
        )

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

    def _empty(self, part: str, data: DataToSplit, order: Order, rows: Array) -> SplitError:
        """Build the error for a part that got no rows."""
        finder = FindTimeRange(order.columns[:1], in_instants=True)
        try:
            extent = f", and {time_locator(data.source.count(finder), finder, 'drop').range_text}"
        except SplitError:  # The order may be by numbers, which have no range of times.
            extent = ""
        return SplitError(
            f"The part {part!r} is empty. Rows with the same time stay together. The largest group "
            f"has {rows.max():,} rows{extent}. Lower n or min_train, or add a column to time that "
            "breaks ties."
        )


def _rows_held(size: float, rows: Array) -> Array:
    """Return how many rows a count or a fraction holds out of each group, given the group sizes."""
    if isinstance(size, Integral):
        return np.full(len(rows), int(size))
    distinct, codes = np.unique(rows, return_inverse=True)
    share = exact_share(size)
    return np.array([ceil(share * count) for count in distinct.tolist()], np.int64)[codes]

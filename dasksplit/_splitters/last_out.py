"""Hold out the last rows of each group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.key import input_columns
from dasksplit._columns.order import Order
from dasksplit._counting.latest import FindOrderKinds
from dasksplit._counting.times import FindTimeRange
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.over_time import InstantLocator, OrderedGroups
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.timeline import time_locator
from dasksplit._splitters.within_groups import WithinGroups


class LeaveLastOut(WithinGroups):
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
    distinct : bool, default False
        Count distinct times and not rows, in `n` and `min_train`. Then ``n=2`` holds out the last
        two baskets, whatever their sizes.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"user": list("aabbbc"), "step": [2, 1, 1, 3, 2, 9]})
    >>> [rows.tolist() for rows in next(ds.LeaveLastOut("step").split(df, groups="user"))]
    [[1, 2, 4, 5], [0, 3]]
    """

    _quiet = ("distinct",)

    def __init__(
        self,
        time: Hashable | Sequence[Hashable],
        n: float | Mapping[str, float] = 1,
        *,
        min_train: int = 1,
        distinct: bool = False,
    ) -> None:
        if not isinstance(distinct, bool):
            raise TypeError(f"distinct must be True or False; got {distinct!r}.")
        self.time, self.distinct = time, distinct
        self._set_sizes("time", time, n, min_train)

    def _ordered(
        self, data: DataToSplit, groups: GroupLocator, rng: np.random.RandomState
    ) -> OrderedGroups:
        columns = data.columns(self._own_columns())
        if data.source.is_text:
            return OrderedGroups(groups, data.source.count(FindOrderKinds(columns)))
        return OrderedGroups(groups, Order(columns, ["auto"] * len(columns)))

    def _audit_spec(self, data: DataToSplit, order: Order) -> dict[str, object]:
        times = {"time": order.columns, "kinds": order.kinds, "order": ["train", *self._held]}
        return {"groups": [], **times, "within": input_columns(data.groups)}

    def _empty(self, part: str, data: DataToSplit, order: Order, rows: Array) -> SplitError:
        finder = FindTimeRange(order.columns[:1], InstantLocator)
        try:
            extent = f", and {time_locator(data.source.count(finder), finder, 'drop').range_text}"
        except SplitError:  # The order may be by numbers, which have no range of times.
            extent = ""
        return SplitError(
            f"The part {part!r} is empty. Rows with the same time stay together. The largest group "
            f"has {rows.max():,} rows{extent}. Lower n or min_train, or add a column to time that "
            "breaks ties."
        )

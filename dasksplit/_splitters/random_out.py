"""Hold out random items of each group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.key_kinds import key_kind
from dasksplit._columns.order import Order
from dasksplit._rules.locators import GroupLocator
from dasksplit._rules.over_time import OrderedGroups, ShuffledItems
from dasksplit._splitters.arguments import RandomState, draw_seed
from dasksplit._splitters.data import DataToSplit
from dasksplit._splitters.within_groups import WithinGroups


class LeaveRandomOut(WithinGroups):
    """Test on random items of each group, and train on its other items.

    All rows of one group and item stay together. ``plan.parts(df)`` returns the parts.

    Parameters
    ----------
    item : str or list of str
        The column that identifies an item.
    n : int, float or dict, default 1
        How many distinct items of each group to hold out: a count, a fraction, or named parts such
        as validation=1,test=1. A fraction is rounded up. The remaining items form the part "train".
    min_train : int, default 1
        The fewest train items that a group must keep, or else all its rows train.
    random_state : int or RandomState, optional
        The seed. Pass an int to get the same result on every call.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"user": list("aaaab"), "item": [1, 1, 2, 2, 1]})
    >>> train, test = next(ds.LeaveRandomOut("item", random_state=0).split(df, groups="user"))
    >>> len(test), df.item[test].nunique()
    (2, 1)
    """

    distinct = True

    def __init__(
        self,
        item: Hashable | Sequence[Hashable],
        n: float | Mapping[str, float] = 1,
        *,
        min_train: int = 1,
        random_state: RandomState = None,
    ) -> None:
        self.item, self.random_state = item, random_state
        self._set_sizes("item", item, n, min_train)

    def _ordered(
        self, data: DataToSplit, groups: GroupLocator, rng: np.random.RandomState
    ) -> OrderedGroups:
        columns = data.columns(self._own_columns())
        if set(columns) <= set(groups.columns):
            raise SplitError("item (--item) is the key itself. Name the column of the items.")
        kinds = list(map(key_kind, data.source.key_types(columns)))
        return ShuffledItems(groups, Order(columns, []), draw_seed(rng), kinds)

    def _audit_spec(self, data: DataToSplit, order: Order) -> dict[str, object]:
        return {"items": order.columns}

    def _empty(self, part: str, data: DataToSplit, order: Order, rows: Array) -> SplitError:
        return SplitError(
            f"The part {part!r} is empty, since no group has enough distinct items. Lower n or "
            "min_train."
        )

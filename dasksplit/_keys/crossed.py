"""Hold out the ids of two columns at once, such as users and items.

The ids of each column are hashed into a fixed number of buckets, and whole buckets are dealt to the
folds. One small table of the rows in each pair of buckets then gives the exact sizes of any deal.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import complete_rows, take_keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import Key
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._rules.locators import Found, Inputs, ValueLocator, hashable_keys, usable_rows

_BITS = 9
BUCKETS = 2**_BITS


@dataclass(frozen=True)
class Crossed(Key, kind="crossed"):
    """The key that `crossed` returns. It gives a row no value of its own."""

    needs_every_id = True

    @property
    def identifiers(self) -> dict[Hashable, Hashable]:
        return {name: name for name in self.columns}

    def read(self, block: Block) -> pa.Array:
        raise SplitError(
            f"{self!r} gives a row two groups, and this needs one. It works with GroupKFold, "
            "RepeatedGroupKFold, Holdout, train_test_split, the audit, drop_shared and "
            "drop_unseen. Here, pass one of its columns."
        )

    def __repr__(self) -> str:
        return f"crossed({listed(self.columns)})"


def crossed_key(groups: Sequence[Hashable]) -> Crossed | None:
    """Return the `crossed` key, if that is all of the groups."""
    return groups[0] if len(groups) == 1 and isinstance(groups[0], Crossed) else None


@dataclass(eq=False)
class CrossedLocator(ValueLocator):
    """Maps each row to the buckets of its two ids. The second column's buckets come last."""

    unit = "buckets"
    why_no_table = "it hashes each id, and stores none"
    takes_any_key = True

    columns: list[Hashable]  # The key alone.
    salt: int
    missing: str
    kinds: list[str | None]  # The kind of each column when it was planned, if known.

    def key_kinds(self) -> dict[Hashable, str | None]:
        return dict(zip(self.required, self.kinds, strict=True))

    def handling(self, missing: str | None, conflicts: str) -> Self:
        return replace(self, missing=missing or self.missing)

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        ids = hashable_keys(block, self.required, rows, self.kinds, "")
        kept = usable_rows(ids, self.required, self.missing)
        first, second = self.buckets(take_keys(ids, kept))
        return np.stack([first, second + BUCKETS], dtype=np.int16).T, kept

    def buckets(self, ids: list[pa.Array]) -> list[Array]:
        """Return the bucket of each id, for each column."""
        hashes = (hash_rows([column], self.salt) for column in ids)
        return [
            np.right_shift(each, np.uint64(64 - _BITS), out=each).view(np.int64) for each in hashes
        ]

    def sample(self, most: int) -> Array:
        buckets = np.arange(min(most, BUCKETS))
        return np.column_stack([buckets, buckets + BUCKETS])


@dataclass(frozen=True, eq=False)
class CountPairs(PooledAggregation[Array, tuple[Array, int]]):
    """Counts the rows in each pair of buckets, and the rows that are dropped for a null."""

    locator: CrossedLocator

    def reads(self) -> list[Hashable]:
        return self.locator.required

    def start(self) -> Array:
        return np.zeros(BUCKETS**2 + 1, np.int64)

    def step(self, part: Array, block: Block) -> Array:
        ids = hashable_keys(block, self.reads(), None, self.locator.kinds, "")
        kept = None if self.locator.missing == "group" else complete_rows(ids)
        first, second = self.locator.buckets(take_keys(ids, kept))
        first <<= _BITS
        first += second
        part += np.bincount(first, minlength=len(part))
        part[-1] += len(block) - len(first)
        return part

    def merge(self, parts: Sequence[Array]) -> Array:
        return np.asarray(sum(parts))

    def finish(self, total: Array) -> tuple[Array, int]:
        require_rows(bool(total[:-1].any()), int(total[-1]), self.reads(), self.locator.missing)
        return total[:-1].reshape(BUCKETS, BUCKETS), int(total[-1])


def crossed(first: Hashable, second: Hashable) -> Crossed:
    """Test on rows whose ids in two columns are both new, such as a new user with a new item.

    Pass the result as ``groups`` to `GroupKFold` or `Holdout`. Neither id of a test row is in
    train. Rows with one id from each side are left out, and a hold-out's sizes are shares of the
    rows that are kept.

    Parameters
    ----------
    first, second : str
        The names of the two columns.

    Returns
    -------
    Crossed
        A key to pass as ``groups``.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame([(u, i) for u in range(4) for i in "abcd"], columns=["user", "item"])
    >>> summary = ds.GroupKFold(2).plan(df, groups=ds.crossed("user", "item")).summary()
    >>> summary.loc[0].to_dict()
    {'train_rows': 4, 'test_rows': 4, 'unused_rows': 8}
    """
    if not all(isinstance(name, str | int | tuple) for name in (first, second)) or first == second:
        raise TypeError('crossed takes the names of two columns, as in crossed("user", "item").')
    return Crossed((first, second))

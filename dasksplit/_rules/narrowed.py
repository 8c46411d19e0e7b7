"""Schemes that leave out some of the rows that another scheme would use.

Whether a row is left out differs from split to split. So, unless the inner scheme has named parts,
no fold column can describe the result. The sizes are stored for each split: train, test and unused.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED, Parts, Scheme


@dataclass(eq=False)
class Narrowed(Scheme):
    """The base of these schemes. Their units have several columns."""

    inner: Scheme

    @property
    def n_splits(self) -> int:
        return self.inner.n_splits

    @property
    def repeats_rows(self) -> bool:
        return self.inner.repeats_rows

    @property
    def leaves_rows_out(self) -> bool:
        return True

    @property
    def parts(self) -> Parts | None:
        return self.inner.parts

    @property
    def folds(self) -> Sequence[int] | Sequence[str] | None:
        return self.inner.folds if self.parts else None

    def require_splits(self) -> None:
        self.inner.require_splits()

    def with_uses(self, train: list[int], test: list[int]) -> Scheme:
        return replace(self, inner=self.inner.with_uses(train, test))

    def train_test_sizes(self, sizes: Array, splits: range) -> Array:
        if self.parts:
            return self.inner.train_test_sizes(sizes, splits)
        return super().train_test_sizes(sizes, splits)


@dataclass(eq=False)
class TrainFiltered(Narrowed):
    """Leaves a row out of train if it is tied to a unit that is held out.

    The first column of the units is the row's own unit. Each further pair of columns is a range of
    `order`, which lists the units that the row is tied to.
    """

    order: Array

    def roles(self, units: Array, split: int) -> Array:
        roles = self.inner.roles(units[:, 0], split)
        is_tied = _reaches(units, self.inner.roles(self.order, split) == TEST)
        return np.where(is_tied & (roles > 0), np.int8(UNUSED), roles)

    def fold_codes(self, units: Array) -> Array:
        assert self.parts is not None
        training = self.parts.uses[0] if self.parts.uses else self.parts.train_and_test[:1]
        codes = self.inner.fold_codes(units[:, 0])
        is_tied = _reaches(units, ~np.isin(self.inner.fold_codes(self.order), training))
        return np.where(is_tied & np.isin(codes, training), NO_FOLD, codes)


def _reaches(units: Array, is_held: Array) -> Array:
    """Tell which rows have a held-out unit in one of their ranges."""
    before = np.append(0, is_held.cumsum()).astype(units.dtype)
    found = np.zeros(len(units), bool)
    for starts, stops in zip(units.T[1::2], units.T[2::2], strict=True):
        found |= before.take(starts) < before.take(stops)
    return found


@dataclass(eq=False)
class Agreed(Narrowed):
    """Uses a row only if its two units have the same role, or are in the same part."""

    def roles(self, units: Array, split: int) -> Array:
        first, second = (self.inner.roles(column, split) for column in units.T)
        return np.where(first == second, first, np.int8(UNUSED))

    def fold_codes(self, units: Array) -> Array:
        first, second = map(self.inner.fold_codes, units.T)
        return np.where(first == second, first, NO_FOLD)

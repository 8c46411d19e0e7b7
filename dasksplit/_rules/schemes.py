"""Schemes say, for each split, which units train and which test."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.parts import role_of
from dasksplit._columns.instants import EARLIEST
from dasksplit._rules.dealers import Dealer, TableDealer
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.randomness import bootstrap_counts

# A unit's role in a split. A role above 1 means that the unit trains that many times.
TEST, UNUSED, TRAIN = -1, 0, 1
NO_FOLD = -2  # The fold code of a row that is in no fold. The code -1 already means the last fold.

TimeColumns: TypeAlias = dict[str, list[Any]]


class Scheme(ABC):
    """Maps units to roles."""

    @property
    def repeats_rows(self) -> bool:
        """Whether a row can train more than once in a split."""
        return False

    @property
    def leaves_rows_out(self) -> bool:
        """Whether it leaves out rows that would leak, so that a summary counts them."""
        return False

    @property
    @abstractmethod
    def n_splits(self) -> int:
        """Return the number of splits."""

    @abstractmethod
    def roles(self, units: Array, split: int) -> Array:
        """Return each unit's role in one split."""

    @property
    def folds(self) -> Sequence[int] | Sequence[str] | None:
        """The values of the fold column, or None if one column cannot describe all the splits."""
        return None

    def fold_codes(self, units: Array) -> Array:
        """Return each unit's position in `folds`."""
        raise TypeError(f"{type(self).__name__} has no fold column.")

    def check(self, units: Array) -> None:  # noqa: B027
        """Raise an error for units that the plan did not expect and that would cause a leak."""

    def require_splits(self) -> None:  # noqa: B027
        """Raise an error if the scheme does not say which rows train and which test."""

    @property
    def horizon(self) -> int | None:
        """The time or position from which on no split uses any row, if there is one."""
        return None

    def train_test_sizes(self, sizes: Array, splits: range) -> Array:
        """Turn the plan's stored sizes into an array of shape (splits, 2, measures).

        The second axis has the train side and then the test side.
        """
        return sizes[splits.start : splits.stop, :2]

    @property
    def parts(self) -> Parts | None:
        """The named parts, if the folds have names."""
        return None

    @property
    def pile_table(self) -> Array | None:
        """The pile of each unit in each draw, if the scheme stores them."""
        return None

    @property
    def pile_shares(self) -> list[float] | None:
        """The share of the rows that each pile should get, if the piles can take new groups."""
        return None

    @property
    def group_periods(self) -> tuple[Array, Array] | None:
        """The start of each period and each group's first period, if only new groups test."""
        return None

    def with_piles(self, table: Array) -> Scheme:
        """Return the scheme with another `pile_table`."""
        raise TypeError(f"{type(self).__name__} has no piles.")

    def with_uses(self, train: list[int], test: list[int]) -> Scheme:
        """Return the scheme that trains and tests on the named parts at these positions."""
        raise TypeError(f"{type(self).__name__} has no parts.")

    def edges(self, splits: range) -> Array | None:
        """Return the units at which roles change, if the units are in an order such as time."""
        return None

    def time_columns(self, splits: range, times: TimeLocator, by_period: bool) -> TimeColumns:
        """Return the columns of a summary table that say when each split tests."""
        return {}


class _Dealt(Scheme):
    """A scheme that gives roles to the piles of a dealer."""

    dealer: Dealer

    @property
    def pile_table(self) -> Array | None:
        return self.dealer.pile_table

    def with_piles(self, table: Array) -> Scheme:
        scheme = copy.copy(self)
        scheme.dealer = TableDealer(table)
        return scheme


def _test_or_train(tested: Array) -> Array:
    """Map True to `TEST` and False to `TRAIN`."""
    return np.int8(TRAIN) - np.int8(TRAIN - TEST) * tested.view(np.int8)


@dataclass(eq=False)
class KFolds(_Dealt):
    """Each pile of each draw tests once, while the others train. Pile -1 always trains."""

    dealer: Dealer
    n_folds: int
    n_repeats: int = 1
    some_always_train: bool = False

    @property
    def n_splits(self) -> int:
        return self.n_folds * self.n_repeats

    @property
    def pile_shares(self) -> list[float]:
        return [1 / self.n_folds] * self.n_folds

    def roles(self, units: Array, split: int) -> Array:
        repeat, fold = divmod(split, self.n_folds)
        return _test_or_train(self.dealer.deal(units, repeat) == fold)

    @property
    def folds(self) -> Sequence[int] | None:
        if self.n_repeats > 1:
            return None
        return [*range(self.n_folds), -1] if self.some_always_train else range(self.n_folds)

    def fold_codes(self, units: Array) -> Array:
        return self.dealer.deal(units, 0)

    def train_test_sizes(self, sizes: Array, splits: range) -> Array:
        repeats, folds = np.divmod(np.asarray(splits, np.int64), self.n_folds)
        test = sizes[repeats, folds]
        return np.stack([sizes.sum(axis=1)[repeats] - test, test], axis=1)


@dataclass(eq=False)
class Samples(_Dealt):
    """Each draw is a split: pile 0 trains, pile 1 tests and pile 2 is not used."""

    dealer: Dealer
    n_draws: int

    @property
    def n_splits(self) -> int:
        return self.n_draws

    def roles(self, units: Array, split: int) -> Array:
        return np.array([TRAIN, TEST, UNUSED], np.int8).take(self.dealer.deal(units, split))


@dataclass(eq=False)
class Parts(_Dealt):
    """Named parts with given shares. There is one split, in which one part trains and one tests."""

    dealer: Dealer
    names: list[str]
    shares: list[float]
    # The parts that train and the parts that test, to override what the names imply. Plan files do
    # not store this.
    uses: tuple[list[int], list[int]] | None = None

    @property
    def n_splits(self) -> int:
        return 1

    @property
    def parts(self) -> Parts:
        return self

    @property
    def pile_shares(self) -> list[float]:
        return self.shares

    def with_uses(self, train: list[int], test: list[int]) -> Parts:
        return replace(self, uses=(train, test))

    def edges(self, splits: range) -> Array | None:
        bounds = self.dealer.time_bounds
        return None if bounds is None else np.concatenate(bounds)

    def starts(self, times: TimeLocator) -> list[pd.Timestamp]:
        """Return when each part starts, if the parts are spans of time."""
        starts, _ = self.dealer.time_bounds or ((), ())
        return [times.timestamp(times.first if start == EARLIEST else start) for start in starts]

    def time_columns(self, splits: range, times: TimeLocator, by_period: bool) -> TimeColumns:
        starts = zip(self.names, self.starts(times), strict=False)
        return {f"{name}_start": [start] * len(splits) for name, start in starts}

    def _part_for(self, role: str) -> int | None:
        """Return the part named `role`, or else the only part whose name implies that role."""
        if role in self.names:
            return self.names.index(role)
        found = [at for at, name in enumerate(self.names) if role_of(name) == role]
        return found[0] if len(found) == 1 else None

    @property
    def knows_train(self) -> bool:
        """Whether the names tell which part trains."""
        return len(self.names) == 2 or self._part_for("train") is not None

    def require_splits(self) -> None:
        if not self.knows_train:
            raise SplitError(
                f"None of the parts {listed(self.names)} is called 'train', so it is not known "
                "which one trains. Call one 'train', or take them by name with plan.parts(df)."
            )

    @property
    def train_and_test(self) -> list[int]:
        """The numbers of the train part and the test part.

        The names decide where they can. Otherwise the first part trains, unless its name marks it
        as a test or validation part, and the last of the other parts tests.
        """
        self.require_splits()
        train, test = self._part_for("train"), self._part_for("test")
        if train is None:
            train = int(test == 0 or (test is None and role_of(self.names[0]) == "validation"))
        return [train, max(set(range(len(self.names))) - {train}) if test is None else test]

    def part_to_select_on(self) -> int:
        """Return the part, among three or more, on which a search compares its candidates."""
        train, test = self.train_and_test
        named = [at for at, name in enumerate(self.names) if role_of(name) == "validation"]
        found = named or [at for at in range(len(self.names)) if at not in (train, test)]
        if len(found) > 1:
            raise SplitError(
                f"A search selects on one part, and it is not known which of {listed(self.names)} "
                "that is. Call just one of them 'validation'."
            )
        return found[0]

    def roles(self, units: Array, split: int) -> Array:
        return self.roles_of(self.fold_codes(units))

    def roles_of(self, codes: Array) -> Array:
        """Return the role of each fold code."""
        by_part = np.full(len(self.names) - NO_FOLD, UNUSED, np.int8)
        train, test = self.uses or self.train_and_test
        by_part[train], by_part[test] = TRAIN, TEST
        return by_part.take(codes)

    @property
    def folds(self) -> Sequence[str]:
        return self.names

    def fold_codes(self, units: Array) -> Array:
        return self.dealer.deal(units, 0)

    def train_test_sizes(self, sizes: Array, splits: range) -> Array:
        return sizes[splits.start : splits.stop, self.train_and_test]


@dataclass(eq=False)
class LeaveOut(Scheme):
    """Every combination of `n_out` units tests once, in lexicographic order."""

    n_units: int
    n_out: int

    @property
    def n_splits(self) -> int:
        return comb(self.n_units, self.n_out)

    def left_out(self, split: int) -> list[int]:
        """Return the units that test in one split, without enumerating the earlier splits."""
        if self.n_out == 1:
            return [split]
        # Counted from the end, combinations are numbered by the combinatorial number system.
        remaining, units = self.n_splits - 1 - split, []
        for size in range(self.n_out, 0, -1):
            from_end = bisect_right(range(self.n_units), remaining, key=lambda n: comb(n, size)) - 1
            remaining -= comb(from_end, size)
            units.append(self.n_units - 1 - from_end)
        return units

    def roles(self, units: Array, split: int) -> Array:
        return _test_or_train(np.isin(units, self.left_out(split)))

    @property
    def folds(self) -> Sequence[int] | None:
        return range(self.n_units) if self.n_out == 1 else None

    def fold_codes(self, units: Array) -> Array:
        return units

    def train_test_sizes(self, sizes: Array, splits: range) -> Array:
        # If every unit is one row, `sizes` stores a single entry that applies to all units.
        weights = np.broadcast_to(sizes[0], (self.n_units, sizes.shape[2]))
        total = sizes[0].sum(axis=0) * (self.n_units // sizes.shape[1])
        chosen = np.array([self.left_out(split) for split in splits], np.int64)
        test = weights[chosen.reshape(-1, self.n_out)].sum(axis=1)
        return np.stack([total - test, test], axis=1)


@dataclass(eq=False)
class Windows(Scheme):
    """Each split has a train interval and a test interval, of row positions or of times.

    An interval includes its start and excludes its end. If the units have label ends, a row trains
    only if its label ends before the test interval starts.
    """

    bounds: Array  # One row for each split: train start, train end, test start, test end.

    @property
    def n_splits(self) -> int:
        return len(self.bounds)

    @property
    def horizon(self) -> int:
        return int(self.bounds[:, 3].max())

    def edges(self, splits: range) -> Array:
        return self.bounds[splits.start : splits.stop].ravel()

    def time_columns(self, splits: range, times: TimeLocator, by_period: bool) -> TimeColumns:
        bounds, names = self.bounds[splits.start : splits.stop, 2:], ("test_start", "test_before")
        # Windows by duration are shown as including their end and not their start.
        if not by_period:
            bounds, names = bounds - 1, ("test_after", "test_until")
        return {n: list(map(times.timestamp, b)) for n, b in zip(names, bounds.T, strict=True)}

    def roles(self, units: Array, split: int) -> Array:
        train_start, train_end, test_start, test_end = self.bounds[split]
        moments = units if units.ndim == 1 else units[:, 0]
        trains = (train_start <= moments) & (moments < train_end)
        if units.ndim == 2 and units.shape[1] == 2:
            trains &= units[:, 1] < test_start
        tests = (test_start <= moments) & (moments < test_end)
        return np.asarray(trains.view(np.int8) - tests.view(np.int8))


@dataclass(eq=False)
class Resamples(Scheme):
    """The bootstrap: units drawn with replacement train, and the units never drawn test."""

    n_units: int
    n_draws: int
    seed: int

    @property
    def repeats_rows(self) -> bool:
        return True

    @property
    def n_splits(self) -> int:
        return self.n_draws

    def roles(self, units: Array, split: int) -> Array:
        if not len(units):
            return np.zeros(0, np.int8)
        first, last = int(units.min()), int(units.max())
        copies = bootstrap_counts(first, last + 1, self.n_units, self.seed, split)[units - first]
        return np.asarray(copies - (copies == 0).view(np.int8))

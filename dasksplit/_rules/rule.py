"""A rule is the part of a plan that workers need: which rows go where."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, check_missing
from dasksplit._columns.blocks import Block
from dasksplit._columns.key import conflicts_of
from dasksplit._rules.locators import HashLocator, Inputs, Locator, TableInfo, TimeLocator
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED, Scheme

TRAIN_TEST = ("train", "test")
Units: TypeAlias = dict[str, Array]  # Maps the name of a unit to an array with an entry per row.


@dataclass(frozen=True, eq=False)
class LocatedRows:
    """The units of a block's rows.

    `kept` has the positions of the rows that were not dropped, or is None if no row was dropped.
    """

    block: Block
    units: Units
    kept: Array | None

    def __len__(self) -> int:
        return len(self.block if self.kept is None else self.kept)

    def rows(self, chosen: Array) -> Array:
        """Turn positions among the kept rows into positions in the block."""
        return chosen if self.kept is None else self.kept[chosen]


@dataclass(eq=False)
class Condition:
    """A scheme, and the names of the units that it reads."""

    scheme: Scheme
    units: list[str]

    def select(self, units: Units) -> Array:
        """Return the units that the scheme reads. Several kinds of unit are stacked as columns."""
        chosen = [units[name] for name in self.units]
        return chosen[0] if len(chosen) == 1 else np.column_stack(chosen)


@dataclass(eq=False)
class Rule:
    """Locators that map rows to named units, and conditions that map those units to roles.

    A row has a role, or a fold, only if all conditions agree on it. For example,
    ``by_time & by_group`` tests the rows that are both in the test period and in a test group.
    """

    locators: list[Locator]
    conditions: list[Condition]
    # Whether rows that a key knows as conflicts are left out. Plan files do not store this.
    drops_conflicts: bool = False

    @classmethod
    def of(cls, scheme: Scheme, *locators: Locator) -> Rule:
        """Return the rule in which one scheme reads the units of these locators."""
        return cls(list(locators), [Condition(scheme, [locator.unit for locator in locators])])

    def __and__(self, other: Rule) -> Rule:
        locators = list(dict.fromkeys(self.locators + other.locators))
        if len({locator.unit for locator in locators}) < len(locators):
            raise ValueError("Rules that intersect must share the locator of each unit.")
        return Rule(locators, self.conditions + other.conditions)

    @property
    def scheme(self) -> Scheme:
        """The first scheme, which numbers the splits and names the folds."""
        return self.conditions[0].scheme

    @property
    def is_split(self) -> bool:
        """Whether the rule parts train from test, and does not just filter rows."""
        return all(locator.is_split for locator in self.locators)

    @property
    def drops_rows(self) -> bool:
        """Whether rows with a null, or rows that link folds, are left out."""
        return self.drops_conflicts or any(locator.drops_rows for locator in self.locators)

    def handling(self, missing: str | None, conflicts: str) -> Rule:
        """Return this rule with other `missing` and `conflicts` options."""
        check_missing(missing or "error")
        if conflicts not in ("error", "drop"):
            raise SplitError(f'conflicts must be "error" or "drop", not {conflicts!r}.')
        locators = [each.handling(missing, conflicts) for each in self.locators]
        return Rule(locators, self.conditions, conflicts == "drop")

    def key_kinds(self) -> dict[Hashable, str | None]:
        """Return the kind, such as "integers", that each key column had when planned, if known."""
        return {name: kind for each in self.locators for name, kind in each.key_kinds().items()}

    @property
    def by_position(self) -> PositionLocator | None:
        """The locator that goes by row position, if the rule has one."""
        return cast(PositionLocator | None, self._locator_of(PositionLocator.unit))

    @property
    def by_hash(self) -> HashLocator | None:
        """The locator that hashes keys, if the rule has one."""
        return cast(HashLocator | None, self._locator_of(HashLocator.unit))

    @property
    def by_time(self) -> TimeLocator | None:
        """The locator that reads times, if the rule has one."""
        return cast(TimeLocator | None, self._locator_of(TimeLocator.unit))

    @property
    def by_group(self) -> Locator | None:
        """The locator that has groups, if the rule has one."""
        return next((locator for locator in self.locators if locator.group_key), None)

    def _locator_of(self, unit: str) -> Locator | None:
        return next((locator for locator in self.locators if locator.unit == unit), None)

    def inputs(self, info: TableInfo, wanted: Sequence[Hashable], unseen: str) -> Inputs:
        """Decide which columns the rule must read when the caller wants the `wanted` columns."""
        if unseen not in ("error", "drop"):
            raise SplitError(f'unseen must be "error" or "drop", not {unseen!r}.')
        required = [name for locator in self.locators for name in locator.required]
        checked = {locator.unit: locator.checked(info, wanted) for locator in self.locators}
        return Inputs(list(dict.fromkeys(required)), checked, unseen)

    def walk(
        self, blocks: Iterable[Block], partition: int, inputs: Inputs
    ) -> Iterator[LocatedRows]:
        """Yield the located rows of each block of a partition.

        Exhaust the iterator, because the checks of the whole partition run only at its end.
        """
        with ExitStack() as stack:
            readers = [stack.enter_context(each.open(partition, inputs)) for each in self.locators]
            for block in blocks:
                units: Units = {}
                kept = self.without_conflicts(block)
                for locator, locate in zip(self.locators, readers, strict=True):
                    found, fewer = locate(block, kept)
                    if fewer is not None:
                        units = {name: values[fewer] for name, values in units.items()}
                        kept = fewer if kept is None else kept[fewer]
                    units[locator.unit] = found
                for condition in self.conditions:
                    condition.scheme.check(condition.select(units))
                yield LocatedRows(block, units, kept)

    def without_conflicts(self, block: Block) -> Array | None:
        """Return the rows that are no conflicts of the group key, or None if all rows are kept."""
        found = conflicts_of(self.by_group.group_key, block) if self.by_group else None
        if found is None or not found.any():
            return None
        if not self.drops_conflicts:
            raise SplitError(
                "Some rows are copies of rows in different folds, so the folds would leak. Plan "
                'again on all the data, or pass conflicts="drop" (--conflicts drop) to leave them '
                "out."
            )
        return np.flatnonzero(~found)

    def roles(self, units: Units, split: int) -> Array:
        """Return each row's role in one split."""
        if parts := self.scheme.parts:
            return parts.roles_of(self.fold_codes(units))
        return _agreed([c.scheme.roles(c.select(units), split) for c in self.conditions], UNUSED)

    def fold_codes(self, units: Units) -> Array:
        """Return each row's position in the scheme's `folds`, or `NO_FOLD`."""
        return _agreed([c.scheme.fold_codes(c.select(units)) for c in self.conditions], NO_FOLD)

    def newer(self, units: Units) -> Array:
        """Tell which rows are in no split because they are later than all planned ones."""
        times, horizon = self.by_time, self.scheme.horizon
        if times is None or horizon is None:
            return np.broadcast_to(False, len(next(iter(units.values()))))
        return np.asarray(units[times.unit][:, 0] >= max(horizon, times.last + 1))

    def count_newer(self, units: Units) -> int:
        """Count the `newer` rows."""
        return 0 if self.scheme.horizon is None else int(np.count_nonzero(self.newer(units)))

    def describe_newer(self, count: int) -> str:
        """Return the message about the rows that `count_newer` counted."""
        times = self.by_time
        assert times is not None
        return (
            f"{count:,} {'row is' if count == 1 else 'rows are'} newer than the last planned time, "
            f"{times.timestamp(times.last)}, and in no split. Plan again to "
            "use them."
        )

    def train_test_rows(self, located: LocatedRows, split: int) -> tuple[Array, Array]:
        """Return the block positions of the train rows, with repeats, and of the test rows."""
        train, test = train_test_positions(self.roles(located.units, split))
        return located.rows(train), located.rows(test)


def _agreed(answers: list[Array], otherwise: int) -> Array:
    """Return the common value where all arrays agree, and `otherwise` elsewhere."""
    return functools.reduce(lambda a, b: np.where(a == b, a, otherwise), answers)


def train_test_positions(roles: Array) -> tuple[Array, Array]:
    """Return the positions that train, repeats included, and those that test."""
    train = np.flatnonzero(roles > 0)
    if len(train) and roles.max() > 1:
        train = train.repeat(roles[train])
    return train, np.flatnonzero(roles == TEST)

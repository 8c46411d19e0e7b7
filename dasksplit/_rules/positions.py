"""Locate rows by their position, and detect data whose rows are not in the planned order.

A plan by position is valid only for the planned rows in the planned order. So the plan "watches"
some columns: it stores a fingerprint of their values and order in each partition. When the plan is
applied, the fingerprints are computed again and compared.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, code_type, starts_of
from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._columns.blocks import INDEX, Block
from dasksplit._columns.canonical import take_keys
from dasksplit._columns.hashing import fingerprint
from dasksplit._columns.key import input_columns
from dasksplit._columns.labels import Labels
from dasksplit._columns.table import KeyTable
from dasksplit._rules.locators import Found, Inputs, Locate, Locator, TableInfo, spread, usable_rows

MOST_WITNESSES = 8  # The most columns that are compared to recognise the planned table.
STEADY_THE_ORDER = (
    "If the row order changes from one compute to the next, as after a shuffle or merge, "
    "persist() the frame or write it to Parquet first."
)


@dataclass(eq=False)
class PositionLocator(Locator):
    """Maps each row to the position that it would have after a stable sort by class."""

    unit = "position"
    why_no_table = "it goes by row position"

    lengths: Array  # Rows per partition, dropped ones included.
    class_rows: Array  # Row counts, in the shape (partitions, classes).
    labels: Labels | None
    classes: KeyTable | None
    missing: str
    origin: str  # The `TableInfo.origin` of the planned table.
    watched: list[Hashable]  # The columns that have fingerprints.
    watches_all: bool  # True if the planned table's row order could change between reads.
    fingerprints: Array  # Shape (partitions, watched columns).

    @cached_property
    def _first_units(self) -> Array:
        """The first unit of each class in each partition, in the shape (partitions, classes)."""
        return np.asarray(starts_of(self.class_rows) + starts_of(self.class_rows.sum(axis=0)))

    @property
    def class_totals(self) -> Array:
        """The number of rows in each class."""
        return np.asarray(self.class_rows.sum(axis=0))

    def _units_in(self, partition: int) -> tuple[Array, Array]:
        """Return where each class's units start and stop in a partition, as new arrays."""
        first = self._first_units[partition].copy()
        return first, first + self.class_rows[partition]

    @property
    def _filled_cells(self) -> int:
        """The number of pairs of a partition and a class that have rows."""
        return int(np.count_nonzero(self.class_rows))

    @property
    def required(self) -> list[Hashable]:
        return input_columns(self.labels.columns) if self.labels else []

    @property
    def why_no_new_rows(self) -> str:
        return (
            "was split by row position ({splitter}), which has no place for new rows. Split all "
            "the data again, or by a key, as GroupKFold and HashKFold do."
        )

    @property
    def axis_label(self) -> str:
        return "rows, ordered by class" if self.labels else "rows"

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        present = [name for name in self.watched if info.has(name) or name == INDEX]
        if info.steady:
            # If the row order is repeatable, train and test cannot overlap. A few columns are then
            # enough to tell whether it is the planned order.
            witnesses = [name for name in present if name != INDEX][:MOST_WITNESSES]
            if info.origin == self.origin:
                # A file may be rewritten between two calls of `split`. Only the plan's fingerprints
                # would show that.
                return witnesses if info.rewritable else []
            if witnesses:
                self._warn_if_blind(witnesses)
                return witnesses
            raise not_planned(f"it lacks {listed(self.watched, 3)}, needed to check its row order")
        # The row order may change between reads. It is still safe to return columns that match
        # their fingerprints, since they hold exactly the planned values in the planned order.
        if self.watches_all and set(wanted) <= set(self.watched):
            return [*wanted, INDEX]
        if self.watches_all and len(present) == len(self.watched):
            return present
        raise not_planned("its row order cannot be checked against the plan")

    def _warn_if_blind(self, witnesses: list[Hashable]) -> None:
        """Warn if only the label can be checked and the rows are sorted by it.

        The fingerprints then cannot show that the rows within a class were reordered.
        """
        partitions, classes = len(self.lengths), len(self.classes or [None])
        is_few = 2 * classes <= self.lengths.sum()  # Otherwise the label tells most rows apart.
        in_runs = partitions > 1 and is_few and self._filled_cells < partitions + classes
        if in_runs and set(input_columns(witnesses)) <= set(self.required):
            warn(
                "This plan goes by row position, and can check other data only by its label. The "
                "rows are sorted by that label, so a new order within a class would go unnoticed "
                "and put rows in other folds. Make the plan from the same data that you split."
            )

    @contextmanager
    def open(self, partition: int, inputs: Inputs) -> Iterator[Locate]:
        (next_unit, end_unit), checked = self._units_in(partition), inputs.checked[self.unit]
        fingerprints, rows = [0] * len(checked), 0

        def locate(block: Block, chosen: Array | None) -> Found:
            nonlocal fingerprints, rows
            assert chosen is None, "Positions count every row, so their locator comes first."
            fingerprints = add_fingerprints(fingerprints, map(block.hashable, checked), rows)
            rows += len(block)
            found = self._locate(block, next_unit)
            if (next_unit > end_unit).any():
                raise not_planned(f"partition {partition} has rows that the plan did not count")
            return found

        yield locate
        if rows != self.lengths[partition] or (next_unit != end_unit).any():
            raise not_planned(f"partition {partition} lacks rows that the plan counted")
        for name, found in zip(checked, fingerprints, strict=True):
            if found != int(self.fingerprints[partition, self.watched.index(name)]):
                raise not_planned(f"in partition {partition}, {name!r} has other values or order")

    def _locate(self, block: Block, next_unit: Array) -> Found:
        """Give each row the next free unit of its class, and advance `next_unit` in place."""
        if self.labels is None or self.classes is None:
            next_unit += len(block)
            return np.arange(next_unit[0] - len(block), next_unit[0]), None
        labels = self.labels.read(block)
        kept = usable_rows(labels, self.labels.columns, self.missing)
        codes = self.classes.find(take_keys(labels, kept))
        if codes.min(initial=0) < 0:
            raise not_planned("it has a class that the plan has never seen")
        counts = np.bincount(codes, minlength=len(next_unit))
        by_class = np.argsort(codes.astype(code_type(len(counts))), kind="stable")
        units = np.empty(len(codes), np.int64)
        units[by_class] = np.arange(len(codes)) + (next_unit - starts_of(counts)).repeat(counts)
        next_unit += counts
        return units, kept

    def sample(self, most: int) -> Array:
        return spread(int(self.class_totals.sum()), most)


@dataclass(eq=False)
class SparsePositionLocator(PositionLocator):
    """A `PositionLocator` for so many classes that each partition has only some of them.

    Its `class_rows` has the shape (3, cells). A cell is a partition, a class and their rows, and
    the cells are in the order of the partitions.
    """

    @cached_property
    def class_totals(self) -> Array:
        return np.bincount(self.class_rows[1], self.class_rows[2]).astype(np.int64)

    @cached_property
    def _first_units(self) -> Array:
        """The first unit of each cell."""
        by_class, first = (
            np.argsort(self.class_rows[1], kind="stable"),
            np.empty(self._filled_cells, np.int64),
        )
        first[by_class] = starts_of(self.class_rows[2, by_class].astype(np.int64))
        return first

    def _units_in(self, partition: int) -> tuple[Array, Array]:
        cells = slice(*self.class_rows[0].searchsorted([partition, partition + 1]))
        first, end = np.zeros((2, len(self.class_totals)), np.int64)
        first[self.class_rows[1, cells]] = self._first_units[cells]
        end[self.class_rows[1, cells]] = self._first_units[cells] + self.class_rows[2, cells]
        return first, end

    @property
    def _filled_cells(self) -> int:
        return int(self.class_rows.shape[1])


def add_fingerprints(so_far: list[int], columns: Iterable[pa.Array], first_row: int) -> list[int]:
    """Update the running fingerprints of a partition's columns with its next block."""
    return [
        (previous + fingerprint(column, first_row)) % 2**64
        for previous, column in zip(so_far, columns, strict=True)
    ]


def not_planned(reason: str) -> SplitError:
    """Build the error for data that does not match a plan by row position."""
    return SplitError(
        f"This plan goes by row position, and the data is not what was planned: {reason}. "
        f"Make the plan from the same frame or files that you split, and do not rewrite them "
        f"meanwhile. {STEADY_THE_ORDER}"
    )

"""Defines `SplitReader`, which loads a frame once in each pass on behalf of several splits."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._columns.canonical import take_keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import has_value, input_columns
from dasksplit._engine.memory import release_if_short
from dasksplit._engine.running import Broadcast
from dasksplit._engine.tasks import Graph
from dasksplit._frames.source import FrameSource
from dasksplit._models.data.features import is_number
from dasksplit._models.data.rows import Rows
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule

_TEXT_BYTES = 200  # The assumed size of one string or other Python object.


@dataclass(frozen=True)
class Columns:
    """The columns that a model is fitted or scored on."""

    features: list[Hashable]
    label: Hashable | None
    weight: Hashable | None = None
    groups: list[Hashable] = field(default_factory=list)  # Empty unless the groups must be read.
    keeps_keys: bool = False  # True if `groups` is for an inner search, False if for intervals.
    missing: str = "error"  # How confidence intervals treat a null in `groups`.
    dropped_if_null: list[Hashable] = field(default_factory=list)

    @property
    def names(self) -> list[Hashable]:
        """All columns and fields that are read."""
        single = [name for name in (self.label, self.weight) if name is not None]
        return input_columns([*self.features, *single, *self.groups, *self.dropped_if_null])


@dataclass(frozen=True, eq=False)
class SplitReader:
    """Loads the rows of a frame, together with their role in each of `splits`.

    The roles come from `rule`, unless `role` is set. Then every row has that role.
    """

    source: FrameSource
    columns: Columns
    splits: range
    rule: Broadcast = field(default_factory=lambda: Broadcast(Rule([], [])))
    role: int | None = None

    @cached_property
    def _shared_columns(self) -> Broadcast:
        return Broadcast(self.columns)  # A key in `groups` may contain a large table.

    @cached_property
    def row_bytes(self) -> int:
        """The approximate memory that one loaded row takes, in bytes."""
        types = self.source.meta_of(self.columns.features).dtypes
        compact = [t.kind in "biufmM" or t.name == "category" for t in types]
        sizes = [
            getattr(t, "itemsize", 4) if c else _TEXT_BYTES
            for t, c in zip(types, compact, strict=True)
        ]
        return int(sum(sizes)) + 8 + len(self.splits)

    def tasks(self) -> tuple[Graph, list[Any]]:
        """Return a graph that loads each partition as `Rows`, and the keys of those tasks."""
        # Train and test rows are read in different passes, so the files must not have changed.
        self.source.file_versions.check()
        wanted = self.columns.names
        inputs = self.source.inputs(self.rule.value, wanted, "error")
        step = partial(_load, inputs, self.splits, self.role)
        return self.source.tasks(
            "load", step, [*wanted, *inputs.columns], self.rule, self._shared_columns
        )

    def without_features(self) -> SplitReader:
        """Return a reader for counting, which skips the features, the weights and the groups."""
        return replace(self, columns=replace(self.columns, features=[], weight=None, groups=[]))


def _load(
    inputs: Inputs,
    splits: range,
    role: int | None,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
    columns: Columns,
) -> Rows:
    """Load one partition, keeping only the rows that at least one split uses."""
    release_if_short()
    (located,) = rule.walk(blocks, partition, inputs)
    block = located.block
    assert isinstance(block, PandasBlock)
    roles = roles_of(located, rule, splits, role)

    # Drop unused rows before checking the label. A row in a time gap or in the future may have no
    # label.
    is_used = _any_role(roles)
    for name in columns.dropped_if_null:
        is_used &= has_value(name, block)[located.rows(np.arange(len(located)))]
    used = np.flatnonzero(is_used)
    chosen = None if len(used) == len(block) else located.rows(used)
    X = block.select(columns.features)
    groups = _groups(block, columns, located.rows(used)) if columns.groups and len(used) else None
    if chosen is not None:
        X, roles = X.take(chosen), roles[used]
    y, weights = _label(block, columns.label, chosen), _weights(block, columns.weight, chosen)
    return Rows(X.columns, Rows.values_of(X), y, weights, roles, splits.start, groups)


def roles_of(located: LocatedRows, rule: Rule, splits: range, role: int | None) -> Array:
    """Return the roles with shape (rows, splits): `role` if it is set, or else from the rule."""
    roles = np.full((len(located), len(splits)), role or 0, np.int8)
    if role is None:
        for at, split in enumerate(splits):
            roles[:, at] = rule.roles(located.units, split)
    return roles


def _any_role(roles: Array) -> Array:
    """Return a mask of the rows that at least one split uses."""
    found = np.zeros(len(roles), bool)
    for column in roles.T:
        found |= column != 0
        if found.all():
            break
    return found


def _label(block: PandasBlock, name: Hashable | None, chosen: Array | None) -> Array:
    if name is None:
        return np.zeros(len(block if chosen is None else chosen), np.int8)
    y = block.keys([name])[0]
    y = y if chosen is None else y.take(chosen)
    if y.null_count:
        raise SplitError(
            f'The label {name!r} has nulls. Leave those rows out with missing="drop", or dropna.'
        )
    return np.asarray(y.to_numpy(zero_copy_only=False))


def _weights(block: PandasBlock, name: Hashable | None, chosen: Array | None) -> Array | None:
    if name is None:
        return None
    column = block.select([name])[name]
    column = column if chosen is None else column.take(chosen)
    if not is_number(column.dtype):
        raise SplitError(f"The sample_weight {name!r} holds {column.dtype}, not numbers.")
    weights: Array = column.to_numpy(np.float64, na_value=np.nan)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise SplitError(
            f"The sample_weight {name!r} has nulls, or negative or infinite values. Give every "
            "row a weight of 0 or more."
        )
    return weights


def _groups(block: Block, columns: Columns, rows: Array) -> Array:
    """Return a hash of each row's group.

    For an inner search with a single key column, return the values instead. Its splitter then gives
    the same folds as it would in scikit-learn.
    """
    keys = take_keys(block.keys(columns.groups), rows)
    if columns.keeps_keys and len(keys) == 1:
        return np.asarray(keys[0].to_pylist() if keys[0].null_count else keys[0], object)
    if not columns.keeps_keys and columns.missing == "error" and any(k.null_count for k in keys):
        raise SplitError(
            f"Some rows have a null in the groups {listed(columns.groups)}. Leave them out with "
            'missing="drop", or make them one group with missing="group".'
        )
    return hash_rows(keys)

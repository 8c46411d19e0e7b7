"""A feed reads a frame's features and label, once per pass for several splits."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.running import Broadcast
from dasksplit._engine.tasks import Graph
from dasksplit._frames.source import FrameSource
from dasksplit._keys.blocks import Block, PandasBlock
from dasksplit._keys.canonical import take_keys
from dasksplit._keys.hashing import hash_rows
from dasksplit._keys.linked import Linked
from dasksplit._models.arrays import is_number
from dasksplit._models.rows import Rows
from dasksplit._rules.locators import GroupLocator, Inputs
from dasksplit._rules.rule import LocatedRows, Rule

_TEXT_BYTES = 200  # A guess of the size of a text or an object.


@dataclass(frozen=True)
class Columns:
    """The columns that a model is fitted or scored on."""

    features: list[Hashable]
    label: Hashable | None
    weight: Hashable | None = None
    groups: list[Hashable] | Linked = field(default_factory=list)  # Read only if needed.
    keeps_keys: bool = False  # Whether `groups` is for an inner search, and not for intervals.

    @property
    def names(self) -> list[Hashable]:
        """All of them."""
        single = [name for name in (self.label, self.weight) if name is not None]
        groups = self.groups.columns if isinstance(self.groups, Linked) else self.groups
        return list(dict.fromkeys([*self.features, *single, *groups]))


@dataclass(frozen=True, eq=False)
class Feed:
    """A frame, and the role of its rows in some splits: by a rule, or the same for all rows."""

    source: FrameSource
    columns: Columns
    splits: range
    rule: Broadcast = field(default_factory=lambda: Broadcast(Rule([], [])))
    role: int | None = None

    @property
    def row_bytes(self) -> int:
        """About how much memory a row takes."""
        types = self.source.joined_meta[self.columns.features].dtypes
        compact = [t.kind in "biufmM" or t.name == "category" for t in types]
        sizes = [
            getattr(t, "itemsize", 4) if c else _TEXT_BYTES
            for t, c in zip(types, compact, strict=True)
        ]
        return int(sum(sizes)) + 8 + len(self.splits)

    def tasks(self) -> tuple[Graph, list[Any]]:
        """Return a graph that makes `Rows` of each partition, and its keys."""
        self.source.file_versions.check()  # Train and test rows are read in different passes.
        wanted = self.columns.names
        inputs = self.source.inputs(self.rule.value, wanted, "error")
        step = partial(_load, self.columns, inputs, self.splits, self.role)
        return self.source.tasks("load", step, [*wanted, *inputs.columns], self.rule)

    def without_features(self) -> Feed:
        """Return a feed that reads less, for counting."""
        return replace(self, columns=Columns([], self.columns.label))


def _load(
    columns: Columns,
    inputs: Inputs,
    splits: range,
    role: int | None,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> Rows:
    (located,) = rule.walk(blocks, partition, inputs)
    block = located.block
    assert isinstance(block, PandasBlock)
    roles = roles_of(located, rule, splits, role)

    # A row that no split uses may lack its label, as one in a gap or the future may.
    used = np.flatnonzero(_any_role(roles))
    chosen = None if len(used) == len(block) else located.rows(used)
    X = block.frame[columns.features]
    groups = (_keys if columns.keeps_keys else _groups)(located, columns.groups, used)
    if chosen is not None:
        X, roles = X.take(chosen), roles[used]
    y, weights = _label(block, columns.label, chosen), _weights(block, columns.weight, chosen)
    return Rows(X.columns, Rows.values_of(X), y, weights, roles, splits.start, groups)


def roles_of(located: LocatedRows, rule: Rule, splits: range, role: int | None) -> Array:
    """Return rows by splits: each row's role by the rule, unless all have the given one."""
    roles = np.full((len(located), len(splits)), role or 0, np.int8)
    if role is None:
        for at, split in enumerate(splits):
            roles[:, at] = rule.roles(located.units, split)
    return roles


def _any_role(roles: Array) -> Array:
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
        raise SplitError(f"The label {name!r} has nulls. Drop those rows first, with dropna.")
    return np.asarray(y.to_numpy(zero_copy_only=False))


def _weights(block: PandasBlock, name: Hashable | None, chosen: Array | None) -> Array | None:
    if name is None:
        return None
    column = block.frame[name] if chosen is None else block.frame[name].take(chosen)
    if not is_number(column.dtype):
        raise SplitError(f"The sample_weight {name!r} holds {column.dtype}, not numbers.")
    weights: Array = column.to_numpy(np.float64, na_value=np.nan)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise SplitError(
            f"The sample_weight {name!r} has nulls, or negative or infinite values. Give every "
            "row a weight of 0 or more."
        )
    return weights


def _groups(located: LocatedRows, names: list[Hashable] | Linked, used: Array) -> Array | None:
    if not names or not len(used):
        return None
    if isinstance(names, Linked):
        return hash_rows([pa.array(located.units[GroupLocator.unit][used])])
    keys = located.block.keys(names)
    if any(key.null_count for key in keys):
        raise SplitError(
            f"Some rows have a null in the groups {listed(names)}. Drop them with dropna, or "
            "make them one group with fillna."
        )
    return hash_rows(keys)[located.rows(used)]


def _keys(located: LocatedRows, names: list[Hashable] | Linked, used: Array) -> Array:
    """Return a key as it is, so that an inner splitter gives scikit-learn's folds, or else hashes.

    Linked columns give a column of hashes each, with zero for no value.
    """
    rows = located.rows(used)
    if isinstance(names, Linked):
        columns = take_keys(names.read(located.block), rows)
        return np.column_stack([hash_rows([c]) * np.asarray(c.is_valid()) for c in columns])
    keys = take_keys(located.block.keys(names), rows)
    if len(keys) > 1:
        return hash_rows(keys)
    return np.asarray(keys[0].to_pylist() if keys[0].null_count else keys[0], object)

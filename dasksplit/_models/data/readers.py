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
from dasksplit._engine.running import Broadcast, run_merged, unique_name
from dasksplit._engine.tasks import Graph, TaskRef, add_task
from dasksplit._frames.source import FrameSource
from dasksplit._models.data.features import is_number
from dasksplit._models.data.lists import list_lengths
from dasksplit._models.data.narrowing import Narrowing
from dasksplit._models.data.queries import with_whole_queries
from dasksplit._models.data.rows import Rows
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._rules.schemes import UNUSED

_TEXT_BYTES = 200  # The assumed size of one string or other Python object.
_QUERY_BUCKET_BYTES = 2**26


@dataclass(frozen=True)
class Columns:
    """The columns that a model is fitted or scored on."""

    features: list[Hashable]
    labels: list[Hashable]  # Empty if there is no `y`.
    weight: Hashable | None = None
    groups: list[Hashable] = field(default_factory=list)  # Empty unless the groups must be read.
    keeps_keys: bool = False  # True if `groups` is for an inner search, False if for intervals.
    missing: str = "error"  # How intervals and queries treat a null key.
    dropped_if_null: list[Hashable] = field(default_factory=list)
    queries: list[Hashable] = field(default_factory=list)  # Set by `SplitReader.by_query`.
    narrowings: tuple[Narrowing, ...] = ()
    # The groups that validation, rankers and a nested search go by. They are not read by default.
    fit_groups: list[Hashable] = field(default_factory=list)

    @property
    def outputs(self) -> list[Hashable]:
        """The columns of the label if it has several, and otherwise an empty list."""
        return self.labels if len(self.labels) > 1 else []

    @property
    def names(self) -> list[Hashable]:
        """All columns and fields that are read."""
        weight = [] if self.weight is None else [self.weight]
        keys = [*self.groups, *self.dropped_if_null, *self.queries]
        keys += [name for each in self.narrowings for name in each.columns]
        return input_columns([*self.features, *self.labels, *weight, *keys])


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
    query_buckets: int = 0  # If it is set, these take the place of the partitions.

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
        in_lists = 8 * sum(list_lengths(self.source, self.columns.features).values())
        return int(sum(sizes)) + in_lists + 8 + len(self.splits)

    def tasks(self) -> tuple[Graph, list[Any]]:
        """Return a graph that loads each partition as `Rows`, and the keys of those tasks."""
        # Train and test rows are read in different passes, so the files must not have changed.
        self.source.file_versions.check()
        wanted = self.columns.names
        inputs = self.source.inputs(self.rule.value, wanted, "error")
        step = partial(_load, inputs, self.splits, self.role)
        graph, keys = self.source.tasks(
            "load", step, [*wanted, *inputs.columns], self.rule, self._shared_columns
        )
        if self.query_buckets:
            keys = with_whole_queries(graph, keys, self.query_buckets)
        return graph, keys

    def narrowed(self, narrowing: Narrowing) -> SplitReader:
        """Return a reader that makes one more change to the roles."""
        narrowings = (*self.columns.narrowings, narrowing)
        return replace(self, columns=replace(self.columns, narrowings=narrowings))

    def by_query(self, key: list[Hashable]) -> SplitReader:
        """Return a reader whose partitions have whole queries. This counts the rows."""
        dropped = [*self.columns.dropped_if_null, *(key if self.columns.missing == "drop" else [])]
        columns = replace(self.columns, queries=key, dropped_if_null=dropped)
        plain = replace(self, columns=columns, query_buckets=0)
        graph, keys = plain.without_features().tasks()
        name = unique_name("count")
        rows = run_merged(graph, [add_task(graph, name, len, TaskRef(k)).key for k in keys], sum)
        return replace(plain, query_buckets=rows * self.row_bytes // _QUERY_BUCKET_BYTES + 1)

    def without_features(self, keeps_weights: bool = False) -> SplitReader:
        """Return a reader for counting, which skips the features, the weights and the groups."""
        weight = self.columns.weight if keeps_weights else None
        return replace(self, columns=replace(self.columns, features=[], weight=weight, groups=[]))


class SharedReads:
    """A graph in which each reader's partitions are loaded once, however many tasks use them."""

    def __init__(self) -> None:
        self.graph: Graph = {}
        self._keys: dict[SplitReader, list[Any]] = {}

    def keys(self, reader: SplitReader) -> list[Any]:
        """Return the keys of the tasks that load a reader's partitions."""
        if reader not in self._keys:
            reads, self._keys[reader] = reader.tasks()
            self.graph.update(reads)
        return self._keys[reader]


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

    if columns.dropped_if_null or columns.narrowings:
        placed = located.rows(np.arange(len(located)))
        for name in columns.dropped_if_null:
            roles[~has_value(name, block)[placed]] = UNUSED
        for each in columns.narrowings if len(placed) else ():
            each.apply(roles, splits, take_keys(block.keys(each.columns), placed), partition)

    # Drop unused rows before checking the label. A row in a time gap or in the future may have no
    # label.
    used = np.flatnonzero(_any_role(roles))
    chosen = None if len(used) == len(block) else located.rows(used)
    X = block.select(columns.features)
    groups = _groups(block, columns, located.rows(used)) if columns.groups and len(used) else None
    if chosen is not None:
        X, roles = X.take(chosen), roles[used]
    y, weights = _labels(block, columns.labels, chosen), _weights(block, columns.weight, chosen)
    queries = None
    if columns.queries:
        queries = _hashes(block, columns.queries, located.rows(used), columns.missing)
    return Rows(X.columns, Rows.values_of(X), y, weights, roles, splits.start, groups, queries)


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


def _labels(block: PandasBlock, names: list[Hashable], chosen: Array | None) -> Array:
    if not names:
        return np.zeros(len(block if chosen is None else chosen), np.int8)
    columns = [_label(block, name, chosen) for name in names]
    if len(names) == 1:
        return columns[0]
    for name, column in zip(names, columns, strict=True):
        if len(column) and not is_number(column.dtype):
            raise SplitError(f"y has several columns, so each must hold numbers. Recode {name!r}.")
    return np.column_stack(columns)


def _label(block: PandasBlock, name: Hashable, chosen: Array | None) -> Array:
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
    if columns.keeps_keys and len(columns.groups) == 1:
        (values,) = take_keys(block.keys(columns.groups), rows)
        return np.asarray(values.to_pylist() if values.null_count else values, object)
    return _hashes(block, columns.groups, rows, "group" if columns.keeps_keys else columns.missing)


def _hashes(block: Block, key: list[Hashable], rows: Array, missing: str) -> Array:
    values = take_keys(block.keys(key), rows)
    if missing == "error" and any(column.null_count for column in values):
        raise SplitError(
            f"Some rows have a null in the groups {listed(key)}. Leave them out with "
            'missing="drop", or make them one group with missing="group".'
        )
    return hash_rows(values)

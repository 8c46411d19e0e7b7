"""Collect the keys of a test table into a rule that tells which train rows share one."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._audit.checks.groups import loosely
from dasksplit._audit.checks.texts import text_key
from dasksplit._audit.report import AuditReport
from dasksplit._audit.request import AuditRequest
from dasksplit._audit.rows.comparing import compare_rows
from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys
from dasksplit._columns.key import Key, id_spaces, input_columns, keys_among, learned
from dasksplit._columns.key_kinds import key_kind
from dasksplit._columns.table import KeyTable
from dasksplit._columns.whole_numbers import parsed_integers
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._digests.rows import Digester
from dasksplit._engine.source import AllSides, Source
from dasksplit._keys.cells.key import NearCells, cells_key
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import Found, Inputs, ValueLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Parts
from dasksplit._sources.arguments import require_fields
from dasksplit._text.normalizing import as_keys
from dasksplit._text.passages import CollectPassages, Passages, short_text_warnings

KEPT = "kept"
Matcher = Callable[[Block], Array]  # Tells which rows of a block are shared.


def dropping_rule(
    train: Source, test: Source, request: AuditRequest, *, keeps_shared: bool
) -> Rule:
    """Return the rule whose first part has the rows of `train` that `test` does not share.

    With `keeps_shared`, that part has the other rows, and the two tables are the other way round.
    """
    groups = list(map(train.resolve, request["groups"]))
    if groups and request["ignore"]:
        raise SplitError("ignore (--ignore) is for whole rows. With a key, leave it out.")
    for source in (train, test):
        source.require(groups)
        source.check_cluster()
    require_fields([train, test], groups)
    needs_all = keeps_shared and any(k.needs_every_id or k.shares_ids for k in keys_among(groups))
    both = AllSides([train, test])
    matchers: list[Any]
    if (key := text_key(groups)) and key.overlap:
        passages = Passages(key.columns[0], key.overlap)
        matchers = [replace(passages, known=test.count(CollectPassages(passages)))]
        for message in short_text_warnings(test, passages):
            warn(message)
    elif (cells := cells_key(groups)) and cells.buffer_km and not keeps_shared:
        listed = _Listed.of(test, [groups], True, both)
        matchers = [NearCells(cells, listed.table.keys[0]) if listed.table else listed]
    else:
        groups = groups or [_whole_rows(train, test, request)]
        spaces = [[learned(key, both) for key in space] for space in id_spaces(groups)]
        matchers = [_Listed.of(test, space, request.exact_keys, both) for space in spaces]
        if needs_all:  # Each column is looked up by itself, also if all share one table.
            matchers = [replace(each, keys=[key]) for each in matchers for key in each.keys]
    piles = np.array([[1, 0] if keeps_shared else [0, 1]], np.int8)
    scheme = Parts(TableDealer(piles), [KEPT, "dropped"], [])
    return Rule.of(scheme, _SharedLocator(input_columns(groups), matchers, needs_all))


def _whole_rows(train: Source, test: Source, request: AuditRequest) -> Key:
    """Return the key that is equal for the rows that the audit calls identical."""
    for source in (train, test):
        source.settle_columns()
    report = AuditReport()
    compared = compare_rows({"train": train, "test": test}, request, [], [], report)
    for message in report.warnings:
        warn(message)
    return _RowDigest(tuple(compared.columns), compared.digester)


@dataclass(frozen=True)
class _RowDigest(Key):
    digester: Digester = field(compare=False)

    def read(self, block: Block) -> pa.Array:
        digests = self.digester.fresh().rows(block, self.columns).T
        return as_keys(digests ^ np.uint64(1))  # A row of nulls is a row too, and not a null key.


@dataclass(frozen=True, eq=False)
class _Listed:
    """Matches the rows for which one of some keys is in a table."""

    keys: list[list[Hashable]]
    table: KeyTable | None
    is_exact: bool
    integers: list[bool]  # Which columns of the key hold integers in one of the two tables.

    @classmethod
    def of(
        cls, source: Source, keys: list[list[Hashable]], is_exact: bool, both: AllSides
    ) -> _Listed:
        types = zip(*(table.key_types(keys[0]) for table in both.tables), strict=True)
        listed = cls(keys, None, is_exact, ["integers" in map(key_kind, each) for each in types])
        counters = [CountGroups(key, "drop") for key in keys]
        total = counters[0].merge([source.totals(counter)[0] for counter in counters])
        if not total.by_class:
            return listed
        distinct = KeyCounts.of(listed._comparable(total.by_class[None].keys)).in_order()
        return replace(listed, table=KeyTable(distinct.keys))

    def _comparable(self, values: Keys) -> Keys:
        pairs = zip(values, self.integers, strict=True)
        values = [parsed_integers(column) if is_wanted else column for column, is_wanted in pairs]
        return values if self.is_exact else loosely(values)

    def __call__(self, block: Block) -> Array:
        found = np.zeros(len(block), bool)
        if self.table is not None and len(block):
            for values in map(block.keys, self.keys):
                found |= self.table.find(self._comparable(values)) >= 0
        return found


@dataclass(eq=False)
class _SharedLocator(ValueLocator):
    """Maps a row to 1 if any matcher, or with `needs_all` every one, finds it, and else to 0."""

    unit, missing, is_split = "shared", "group", False

    columns: list[Hashable]
    matchers: list[Matcher]
    needs_all: bool

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        combine = np.all if self.needs_all else np.any
        shared = combine([matches(block) for matches in self.matchers], axis=0).astype(np.int8)
        return shared if rows is None else shared[rows], None

    def sample(self, most: int) -> Array:
        return np.arange(min(most, 2))

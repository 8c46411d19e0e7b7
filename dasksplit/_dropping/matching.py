"""Collect the keys of a test table into a rule that tells which train rows share one."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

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
from dasksplit._columns.key import Key, identifiers_of, input_columns, learned
from dasksplit._columns.table import KeyTable
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._digests.rows import Digester
from dasksplit._engine.source import AllSides, Source
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import Found, Inputs, ValueLocator
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import Parts
from dasksplit._sources.arguments import require_fields
from dasksplit._text.normalizing import as_keys
from dasksplit._text.passages import CollectPassages, Passages, short_text_warnings

KEPT = "kept"
Matcher = Callable[[Block], Array]  # Tells which rows of a block are shared.


def dropping_rule(train: Source, test: Source, request: AuditRequest) -> Rule:
    """Return the rule whose first part has the train rows that test does not share."""
    groups = list(map(train.resolve, request["groups"]))
    if groups and request["ignore"]:
        raise SplitError("ignore (--ignore) is for whole rows. With a key, leave it out.")
    for source in (train, test):
        source.require(groups)
        source.check_cluster()
    require_fields([train, test], groups)
    matchers: list[Matcher]
    if (key := text_key(groups)) and key.overlap:
        passages = Passages(key.columns[0], key.overlap)
        matchers = [replace(passages, known=test.count(CollectPassages(passages)))]
        for message in short_text_warnings(test, passages):
            warn(message)
    else:
        groups = groups or [_whole_rows(train, test, request)]
        keys = [[each] for each in identifiers_of(groups).values()] or [groups]
        both = AllSides([train, test])
        matchers = [_Listed.of(test, learned(each, both), request.exact_keys) for each in keys]
    scheme = Parts(TableDealer(np.array([[0, 1]], np.int8)), [KEPT, "dropped"], [])
    return Rule.of(scheme, _SharedLocator(input_columns(groups), matchers))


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
    """Matches the rows whose key is in a table."""

    key: list[Hashable]
    table: KeyTable | None
    is_exact: bool

    @classmethod
    def of(cls, source: Source, key: list[Hashable], is_exact: bool) -> _Listed:
        (total,) = source.totals(CountGroups(key, "drop"))
        if not total.by_class:
            return cls(key, None, is_exact)
        values = total.by_class[None].keys
        distinct = KeyCounts.of(values if is_exact else loosely(values)).in_order()
        return cls(key, KeyTable(distinct.keys), is_exact)

    def __call__(self, block: Block) -> Array:
        if self.table is None or not len(block):
            return np.zeros(len(block), bool)
        values = block.keys(self.key)
        return self.table.find(values if self.is_exact else loosely(values)) >= 0


@dataclass(eq=False)
class _SharedLocator(ValueLocator):
    """Maps a row to 1 if any matcher finds it shared, and otherwise to 0."""

    unit, missing, is_split = "shared", "group", False

    columns: list[Hashable]
    matchers: list[Matcher]

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        shared = np.any([matches(block) for matches in self.matchers], axis=0).astype(np.int8)
        return shared if rows is None else shared[rows], None

    def sample(self, most: int) -> Array:
        return np.arange(min(most, 2))

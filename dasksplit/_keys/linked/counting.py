"""Count the distinct links on the workers, and find the linked groups from them on the client."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, concat_keys
from dasksplit._columns.key import Key
from dasksplit._columns.table import KeyTable
from dasksplit._counting.key_counts import KeyCounts, grown_table
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._keys.linked.links import Links, linking_values
from dasksplit._solvers.components import crosses_sides, linked_groups, nearest_known

_LARGE_SHARE = 0.1


@dataclass(eq=False)
class LinkSummary:
    """The linked groups and their sizes.

    `rows` counts the rows of each group, and `valueless_rows` the rows that have no linking value.
    `degrees` has an array for each column, with the number of links that each value is in.
    """

    links: Links
    rows: Array
    valueless_rows: int
    degrees: list[Array]
    is_of_all_rows: bool = True  # False if only appended rows were counted.

    def lopsided_warning(self) -> str | None:
        """Return a warning if one group has over a tenth of the rows, and name the likely cause."""
        total = int(self.rows.sum()) + self.valueless_rows
        if self.rows.max(initial=0) <= _LARGE_SHARE * total:
            return None
        largest, links, hubs = self.rows.argmax(), self.links, []
        for name, table, groups, degrees in zip(
            links.linked.columns, links.tables, links.groups, self.degrees, strict=True
        ):
            members = np.flatnonzero(groups == largest)
            for at in members[np.argsort(-degrees[members], kind="stable")[:3]]:
                hubs.append((int(degrees[at]), f"{name}={table.keys[0][at].as_py()!r}"))
            if links.linked.shares_ids:  # All columns have the same table.
                break
        hubs.sort(key=lambda hub: -hub[0])
        named = ", ".join(f"{value} ({n:,} link{'s' * (n != 1)})" for n, value in hubs[:3])
        return (
            f"One linked group has {self.rows[largest] / total:.0%} of the rows, so the folds may "
            f"be uneven. The values that link the most are {named}. If one is a placeholder, "
            "name it in linked(..., ignore=[...]) (--linked-ignore)."
        )


@dataclass(frozen=True)
class CountLinks(PooledAggregation[KeyCounts | None, LinkSummary]):
    """Counts the rows of each link, which is a combination of values in the linked columns."""

    linked: Key
    max_links: int = field(default_factory=lambda: setting("max-groups"))

    def reads(self) -> list[Hashable]:
        return list(self.linked.columns)

    def start(self) -> KeyCounts | None:
        return None

    def step(self, part: KeyCounts | None, block: Block) -> KeyCounts | None:
        return (
            self.merge([part, KeyCounts.of(linking_values(self.linked, block))])
            if len(block)
            else part
        )

    def merge(self, parts: Sequence[KeyCounts | None]) -> KeyCounts | None:
        counted = [part for part in parts if part is not None]
        merged = KeyCounts.merge(counted) if counted else None
        if merged is not None and len(merged) > self.max_links:
            raise SplitError(
                f"{self.linked} has more than {self.max_links:,} distinct links, and they must "
                "fit in the client's memory. Link fewer columns, or raise dasksplit.max-groups."
            )
        return merged

    def finish(
        self, total: KeyCounts | None, known: Links | None = None, apart: Array | None = None
    ) -> LinkSummary:
        """Find the linked groups. Values that `known` has in one group stay in one group.

        `apart` gives each known group a number. A link is ignored if it would join groups with
        different numbers, directly or through new values.
        """
        if total is None:
            raise SplitError("The data is empty: there are no rows to split.")
        tables, first, n_nodes = self._tables(total.keys, known)
        links = np.stack(list(map(_nodes, tables, total.keys, first)))
        pairs = [(links.max(axis=0), column) for column in links]
        if known:
            anchors, known_nodes = _known_pairs(known, tables, first)
            if apart is not None:
                sides = np.full(n_nodes, -1, np.int64)
                sides[known_nodes] = apart[np.concatenate(known.groups)]
                pairs = _without_conflicts(links, total.counts, sides)
            pairs.append((anchors, known_nodes))
        groups = linked_groups(n_nodes, pairs)
        anchors = links.max(axis=0)
        valued = anchors >= 0
        rows = np.bincount(
            groups[anchors[valued]], total.counts[valued], groups.max(initial=-1) + 1
        )
        degrees = np.bincount(links[links >= 0], minlength=n_nodes)
        columns = [slice(at, at + len(table)) for at, table in zip(first, tables, strict=True)]
        return LinkSummary(
            Links(self.linked, tables, [groups[nodes] for nodes in columns]),
            rows.astype(np.int64),
            int(total.counts[~valued].sum()),
            [degrees[nodes] for nodes in columns],
        )

    def _tables(self, columns: Keys, known: Links | None) -> tuple[list[KeyTable], list[int], int]:
        """Return each column's table of values and its first node, and the number of nodes."""
        olds = known.tables if known else [None] * len(columns)
        values = [column.drop_null() for column in columns]
        if self.linked.shares_ids:
            table = _distinct(concat_keys([[each] for each in values])[0], olds[0])
            return [table] * len(columns), [0] * len(columns), len(table)
        tables = list(map(_distinct, values, olds))
        *first, n_nodes = accumulate(map(len, tables), initial=0)
        return tables, first, n_nodes


def _distinct(column: pa.Array, known: KeyTable | None) -> KeyTable:
    """Return a table of the column's distinct values, together with any `known` ones."""
    keys = KeyCounts.of([column]).in_order().keys if len(column) else [column]
    found = KeyTable(keys).without_twins()
    if known is None or not len(known):
        return found
    return grown_table(known, found) if len(found) else known


def _without_conflicts(links: Array, rows: Array, sides: Array) -> list[tuple[Array, Array]]:
    """Return pairs of nodes to connect, such that no two sides are joined.

    Each new value takes the side of the nearest known value. Links that then span two sides are
    left out.
    """
    nearest = nearest_known(links, rows, sides)
    found = np.append(np.where(nearest < 0, -1, sides[nearest]), -1)[links]
    kept = links[:, ~crosses_sides(found)]
    return [*((kept.max(axis=0), column) for column in kept), (np.arange(len(sides)), nearest)]


def _nodes(table: KeyTable, column: pa.Array, first: int) -> Array:
    """Return the graph node of each value, numbered from `first`. A null gets -1."""
    nodes = np.full(len(column), -1, np.int64)
    if column.null_count < len(column):
        nodes[np.asarray(column.is_valid())] = table.find([column.drop_null()]) + first
    return nodes


def _known_pairs(known: Links, tables: list[KeyTable], first: list[int]) -> tuple[Array, Array]:
    """Return pairs of nodes that connect each known value to one representative of its group."""
    columns = zip(tables, known.tables, first, strict=False)
    nodes = np.concatenate([_nodes(table, old.keys[0], start) for table, old, start in columns])
    groups = np.concatenate(known.groups)
    anchors = np.empty(known.n_groups, np.int64)
    anchors[groups] = nodes
    return anchors[groups], nodes

"""Read every side once: digest its rows, and compute what the other checks need."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import getitem
from typing import Any

from dasksplit._audit.rows.buckets import Matches, Piece, cut, find_matches
from dasksplit._columns.blocks import Block
from dasksplit._counting.aggregation import Aggregations, merge_all
from dasksplit._digests.column_types import Types
from dasksplit._digests.rows import Digester
from dasksplit._engine.buckets import Buckets, buckets_for
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import Broadcast, run_merged, unique_name
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Graph, TaskRef, add_task


@dataclass(frozen=True)
class SideFindings:
    """One side's row count, the types of its values, and each aggregation's partial result."""

    rows: int
    types: Types
    parts: list[Any]


@dataclass(frozen=True)
class Findings:
    """The results of a scan: the findings of each side by its number, and the shared rows."""

    sides: dict[int, SideFindings] = field(default_factory=dict)
    matches: Matches = field(default_factory=Matches)


def scan_sides(
    sides: Mapping[str, Source],
    columns: list[Hashable],
    digester: Digester,
    aggregations: Aggregations = (),
) -> Findings:
    """Compare the rows of the sides in some columns, and run aggregations on each side."""
    read = list(dict.fromkeys([*columns, *(n for each in aggregations for n in each.reads())]))
    buckets = buckets_for(list(sides.values()), 4)
    with named_pass("comparing rows"):
        graph: Graph = {}
        shared, scanned = Broadcast(aggregations), []
        for side, source in enumerate(sides.values()):
            step = _SideScanner(side, columns, digester, buckets)
            tasks, keys = source.pooled_tasks("digest", step, read, shared)
            graph |= tasks
            scanned += keys
        name = unique_name("unpack")
        found, pieces = (
            [add_task(graph, name, getitem, TaskRef(key), at).key for key in scanned]
            for at in (0, 1)
        )
        found += by_bucket(graph, pieces, buckets.count, _inspect)
        findings: Findings = run_merged(graph, found, _merge, shared.add_to(graph))
    return findings


@dataclass(frozen=True)
class _SideScanner:
    """The task that digests one run of partitions, and runs the aggregations on it."""

    side: int
    columns: list[Hashable]
    digester: Digester
    buckets: Buckets

    def __call__(
        self, blocks: Iterable[Block], task: int, aggregations: Aggregations
    ) -> tuple[Findings, list[list[Piece]]]:
        digester, rows = self.digester.fresh(), 0
        parts = [each.start() for each in aggregations]
        buckets: list[list[Piece]] = [[] for _ in range(self.buckets.count)]
        for block in filter(len, blocks):
            parts = [e.step(p, block) for e, p in zip(aggregations, parts, strict=True)]
            pieces = cut(self.buckets, digester.rows(block, self.columns), rows)
            for bucket, piece in zip(buckets, pieces, strict=True):
                bucket += [Piece(self.side, task, piece)] if len(piece) else []
            rows += len(block)
        return Findings({self.side: SideFindings(rows, digester.types, parts)}), buckets


def _inspect(pieces: list[Piece]) -> Findings:
    return Findings(matches=find_matches(pieces))


def _merge(parts: Sequence[Findings], aggregations: Aggregations) -> Findings:
    sides = {}
    for side in sorted({side for part in parts for side in part.sides}):
        same = [part.sides[side] for part in parts if side in part.sides]
        types: Types = {}
        for path, kinds in (item for each in same for item in each.types.items()):
            types.setdefault(path, set()).update(kinds)
        merged = merge_all([each.parts for each in same], aggregations)
        sides[side] = SideFindings(sum(each.rows for each in same), types, merged)
    return Findings(sides, Matches.merge([part.matches for part in parts]))

"""A source with each row's linked group as one more column, so that any splitter can count it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from dasksplit._base.errors import SplitError
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import MemorySource, Scan, Source
from dasksplit._engine.tasks import List
from dasksplit._keys.blocks import Block
from dasksplit._keys.links import Links


def with_linked_groups(source: Source, links: Links) -> Source:
    """Add the group column, whose name is ``links.linked``.

    Rows whose values are of several groups are left out: their links were not followed.
    """
    if not isinstance(source, MemorySource):
        return _LinkedSource(source, links)
    groups = links.of_rows(source.block).groups
    frame = source.block.frame.copy(deep=False)
    frame[links.linked] = pd.arrays.IntegerArray(groups, groups < 0)
    return MemorySource(frame)


class _LinkedSource(Source):
    def __init__(self, source: Source, links: Links) -> None:
        self._source, self._linked, self._links = source, links.linked, Broadcast(links)
        self.info = replace(source.info, columns=[*source.info.columns, links.linked])
        self.npartitions = source.npartitions

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        if columns is None or self._linked not in columns:
            return self._source.scan(columns)
        others = (name for name in columns if name != self._linked)
        scan = self._source.scan(list(dict.fromkeys([*self._linked.columns, *others])))
        links = self._links.add_to(scan.graph)
        parts = [List(part, links) for part in scan.parts]
        return Scan(scan.graph, parts, partial(_blocks, scan.blocks))

    def unknown_column(self, name: Hashable) -> SplitError:
        return self._source.unknown_column(name)


def _blocks(blocks: Callable[[Any], Iterable[Block]], given: list[Any]) -> Iterator[Block]:
    part, links = given
    return map(links.of_rows, blocks(part))

"""The rows that an append adds: some partitions of a source, without their repeated rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._engine.source import Scan, Source
from dasksplit._engine.tasks import List, TaskRef
from dasksplit._output.digest_files import SlotFile
from dasksplit._output.matching import Repeats, pair_off
from dasksplit._output.row_values import WORDS, RowValues, checksum
from dasksplit._output.survey import Survey


class NewRows(Source):
    """A source that has some partitions of another one, without the rows in `repeats`.

    Rows are identified by digest and not by position, because a frame may return its rows in a
    different order each time it is computed.
    """

    def __init__(
        self,
        source: Source,
        partitions: list[int],
        surveys: dict[int, Survey],
        repeats: Repeats,
        values: RowValues,
    ) -> None:
        self.partitions, self.npartitions = partitions, len(partitions)
        self.info, self.stored_columns = source.info, source.stored_columns
        self.declared = source.declared
        self._source, self._surveys, self._repeats, self._values = source, surveys, repeats, values

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        lacking = any(self._surveys[at].rows for at in self._surveys.keys() - self.partitions)
        # When a frame is recomputed, a row could move to a partition that is skipped, and be lost.
        # So if any partition is skipped, the others are checked against their checksums.
        checks = self._values.from_pandas and lacking
        if not checks and self._repeats.rows.keys().isdisjoint(self.partitions):
            scan = self._source.scan(columns)
            return replace(scan, parts=[scan.parts[at] for at in self.partitions])
        self._source.require(columns or ())
        scan, parts = self._source.scan(None), []
        for at in self.partitions:
            is_read = self._values.from_pandas or at in self._repeats.rows
            given = [scan.parts[at], at, self._surveys[at] if is_read else None]
            parts.append(List(*given) if isinstance(given[0], TaskRef) else given)
        return Scan(scan.graph, parts, _Filter(scan.blocks, self._values, self._repeats.files))

    def stored_bytes(self) -> int | None:
        size = self._source.stored_bytes()
        return size and size * self.npartitions // self._source.npartitions

    def unknown_column(self, name: Hashable) -> SplitError:
        return self._source.unknown_column(name)


@dataclass(frozen=True)
class _Filter:
    """Reads a partition without its repeats, and checks that it still has the surveyed rows."""

    blocks: Callable[[Any], Iterable[Block]]
    values: RowValues
    repeats: list[SlotFile]

    def __call__(self, given: list[Any]) -> Iterator[Block]:
        part, partition, survey = given
        if survey is None:
            yield from self.blocks(part)
            return
        slots = range(partition, partition + 1)
        none = np.zeros((0, WORDS), np.uint64)
        repeats = np.concatenate([none, *(file.read(slots) for file in self.repeats)])
        supply, found = np.ones(len(repeats), np.int64), np.zeros(2, np.uint64)
        for block in filter(len, self.blocks(part)):
            digests = self.values.digests(self.values.table(block))
            found += checksum(digests)
            paired, supply = pair_off(digests, np.ones(len(digests)), repeats, supply)
            if not paired.all():
                yield block.take(np.flatnonzero(~paired)) if paired.any() else block
        if (found != survey.checksum).any():
            raise SplitError(
                f"Partition {partition} of the new data has other rows on each compute, so its "
                "repeats cannot be left out. Nothing was appended. Call persist() on the frame, or "
                "write it to Parquet first."
            )

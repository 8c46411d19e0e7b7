"""The first pass of an append: digest every new row, and work out where the plan puts it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._engine.source import Partitions
from dasksplit._output.digest_files import DigestWriter, SlotFile
from dasksplit._output.row_values import WORDS, RowValues, checksum
from dasksplit._output.scattering import destinations
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import UNNAMED_INDEX

# The positions of the two words that are stored after a new row's digest: the row's partition, and
# the highest number of times that it is written to any one split.
PARTITION, COPIES = WORDS, WORDS + 1


@dataclass
class Survey:
    """The row counts and checksums of one partition."""

    rows: int = 0
    writable: int = 0  # Rows that the plan puts into a folder that is written.
    unplaced: int = 0  # Rows that the current plan cannot place, so the output has none of them.
    has_labels: bool = False  # Whether the rows have an unnamed index that is stored.
    checksum: Array = field(default_factory=lambda: np.zeros(2, np.uint64))
    # The checksum of the rows that would be written, each counted once for every copy.
    written: Array = field(default_factory=lambda: np.zeros(2, np.uint64))


@dataclass(frozen=True)
class Surveyor:
    """The task that surveys partitions, and stages the digests of rows the plan can place."""

    values: RowValues
    inputs: Inputs
    only: list[str] | None
    attempts: FsPath

    def __call__(
        self, partitions: Partitions, rule: Rule
    ) -> tuple[dict[int, Survey], list[SlotFile]]:
        surveys, writer = {}, DigestWriter(self.attempts)
        for partition, blocks in partitions:
            survey = surveys[partition] = Survey()
            for located in rule.walk(filter(len, blocks), partition, self.inputs):
                table = self.values.table(located.block)
                digests = self.values.digests(table)
                most, total = self._copies(located, rule)
                placed = located.rows(np.flatnonzero(~rule.newer(located.units)))
                survey.rows += len(digests)
                survey.writable += int(np.count_nonzero(most))
                survey.unplaced += len(digests) - len(placed)
                survey.has_labels |= any(n.startswith(UNNAMED_INDEX) for n in table.column_names)
                survey.checksum += checksum(digests)
                survey.written += checksum(digests, total)
                numbers = np.full(len(placed), partition, np.uint64)
                writer.add(np.column_stack([digests[placed], numbers, most[placed]]))
        return surveys, writer.flush()

    def _copies(self, located: LocatedRows, rule: Rule) -> tuple[Array, Array]:
        """Count each row's written copies: the most in any one split, and the total."""
        most, total = np.zeros((2, len(located.block)), np.uint64)
        for fold, _, rows in destinations(located, rule):
            if fold is not None and (self.only is None or str(fold) in self.only):
                starts = run_starts(rows)  # A bootstrap repeats rows.
                distinct, copies = rows[starts], np.diff(starts, append=len(rows)).astype(np.uint64)
                most[distinct] = np.maximum(most[distinct], copies)
                total[distinct] += copies
        return most, total

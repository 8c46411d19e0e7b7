"""The first pass of an append: digest every new row, and find how the plan would write it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._engine.source import Partitions
from dasksplit._output.digest_files import DigestWriter, SlotFile
from dasksplit._output.row_values import WORDS, RowValues, checksum
from dasksplit._output.scattering import destinations
from dasksplit._output.tables import UNNAMED_INDEX
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._storage.paths import FsPath

# The words that follow a new row's digest: its partition, and how often one split holds the row.
PARTITION, COPIES = WORDS, WORDS + 1


@dataclass
class Survey:
    """What one partition holds."""

    rows: int = 0
    writable: int = 0  # Rows that the plan puts into a folder that is written.
    unplaced: int = 0  # Rows that the plan has no place for as it stands. None of them is held.
    has_labels: bool = False
    checksum: Array = field(default_factory=lambda: np.zeros(2, np.uint64))
    written: Array = field(default_factory=lambda: np.zeros(2, np.uint64))  # Of what is written.


@dataclass(frozen=True)
class Surveyor:
    """Surveys partitions, and stages the digests of the rows that the plan has a place for."""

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
        """Return how often each row is written: at most in one split, and in all of them."""
        most, total = np.zeros((2, len(located.block)), np.uint64)
        for fold, _, rows in destinations(located, rule):
            if fold is not None and (self.only is None or str(fold) in self.only):
                starts = run_starts(rows)  # A bootstrap repeats rows.
                distinct, copies = rows[starts], np.diff(starts, append=len(rows)).astype(np.uint64)
                most[distinct] = np.maximum(most[distinct], copies)
                total[distinct] += copies
        return most, total

"""Decide which inputs and rows of a source are new to an output.

Each input is one of three kinds. A new input has not been written before. A retried input has, and
is skipped. A resumed input was written before, but rows that were left out then may be written now.
A repeat is a row of a new input that the output already holds.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError, printable
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Partitions, Source
from dasksplit._output.digest_files import SlotFile
from dasksplit._output.held_rows import HeldDigests, held_digests
from dasksplit._output.inputs import Delivery, Input, deliveries_of, recorded_inputs
from dasksplit._output.journal import HeldOutput
from dasksplit._output.matching import IGNORED, NEW, RESUMED, Repeats, find_repeats
from dasksplit._output.new_rows import NewRows
from dasksplit._output.row_values import RowValues, checksum_text
from dasksplit._output.staging import partition_runs
from dasksplit._output.survey import Survey, Surveyor
from dasksplit._output.writer import WriteOptions
from dasksplit._rules.rule import Rule
from dasksplit._storage.paths import FsPath

_CHOOSE = (
    'Nothing was appended. Pass repeats="skip" (--repeats skip) to leave such rows out, or '
    'repeats="keep" (--repeats keep) if they are new events.'
)


@dataclass
class Comparison:
    """Compares a source with an output.

    The constructor classifies the inputs by path and stamp, and reads no rows. `new_rows` then
    reads the new and resumed inputs, and compares their content.
    """

    held: HeldOutput
    source: Source
    rule: Rule  # The rule of the output's plan, before this append extends it.
    options: WriteOptions
    values: RowValues

    new: list[Delivery] = field(default_factory=list)
    retried: list[Delivery] = field(default_factory=list)  # Written before, and skipped.
    # Each resumed input, with its earlier record.
    resumed: dict[Delivery, Input] = field(default_factory=dict)
    surveys: dict[int, Survey] = field(default_factory=dict)
    digests: HeldDigests = field(default_factory=HeldDigests)
    repeated_rows: int = 0

    def __post_init__(self) -> None:
        self.records = recorded_inputs(self.held.manifest)
        self._deliveries = deliveries_of(self.source)
        self._by_path = defaultdict(list)
        for record in self.records:
            self._by_path[record.path].append(record)
        for delivery in self._deliveries:
            stamps = {delivery.record.stamp, delivery.stamp_of_format_2} - {None}
            earlier = self._by_path[delivery.record.path]
            self._classify(delivery, next((each for each in earlier if each.stamp in stamps), None))

    def _classify(self, delivery: Delivery, earlier: Input | None) -> None:
        """Classify a delivery as new, retried or resumed, given its earlier record, if any."""
        if earlier is None:
            self.new.append(delivery)
            return
        earlier.stamp = delivery.record.stamp
        dropping = self.options.dropping(self.rule)
        if earlier.rows is not None and set(earlier.dropping) <= set(dropping):
            self.retried.append(delivery)
        else:
            self.resumed[delivery] = earlier

    def new_rows(self, attempts: FsPath) -> NewRows:
        """Read the new and resumed inputs, and return the rows to append."""
        staged = self._survey(attempts)
        self.digests = held_digests(self.held.location, self.held.manifest, self.values, attempts)
        if "digests" not in self.held.manifest:
            for number, parts in self.digests.checksums.items():
                self.records[number].written = checksum_text(parts)
        unknown, self.new = [each for each in self.new if each.record.rows], []
        for delivery in unknown:
            self._classify(delivery, self._same_rows(delivery))
        self._check_delta_table()

        copies = self._second_copies()
        fresh = [at for delivery in self.new for at in delivery.partitions if at not in copies]
        resumed = [at for delivery in self.resumed for at in delivery.partitions]
        modes = np.full(self.source.npartitions, IGNORED, np.int8)
        modes[resumed], modes[fresh] = RESUMED, IGNORED if self.options.repeats == "keep" else NEW
        repeats = Repeats()
        if staged and modes.any():
            files = np.zeros(len(modes), np.int64)
            for number, (_, partitions) in enumerate(self._new_files()):
                files[partitions] = number
            repeats = find_repeats(staged, self.digests.files, modes, files, attempts)
        repeated = {at: repeats.rows[at] for at in fresh if at in repeats.rows}
        if repeated and self.options.repeats == "error":
            raise self._refusal(repeated, repeats)
        self.repeated_rows = sum(repeated.values()) + sum(self.surveys[at].rows for at in copies)

        def is_used_up(at: int) -> bool:
            """Tell whether a partition has nothing left to write or count."""
            survey, held = self.surveys[at], repeats.rows.get(at, 0)
            # If the output holds every row that a partition would write, the earlier run also
            # counted the partition's other rows.
            whole = survey.writable if held and modes[at] == NEW else survey.rows - survey.unplaced
            return held == whole and not survey.unplaced

        left = [at for at in sorted(fresh + resumed) if not is_used_up(at)]
        return NewRows(self.source, left, self.surveys, repeats, self.values)

    def _survey(self, attempts: FsPath) -> list[SlotFile]:
        """Survey the new and resumed inputs, and return the staged files of their digests."""
        deliveries = [*self.new, *self.resumed]
        partitions = sorted(at for delivery in deliveries for at in delivery.partitions)
        rule = self.rule.handling(None, "drop")
        inputs = self.source.inputs(rule, self.source.stored_columns, "drop")
        surveyor = Surveyor(self.values, inputs, self.options.only, attempts)
        calls = [(surveyor, run) for run in partition_runs(self.source, partitions)]
        staged = []
        for surveys, files in self.source.map_runs("digest", calls, Broadcast(rule)):
            self.surveys |= surveys
            staged += files
        for delivery in deliveries:
            found = [self.surveys[at] for at in delivery.partitions]
            delivery.record.rows = sum(survey.rows for survey in found)
            delivery.record.checksum = checksum_text([survey.checksum for survey in found])
        return staged

    def _same_rows(self, delivery: Delivery) -> Input | None:
        """Find the earlier record with the same rows as a delivery and, for a file, its path."""
        record, surveys = delivery.record, [self.surveys[at] for at in delivery.partitions]
        if record.path is None and self.options.repeats == "keep":
            return None
        written = checksum_text([survey.written for survey in surveys])
        for earlier in self._by_path[record.path]:
            if earlier.rows != record.rows:
                continue
            if earlier.checksum == record.checksum:
                return earlier
            # An input of the first write has a checksum only of the rows that reached the output.
            # The rows that the plan cannot place now may differ from those dropped then. If there
            # are any, clear the row count, which makes the input count as resumed.
            if earlier.checksum is None and (earlier.written or checksum_text([])) == written:
                if any(survey.unplaced for survey in surveys):
                    earlier.rows = None
                return earlier
        return None

    def _check_delta_table(self) -> None:
        """Refuse a lake table whose earlier files changed, unless repeats are to be skipped."""
        table = self._deliveries[0].record.table
        if table is None:
            return
        same = {each.record.path for each in self._deliveries} - {n.record.path for n in self.new}
        gone = {each for each in self.records if each.table == table and each.path not in same}
        if gone and self.options.repeats != "skip":
            raise SplitError(
                f"Rows of the table that {self.held.location} holds have since been deleted, "
                'updated or compacted. Nothing was appended. Pass repeats="skip" (--repeats skip) '
                "to add the rows that the output lacks; deleted rows and the old values of updated "
                "ones then stay in it. Or split all the data again with overwrite=True "
                "(--overwrite)."
            )
        self.records = [record for record in self.records if record not in gone]

    def _new_files(self) -> list[tuple[str, list[int]]]:
        """Return each new file's name and partitions. Each frame partition counts as a file."""
        if self.values.from_pandas:
            return [(f"partition {at}", [at]) for each in self.new for at in each.partitions]
        return [(delivery.name, delivery.partitions) for delivery in self.new]

    def _second_copies(self) -> set[int]:
        """Return the partitions of the new files that have exactly the rows of an earlier one."""
        first: dict[tuple[int, str], str] = {}
        copies: set[int] = set()
        for name, partitions in self._new_files() if self.options.repeats != "keep" else ():
            surveys = [self.surveys[at] for at in partitions]
            rows = sum(survey.rows for survey in surveys)
            original = first.setdefault((rows, checksum_text([s.checksum for s in surveys])), name)
            if not rows or original == name:
                continue
            if self.options.repeats == "error":
                raise SplitError(
                    f"The {rows:,} rows of {name} are the same as those of {original}, such as "
                    f"{self._example(partitions, None)}. {_CHOOSE}"
                )
            copies.update(partitions)
        return copies

    def _refusal(self, repeated: dict[int, int], repeats: Repeats) -> SplitError:
        """Return the error for repeated rows, with one of them as an example."""
        first, count = min(repeated), sum(repeated.values())
        name = next(delivery.name for delivery in self.new if first in delivery.partitions)
        return SplitError(
            f"{count:,} new {'row equals a row' if count == 1 else 'rows equal rows'} that "
            f"{self.held.location} already holds"
            f"{' or that another new file has' * repeats.overlap}, "
            "such as "
            f"{self._example([first], repeats.examples[first])} in {name}. {_CHOOSE}"
        )

    def _example(self, partitions: list[int], word: int | None) -> str:
        """Fetch a row as `_fetch` does, and format it for an error message."""
        (row,) = self.source.map_runs("fetch", [(partial(_fetch, self.values, word), partitions)])
        cells = [f"{name}={value[:40]}" for name, value in row.items()]
        return printable(f"({', '.join(cells[:8])}{', ...' * (len(cells) > 8)})")

    def updated_records(self, dropped: dict[int, int]) -> list[Input]:
        """Return the inputs for the manifest, given the dropped rows of each partition."""
        replaced = set(self.resumed.values())
        records = [record for record in self.records if record not in replaced]
        for delivery in (*self.resumed, *self.new):
            count = delivery.total(dropped)
            dropping = self.options.dropping(self.rule) if count else []
            records.append(replace(delivery.record, dropped=count, dropping=dropping))
        return records


def _fetch(values: RowValues, word: int | None, partitions: Partitions) -> dict[str, Any]:
    """Return the cells of the row whose digest starts with `word`, or with None the first row."""
    for _, blocks in partitions:
        for table in map(values.table, filter(len, blocks)):
            rows = (
                [0]
                if word is None
                else np.flatnonzero(values.digests(table)[:, 0] == np.uint64(word))
            )
            if len(rows):
                return {name: str(table[name][int(rows[0])]) for name in table.column_names}
    return {}

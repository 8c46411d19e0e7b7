"""The check that no text has a copy on another side."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._audit.checks.base import Check, Finding, Scanned, Unchecked, rows_by_side
from dasksplit._audit.report import AuditReport
from dasksplit._audit.rows.buckets import EXAMPLES
from dasksplit._audit.shared_texts import example_texts, shared_copies, shared_passages
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import canonical
from dasksplit._columns.key_kinds import key_kind
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._digests.rows import stored_values
from dasksplit._engine.source import AllSides, Source
from dasksplit._text.key import Text
from dasksplit._text.normalizing import normalized_windows, read_texts
from dasksplit._text.passages import Passages, short_text_warnings
from dasksplit._text.shingles import words_of

# For each column, the texts that were looked at and their words. None if it holds anything else.
Lengths: TypeAlias = dict[Hashable, tuple[int, int] | None]

_TEXT_TYPES = (pa.string(), pa.large_string())
_SAMPLED_ROWS = 100
_LONG_WORDS = 10  # A column is long if its texts have this many words on average.
_PLACEHOLDER_BYTES = 30  # In a long column, a shorter text is a placeholder such as "[deleted]".


def text_key(groups: list[Hashable]) -> Text | None:
    """Return the `text` key, if that is all of the groups."""
    return groups[0] if len(groups) == 1 and isinstance(groups[0], Text) else None


class CopiedTexts(Check):
    """Finds copies by a `text` key. If there is no key, it checks every column of long texts."""

    @property
    def columns(self) -> list[Hashable]:
        return [key] if (key := text_key(self.request["groups"])) else []

    @property
    def is_wanted(self) -> bool:
        return bool(self.columns) or not (self.request["groups"] or self.request["within"])

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        if self.columns:
            return {}
        first, *others = (_names(side, self.request["ignore"]) for side in self.sides.values())
        shared = set(first).intersection(*others)
        return {"lengths": MeasureTexts([name for name in first if name in shared])}

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        if (key := text_key(self.request["groups"])) is None:
            return self._check_long_columns(list(scanned.totals["lengths"].values()), report)
        sides = list(self.sides.values())
        if key.overlap:
            shared, rows = shared_passages(sides, Passages(key.columns[0], key.overlap))
            for side in sides[1:]:
                report.warnings += short_text_warnings(side, shared)
            assert shared.known is not None
            report.shared_groups = len(shared.known)
            examples = example_texts(self.sides, key, shared.of, shared.known[:EXAMPLES])
            title = f"Runs of {key.overlap} words on more than one side: {len(shared.known):,}"
            return self._finding(title, rows, examples, report)
        # Learn again even for a plan's key, so that the check does not rely on the plan.
        key = key.learn(AllSides(sides))
        found = shared_copies(sides, key)
        nulls_are_key = self.request.missing == "group"
        shares_null = nulls_are_key and np.count_nonzero(found.nulls) > 1
        report.shared_groups = int(found.shared) + int(shares_null)
        report.groups = dict(zip(self.sides, found.groups.tolist(), strict=True))
        finding = self._finding(
            f"Texts with a copy on another side: {report.shared_groups:,}",
            (found.rows_with_copies + found.nulls * shares_null).tolist(),
            example_texts(self.sides, key, key.ids_of, found.examples),
            report,
        )
        finding.by_side["groups"] = report.groups
        finding.unchecked = [Unchecked(0 if nulls_are_key else int(found.nulls.sum()), [key])]
        return finding

    def _check_long_columns(self, measured: list[Lengths], report: AuditReport) -> Finding:
        """Report the first column of long, mostly distinct texts that has copies across sides."""
        for name, lengths in _merged(measured).items():
            if lengths is None or lengths[1] < _LONG_WORDS * max(lengths[0], 1):
                continue
            found = shared_copies(list(self.sides.values()), key := _LongText((name,)))
            if found.shared and 2 * found.groups.sum() > found.rows.sum():
                examples = example_texts(self.sides, key, key.ids_of, found.examples)
                title = f"Texts of {name!r} with a copy on another side: {found.shared:,}"
                finding = self._finding(title, found.rows_with_copies.tolist(), examples, report)
                report.warnings.append(
                    f"To keep copies together, split with groups=text({name!r}) (--text {name}). "
                    "If they may be on both sides, pass that column as ignore (--ignore)."
                )
                return finding
        return Finding()

    def _finding(
        self, title: str, rows: list[int], examples: list[dict[str, str]], report: AuditReport
    ) -> Finding:
        report.rows_with_copies = dict(zip(self.sides, rows, strict=True))
        report.text_examples = examples
        lines = [title]
        if any(rows):
            lines.append(f"  Rows that have one: {rows_by_side(report.rows_with_copies)}")
        for example in examples:
            lines += [
                f"  {'-' if at == 0 else ' '} {side}: {text!r}"
                for at, (side, text) in enumerate(example.items())
            ]
        return Finding(any(rows), lines)


def _names(side: Source, ignore: list[Hashable]) -> list[Hashable]:
    """Return the names of a side's columns, and of the text fields in its declared structs."""
    names = [name for name in side.stored_columns if name not in ignore]
    pending = [] if side.from_pandas else [f for f in side.declared if f.name in names]
    for field in pending:
        if pa.types.is_struct(field.type):
            children = field.flatten()
            pending += children
            names += [each.name for each in children if each.type in _TEXT_TYPES]
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class _LongText(Text):
    """The key for exact copies, with null for the texts that are only placeholders."""

    def read(self, block: Block) -> pa.Array:
        lengths = pc.binary_length(read_texts(block, self.columns[0]))
        return pc.if_else(pc.less(lengths, _PLACEHOLDER_BYTES), None, super().read(block))


@dataclass(frozen=True)
class MeasureTexts(PooledAggregation[Lengths, Lengths]):
    """Counts the words in a few texts from each block."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> Lengths:
        return dict.fromkeys(self.columns, (0, 0))

    def step(self, part: Lengths, block: Block) -> Lengths:
        if not (names := [name for name, lengths in part.items() if lengths is not None]):
            return part
        some = block.take(np.arange(0, len(block), len(block) // _SAMPLED_ROWS + 1))
        return _merged([part, {name: _lengths(stored_values(some, name)) for name in names}])

    def merge(self, parts: Sequence[Lengths]) -> Lengths:
        return _merged(parts)

    def finish(self, total: Lengths) -> Lengths:
        return total


def _lengths(values: pa.Array | list[Any]) -> tuple[int, int] | None:
    if isinstance(values, list):
        return None
    if values.null_count == len(values):
        return 0, 0
    if key_kind(values.type) != "strings":
        return None
    texts = canonical(values)
    texts = texts.filter(pc.greater(pc.binary_length(texts), 0))
    return len(texts), sum(len(words_of(window)[0]) for window in normalized_windows(texts))


def _merged(parts: Sequence[Lengths]) -> Lengths:
    merged: Lengths = {}
    for name in parts[0]:
        found = [part.get(name) for part in parts]
        counted = [each for each in found if each is not None]
        totals = sum(texts for texts, _ in counted), sum(words for _, words in counted)
        merged[name] = totals if len(counted) == len(found) else None
    return merged

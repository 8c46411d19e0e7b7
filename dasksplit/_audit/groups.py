"""The check that no group, and no value that links rows, is on two sides."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._audit.buckets import EXAMPLES
from dasksplit._audit.report import AuditReport, plain
from dasksplit._audit.spellings import mixes_whole_numbers
from dasksplit._base.errors import SplitError, listed
from dasksplit._counting.groups import CountGroups, GroupCounts
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._digests.column_types import Forms, in_form
from dasksplit._digests.spellings import Spelling
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys, complete_rows, factorize, key_values, take_keys
from dasksplit._keys.key_kinds import folded
from dasksplit._keys.linked import Linked
from dasksplit._keys.table import KeyTable


@dataclass(frozen=True)
class CountLinkingValues(CountGroups):
    """Counts the rows of each value of one linking column."""

    ignore: tuple[Any, ...] = ()

    def read_keys(self, block: Block) -> Keys:
        return Linked(tuple(self.groups), self.ignore).read(block)


@dataclass(frozen=True)
class _Overlap:
    distinct: Keys
    shared: int
    examples: list[dict[str, Any]]
    shares_nulls: bool


def check_groups(
    totals: Mapping[str, GroupCounts], columns: list[Hashable], forms: Forms, report: AuditReport
) -> None:
    """Find groups on more than one side, and keys that look like each other."""
    counted = _in_order(totals, columns, forms)
    report.groups = {name: len(counted.get(name, ())) for name in totals}
    report.shared_groups = 0
    if not counted:
        return
    found = _overlap(counted, columns)
    report.shared_groups, report.group_examples = found.shared, found.examples
    if found.shares_nulls:
        report.warnings.append("Null keys are on several sides; they may hide shared groups.")
    _warn_of_lookalikes(found.distinct, report)
    if len(columns) > 1:
        _warn_of_shared_columns(counted, columns, report)


def check_links(
    totals: Mapping[Hashable, Mapping[str, GroupCounts]], forms: Forms, report: AuditReport
) -> None:
    """Find the values of each linking column that are on more than one side."""
    report.shared_values = dict.fromkeys(map(str, totals), 0)
    for column, sides in totals.items():
        if counted := _in_order(sides, [column], forms):
            found = _overlap(counted, [column])
            report.shared_values[str(column)] = found.shared
            report.group_examples += [{"column": str(column), **each} for each in found.examples]
            _warn_of_lookalikes(found.distinct, report)
    report.shared_groups = sum(report.shared_values.values())


def _in_order(
    totals: Mapping[str, GroupCounts], columns: list[Hashable], forms: Forms
) -> dict[str, KeyCounts]:
    counted = {name: total.by_class[None] for name, total in totals.items() if total.by_class}
    keys = keys_in_form({name: counts.keys for name, counts in counted.items()}, columns, forms)
    return {name: KeyCounts(keys[name], each.counts).in_order() for name, each in counted.items()}


def keys_in_form(
    sides: Mapping[str, Keys], columns: list[Hashable], forms: Forms
) -> dict[str, Keys]:
    """Bring each side's keys to the precision and the spelling that all sides have."""
    chosen = [forms.get((name,)) for name in columns]
    for at, form in enumerate(chosen):
        if form is Spelling.NUMBERS and any(mixes_whole_numbers(k[at]) for k in sides.values()):
            chosen[at] = None
    return {name: list(map(in_form, keys, chosen)) for name, keys in sides.items()}


def _overlap(counted: Mapping[str, KeyCounts], columns: list[Hashable]) -> _Overlap:
    try:
        table = KeyTable(KeyCounts.merge(list(counted.values())).in_order().keys)
    except SplitError:
        kinds = {", ".join(str(k.type) for k in c.keys): name for name, c in counted.items()}
        held = " but ".join(f"{kind} in {name}" for kind, name in kinds.items())
        raise SplitError(
            f"The key {listed(columns)} is {held.replace('large_', '')}, so its values cannot be "
            "matched exactly. Give it one type."
        ) from None
    numbers = {name: table.find(counts.keys) for name, counts in counted.items()}
    repeated = np.flatnonzero(np.bincount(np.concatenate(list(numbers.values()))) > 1)
    complete = complete_rows(take_keys(table.keys, repeated))
    shared = repeated if complete is None else repeated[complete]
    examples = []
    for number in shared[:EXAMPLES]:
        rows = {name: int(counted[name].counts[n == number].sum()) for name, n in numbers.items()}
        (key,) = key_values(take_keys(table.keys, np.array([number])))
        examples.append({"key": plain(key), "rows": {name: n for name, n in rows.items() if n}})
    return _Overlap(table.keys, len(shared), examples, len(shared) < len(repeated))


def _warn_of_shared_columns(
    counted: Mapping[str, KeyCounts], columns: list[Hashable], report: AuditReport
) -> None:
    report.shared_values = {}
    for at, column in enumerate(columns):
        alone = {name: KeyCounts.of([c.keys[at]]).in_order() for name, c in counted.items()}
        report.shared_values[str(column)] = _overlap(alone, [column]).shared
    if shared := [f"{n:,} of {name!r}" for name, n in report.shared_values.items() if n]:
        report.warnings.append(
            f"A group is a combination of {listed(columns)}. Single values are on several sides: "
            f"{', '.join(shared)}. If they may not be, pass groups=linked({listed(columns)}) "
            "(--linked)."
        )


def _warn_of_lookalikes(keys: Keys, report: AuditReport) -> None:
    loose = [folded(column) if column.type == pa.large_string() else column for column in keys]
    if all(a.equals(b) for a, b in zip(loose, keys, strict=True)):
        return
    codes, _ = factorize(loose)
    alike = np.flatnonzero(np.bincount(codes) > 1)
    if len(alike):
        examples = [
            key_values(take_keys(keys, np.flatnonzero(codes == code)[:3])) for code in alike[:3]
        ]
        report.warnings.append(
            f"{len(alike):,} set{'s' * (len(alike) > 1)} of keys differ only in letter case, "
            "surrounding spaces or a final .0, and count as distinct groups: "
            f"{listed(examples)}."
        )

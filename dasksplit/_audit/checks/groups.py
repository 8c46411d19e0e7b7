"""The check that no group, and no value that links rows, is on two sides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from dasksplit._audit.checks.base import Check, Finding, Scanned, Unchecked, rows_by_side
from dasksplit._audit.checks.texts import text_key
from dasksplit._audit.report import AuditReport, plain
from dasksplit._audit.request import AuditRequest
from dasksplit._audit.rows.buckets import EXAMPLES
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, complete_rows, factorize, key_values, take_keys
from dasksplit._columns.key import Key, has_value, identifiers_of, keys_among, learned
from dasksplit._columns.key_kinds import folded
from dasksplit._columns.table import KeyTable
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.groups import CountGroups, GroupCounts
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.pooled import TallyRows
from dasksplit._digests.column_types import Forms, in_form
from dasksplit._engine.source import AllSides
from dasksplit._text.key import near_copy_keys


class SharedGroups(Check):
    """Finds the groups that are on more than one side."""

    options: ClassVar = {"groups": "The group key; may repeat."}

    @property
    def is_wanted(self) -> bool:
        return super().is_wanted and not text_key(self.columns)  # `CopiedTexts` checks that key.

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        if not (identifiers := identifiers_of(self.columns)):
            key = self.learned("groups")
            return {"groups": CountGroups(key, "group")}
        # Near copies are found anew, so that the check does not rely on a plan.
        sides, is_planned = AllSides(list(self.sides.values())), "groups" in self.request.planned
        (whole,) = keys_among(self.columns)
        # Among crossed columns, null can be an id of each.
        nulls_are_ids = whole.needs_every_id and self.request.missing == "group"
        counts: dict[Hashable, Aggregation[Any, Any]] = {}
        for name, each in identifiers.items():
            key = learned([each], sides, from_plan=is_planned and not near_copy_keys([each]))
            counts[name,] = CountGroups(key, "group" if nulls_are_ids else "drop")
        valueless = TallyRows([whole], functools.partial(_valueless_rows, whole))
        return counts if nulls_are_ids else {"valueless": valueless, **counts}

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        totals, forms = scanned
        if identifiers := identifiers_of(self.columns):
            by_column = {name: totals[name,] for name in identifiers}
            if keys_among(self.columns)[0].shares_ids:
                by_column = {" or ".join(map(str, identifiers)): _pooled(list(by_column.values()))}
            sides, valueless = AllSides(list(self.sides.values())), totals.get("valueless", {})
            unchecked = _check_links(by_column, valueless, sides, self.request, forms, report)
        else:
            unchecked = _check_groups(totals["groups"], self.request, forms, report)
        what = "Linking values" if identifiers else "Groups"
        lines = [f"{what} on more than one side: {report.shared_groups:,}"]
        for example in report.group_examples:
            column = f"{example['column']} = " if "column" in example else ""
            lines.append(f"  {column}{example['key']!r}: {rows_by_side(example['rows'])}")
        by_side = {} if report.groups is None else {"groups": report.groups}
        return Finding(bool(report.shared_groups), lines, dict(by_side), unchecked=unchecked)


def _valueless_rows(key: Key, block: Block) -> int:
    return int(np.count_nonzero(~has_value(key, block)))


def _pooled(columns: list[dict[str, GroupCounts]]) -> dict[str, GroupCounts]:
    """Add up the counts of several columns on each side."""
    merge = CountGroups([], "drop").merge
    return {side: merge([totals[side] for totals in columns]) for side in columns[0]}


@dataclass(frozen=True)
class _Overlap:
    """The number of keys that are on more than one side, with examples."""

    shared: int
    examples: list[dict[str, Any]]
    spellings: list[list[object]]  # The spellings of a few shared keys that have more than one.


def _check_groups(
    totals: Mapping[str, GroupCounts], request: AuditRequest, forms: Forms, report: AuditReport
) -> list[Unchecked]:
    """Find groups on more than one side."""
    columns, nulls = request["groups"], 0
    counted = _in_order(totals, columns, forms)
    report.groups = {name: len(counted.get(name, ())) for name in totals}
    report.shared_groups = 0
    for name, counts in list(counted.items()) if request.missing != "group" else ():
        if (complete := complete_rows(counts.keys)) is not None:
            counted[name] = KeyCounts(take_keys(counts.keys, complete), counts.counts[complete])
            nulls += int(counts.counts.sum() - counted[name].counts.sum())
    if counted := {name: counts for name, counts in counted.items() if len(counts)}:
        key = columns[0] if len(columns) == 1 else None
        found = _overlap(counted, columns, request.exact_keys, functools.partial(_described, key))
        report.shared_groups, report.group_examples = found.shared, found.examples
        _warn_of_spellings(found, report)
        if len(columns) > 1 and not request.in_pairs:
            _warn_of_shared_columns(counted, request, report)
    return [Unchecked(nulls, columns)]


def _check_links(
    totals: Mapping[Hashable, Mapping[str, GroupCounts]],
    valueless: Mapping[str, int],
    rows: AllSides,
    request: AuditRequest,
    forms: Forms,
    report: AuditReport,
) -> list[Unchecked]:
    """Find the values of each linking column that are on more than one side."""
    report.shared_values = dict.fromkeys(map(str, totals), 0)
    for column, sides in totals.items():
        if counted := _in_order(sides, [column], forms):
            shown = functools.partial(_example_of, column, rows)
            found = _overlap(counted, [column], request.exact_keys, shown)
            report.shared_values[str(column)] = found.shared
            report.group_examples += [{"column": str(column), **each} for each in found.examples]
            _warn_of_spellings(found, report)
    report.shared_groups = sum(report.shared_values.values())
    if request.missing != "group":
        return [Unchecked(sum(valueless.values()), list(totals))]
    if len(nulls := {name: count for name, count in valueless.items() if count}) > 1:
        report.shared_groups += 1
        report.group_examples.append({"key": None, "rows": nulls})
    return []


def _described(key: Hashable, value: Any) -> Any:
    return plain(key.describe(value) if isinstance(key, Key) else value)


def _example_of(column: Hashable, rows: AllSides, value: Any) -> Any:
    return plain(column.example_of(value, rows) if isinstance(column, Key) else value)


def _in_order(
    totals: Mapping[str, GroupCounts], columns: list[Hashable], forms: Forms
) -> dict[str, KeyCounts]:
    """Return the sorted key counts of each side that has any, in comparable types."""
    counted = {name: total.by_class[None] for name, total in totals.items() if total.by_class}
    return {
        name: KeyCounts(keys_in_form(each.keys, columns, forms), each.counts).in_order()
        for name, each in counted.items()
    }


def keys_in_form(keys: Keys, columns: list[Hashable], forms: Forms) -> Keys:
    """Convert a side's keys to the precision that all sides share."""
    return [in_form(key, forms.get((name,))) for key, name in zip(keys, columns, strict=True)]


def loosely(keys: Keys) -> Keys:
    """Normalise text keys, so that keys that differ only in spelling become equal."""
    return [folded(column) if column.type == pa.large_string() else column for column in keys]


def _overlap(
    counted: Mapping[str, KeyCounts],
    columns: list[Hashable],
    exact: bool,
    shown: Callable[[Any], Any] = plain,
) -> _Overlap:
    """Find the keys that are on more than one side. Unless `exact`, spelling is ignored."""
    try:
        table = KeyTable(KeyCounts.merge(list(counted.values())).in_order().keys)
    except SplitError:
        kinds = {", ".join(str(k.type) for k in c.keys): name for name, c in counted.items()}
        held = " but ".join(f"{kind} in {name}" for kind, name in kinds.items())
        raise SplitError(
            f"The key {listed(columns)} is {held.replace('large_', '')}, so its values cannot be "
            "matched exactly. Give it one type."
        ) from None
    codes, loose = np.arange(len(table)), table.keys if exact else loosely(table.keys)
    if not all(a.equals(b) for a, b in zip(loose, table.keys, strict=True)):
        codes = factorize(loose)[0]
    numbers = {name: codes[table.find(counts.keys)] for name, counts in counted.items()}
    n_sides = sum(np.bincount(each, minlength=len(table)) > 0 for each in numbers.values())
    shared = np.flatnonzero(np.asarray(n_sides) > 1)

    def spellings(code: int) -> list[object]:
        return key_values(take_keys(table.keys, np.flatnonzero(codes == code)[:3]))

    examples = []
    for code in shared[:EXAMPLES]:
        rows = {name: int(counted[name].counts[n == code].sum()) for name, n in numbers.items()}
        key = shown(spellings(code)[0])
        examples.append({"key": key, "rows": {name: n for name, n in rows.items() if n}})
    respelled = shared[np.bincount(codes)[shared] > 1]
    return _Overlap(len(shared), examples, list(map(spellings, respelled[:3])))


def _warn_of_spellings(found: _Overlap, report: AuditReport) -> None:
    if found.spellings:
        report.warnings.append(
            f"Keys that differ only in spelling count as one key: {listed(found.spellings)}. If "
            "they are different groups, pass exact_keys=True (--exact-keys)."
        )


def _warn_of_shared_columns(
    counted: Mapping[str, KeyCounts], request: AuditRequest, report: AuditReport
) -> None:
    """Warn if a single column of a multi-column key has values on more than one side."""
    columns, report.shared_values = request["groups"], {}
    for at, column in enumerate(columns):
        alone = {name: KeyCounts.of([c.keys[at]]).in_order() for name, c in counted.items()}
        report.shared_values[str(column)] = _overlap(alone, [column], request.exact_keys).shared
    if shared := [f"{n:,} of {name!r}" for name, n in report.shared_values.items() if n]:
        report.warnings.append(
            f"A group is a combination of {listed(columns)}. Single values are on several sides: "
            f"{', '.join(shared)}. To forbid that, pass groups=linked({listed(columns)}) "
            "(--linked)."
        )

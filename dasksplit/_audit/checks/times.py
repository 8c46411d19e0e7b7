"""The checks of time: sides that overlap, groups out of order, and labels that reach too far."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._audit.checks.base import Check, Finding, Scanned, Unchecked, rows_by_side
from dasksplit._audit.checks.groups import keys_in_form, loosely
from dasksplit._audit.checks.periods import (
    FindPeriods,
    FoundPeriods,
    Periods,
    comparable,
    is_before,
    settle_dates,
)
from dasksplit._audit.report import AuditReport, plain
from dasksplit._audit.request import AuditRequest
from dasksplit._audit.rows.buckets import EXAMPLES
from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, concat_keys, factorize, key_values, take_keys
from dasksplit._columns.instants import instant_timestamp
from dasksplit._columns.key import keys_among
from dasksplit._columns.order import Order
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.latest import FindOrderKinds
from dasksplit._digests.column_types import Forms
from dasksplit._engine.running import run_merged
from dasksplit._engine.source import AllSides, Source
from dasksplit._sources.arguments import time_kinds


class TimeOrder(Check):
    """Finds sides that overlap in time, as a whole or in some groups."""

    options: ClassVar = {
        "time": "The time column; each side must end before the next. Repeat it to break ties.",
        "within": "Check the order of times in each group of this key; may repeat.",
        "label_end": "When each label is known; that must be before any later side begins.",
    }

    def aggregations(self) -> dict[Hashable, Aggregation[Any, Any]]:
        request, sides = self.request, list(self.sides.values())
        time, within, label_end = request["time"], request["within"], request["label_end"]
        if not time:
            raise SplitError(
                "within and label_end need a time column. Pass time=... (--time COLUMN)."
            )
        if len(label_end) > 1:
            raise SplitError("label_end must be one column.")
        settle_dates(self.sides, time + label_end)
        order = Order(time, list(request.time_kinds) or ["auto"] * len(time))
        texts = [side for side in sides if side.is_text]
        if texts and not request.time_kinds and (within or len(time) > 1):
            order = AllSides(texts).count(FindOrderKinds(time))
        elif texts and not request.time_kinds and time_kinds(texts[0], time[0]) == {"number"}:
            order = Order(time, ["number"])
        within = self.learned("within")
        self._finder = FindPeriods(order, within, label_end, request.missing == "group")
        return {"periods": self._finder}

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        totals, forms = scanned.totals["periods"], scanned.forms
        unchecked = _check_times(self.sides, self._finder, totals, self.request, forms, report)
        ranges = report.time_ranges or {}
        by_side = {
            end: {side: times[at] for side, times in ranges.items()}
            for at, end in enumerate(("first", "last"))
        }
        is_leak = bool(report.time_overlaps or report.misordered_groups or report.label_overlaps)
        return Finding(is_leak, _lines(report), dict(by_side), unchecked=unchecked)


def _lines(report: AuditReport) -> list[str]:
    lines = []
    if report.time_overlaps is not None:
        lines.append(f"Pairs of sides that overlap in time: {len(report.time_overlaps):,}")
        lines += [
            f"  {overlap['from']} to {overlap['to']}: {rows_by_side(overlap['rows'])}"
            for overlap in report.time_overlaps[:EXAMPLES]
        ]
    if report.misordered_groups is not None:
        lines.append(f"Groups whose sides are out of order: {report.misordered_groups:,}")
        lines += [
            f"  {e['key']!r}: {e['sides'][0]} runs until {e['to']}, and {e['sides'][1]} "
            f"starts at {e['from']}"
            for e in report.order_examples
        ]
    return lines if report.label_overlaps is None else lines + label_lines(report.label_overlaps)


def label_lines(overlaps: list[dict[str, Any]]) -> list[str]:
    """Describe the periods in which labels reach into another side."""
    title = f"Periods where labels reach another side: {len(overlaps):,}"
    return [title, *map(_label_overlap, overlaps[:EXAMPLES])]


def _label_overlap(overlap: dict[str, Any]) -> str:
    text = f"  {overlap['from']} to {overlap['to']}: {' into '.join(overlap['sides'])}"
    if "groups" in overlap:
        return f"{text}, for {overlap['key']!r} (groups in all: {overlap['groups']:,})"
    return f"{text} (rows: {overlap['rows']:,})" if "rows" in overlap else text


def _check_times(
    sides: Mapping[str, Source],
    finder: FindPeriods,
    totals: Mapping[str, FoundPeriods],
    request: AuditRequest,
    forms: Forms,
    report: AuditReport,
) -> list[Unchecked]:
    """Check that each side is earlier than the next, as a whole or in each group."""
    lacking = finder.merge([replace(total, periods=None) for total in totals.values()])
    unchecked = [
        Unchecked(lacking.without_time, request["time"], can_group=False),
        Unchecked(lacking.without_label_end, request["label_end"], can_group=False),
        Unchecked(lacking.without_key, request["within"]),
    ]
    periods = {name: total.periods for name, total in totals.items() if total.periods}
    zoned = {bool(getattr(each.first[0].type, "tz", None)) for each in periods.values()}
    if len(zoned) > 1:
        raise SplitError(
            f"{finder.time.columns[0]!r} has a time zone on only some sides. "
            "Give it a time zone on all sides, or on none."
        )
    whole = {name: replace(each, keys=[]).reduced() for name, each in periods.items()}
    report.time_ranges = {
        name: [_text(each.first[:1]), _text(each.last[:1])] for name, each in whole.items()
    }
    report.label_overlaps = [] if finder.label_end else None
    if not finder.within:
        _check_whole_sides(sides, finder.time, whole, report, request.in_order)
        return unchecked
    for name, each in list(periods.items()):
        keys = keys_in_form(each.keys, finder.within, forms)
        keys = keys if request.exact_keys else loosely(keys)
        if not all(new.equals(old) for new, old in zip(keys, each.keys, strict=True)):
            periods[name] = replace(each, keys=keys).reduced()
    _check_each_group(periods, finder.within, report)
    for key in keys_among(finder.within) if len(finder.within) == 1 else ():
        for example in (*report.order_examples, *(report.label_overlaps or ())):
            example["key"] = key.describe(example["key"])
    return unchecked


def _text(time: Keys, row: int = 0) -> str:
    """Format one row of a time, which may have several columns."""
    return ", ".join(
        str(
            instant_timestamp(cell.value, cell.type.tz)
            if pa.types.is_timestamp(cell.type)
            else cell
        )
        for cell in (column[row] for column in time)
    )


def _check_whole_sides(
    sides: Mapping[str, Source],
    time: Order,
    periods: Mapping[str, Periods],
    report: AuditReport,
    in_order: bool,
) -> None:
    """Report the pairs of sides that overlap in time, and count the rows in each overlap."""
    overlaps = []
    for pair in combinations(periods, 2):
        a, b = pair
        if not in_order and is_before(periods[b].first, periods[a].first)[0]:
            a, b = b, a
        early, late = periods[a], periods[b]
        if not is_before(early.last, late.first)[0]:
            holds_all = not in_order and is_before(late.last, early.last)[0]
            overlaps.append((pair, late.first[0], (late if holds_all else early).last[0]))
        _check_labels((a, b), early, late, report)

    count = partial(_rows_within, time, [overlap[1:] for overlap in overlaps])
    within = {
        name: run_merged(*sides[name].pooled_tasks("count", count, time.columns), sum)
        for name in dict.fromkeys(name for overlap in overlaps for name in overlap[0])
    }
    report.time_overlaps = [
        {"from": _text([start]), "to": _text([end]), "rows": {n: int(within[n][at]) for n in pair}}
        for at, (pair, start, end) in enumerate(overlaps)
    ]


def _rows_within(
    time: Order, periods: list[tuple[pa.Array, pa.Array]], blocks: Iterable[Block], task: int
) -> Array:
    """Count the rows whose time lies in each period."""
    counts = np.zeros(len(periods), np.int64)
    for block in blocks:
        read = time.read_typed(block)[0]
        for at, period in enumerate(periods):
            times, start, end = comparable([read, *period])
            inside = pc.and_(pc.greater_equal(times, start[0]), pc.less_equal(times, end[0]))
            counts[at] += inside.true_count
    return counts


def _check_each_group(
    periods: Mapping[str, Periods], within: list[Hashable], report: AuditReport
) -> None:
    """Report the groups in which an earlier side does not end before a later side begins."""
    report.misordered_groups = 0
    if not periods:
        return
    codes, distinct = factorize(concat_keys([each.keys for each in periods.values()]))
    cuts = np.cumsum([len(each) for each in periods.values()])[:-1]
    numbers = dict(zip(periods, np.split(codes, cuts), strict=True))
    misordered, compared = np.zeros(len(distinct[0]), bool), 0
    for a, b in combinations(periods, 2):
        both, in_a, in_b = np.intersect1d(numbers[a], numbers[b], True, return_indices=True)
        early, late = periods[a].take(in_a), periods[b].take(in_b)
        wrong = np.flatnonzero(~is_before(early.last, late.first))
        misordered[both[wrong]], compared = True, compared + len(both)
        report.order_examples += [
            {
                "key": _key(early, row),
                "sides": [a, b],
                "from": _text(late.first, row),
                "to": _text(early.last, row),
            }
            for row in wrong[: EXAMPLES - len(report.order_examples)].tolist()
        ]
        _check_labels((a, b), early, late, report)
    report.misordered_groups = int(misordered.sum())
    if not compared:
        report.warnings.append(
            f"No value of {listed(within)} is on two sides, so there was no order to check."
        )


def _key(periods: Periods, row: int) -> Any:
    return plain(key_values(take_keys(periods.keys, np.array([row])))[0])


def _check_labels(
    pair: tuple[str, str], early: Periods, late: Periods, report: AuditReport
) -> None:
    """Report labels of the earlier side that end at or after the start of the later side."""
    if report.label_overlaps is None:
        return
    wrong = np.flatnonzero(~is_before(early.label_end, late.first[:1])).tolist()
    if wrong:
        row = wrong[0]
        period = {"from": _text(late.first[:1], row), "to": _text(early.label_end, row)}
        groups = {"groups": len(wrong), "key": _key(early, row)} if early.keys else {}
        report.label_overlaps.append({"sides": list(pair), **period, **groups})

"""The checks of groups, classes and times."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._audit.identical import EXAMPLES
from dasksplit._audit.report import AuditReport, plain
from dasksplit._base.arrays import Array
from dasksplit._base.errors import ContinuousLabelError, SplitError, listed
from dasksplit._counting.groups import CountGroups, class_matrix
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._counting.rows import CountRows, number_classes
from dasksplit._counting.times import FindTimeRange
from dasksplit._engine.source import Source
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys, complete_rows, factorize, key_values, take_keys
from dasksplit._keys.conversions import to_timestamp
from dasksplit._keys.labels import Labels
from dasksplit._keys.table import KeyTable


def check_groups(sides: Mapping[str, Source], columns: list[Hashable], report: AuditReport) -> None:
    """Find groups on more than one side, and keys that look like each other."""
    summaries = {
        name: side.totals(CountGroups(columns, "group"))[0] for name, side in sides.items()
    }
    counted = {name: s.by_class[None].in_order() for name, s in summaries.items() if s.by_class}
    report.groups = {name: len(counted.get(name, ())) for name in sides}
    report.shared_groups = 0
    if not counted:
        return

    names = list(counted)
    table = KeyTable(KeyCounts.merge(list(counted.values())).in_order().keys)
    numbers = [table.find(counts.keys) for counts in counted.values()]
    shared = np.bincount(np.concatenate(numbers)) > 1
    complete = complete_rows(table.keys)
    if complete is not None:
        unknown = np.ones(len(table), bool)
        unknown[complete] = False
        if (shared & unknown).any():
            report.warnings.append("Null keys are on several sides; they may hide shared groups.")
        shared &= ~unknown

    report.shared_groups = int(shared.sum())
    examples = take_keys(table.keys, np.flatnonzero(shared)[:EXAMPLES])
    for at, key in enumerate(key_values(examples)):
        wanted = np.flatnonzero(shared)[at]
        rows = [
            int(c.counts[n == wanted].sum()) for c, n in zip(counted.values(), numbers, strict=True)
        ]
        by_side = {name: count for name, count in zip(names, rows, strict=True) if count}
        report.group_examples.append({"key": plain(key), "rows": by_side})
    _warn_of_lookalikes(table.keys, report)


def _folded(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    # pandas writes whole numbers as 1.0 once a column has a null.
    return pc.replace_substring_regex(trimmed, r"^(-?\d+)\.0+$", r"\1")


def _warn_of_lookalikes(keys: Keys, report: AuditReport) -> None:
    folded = [_folded(column) if column.type == pa.large_string() else column for column in keys]
    if all(a.equals(b) for a, b in zip(folded, keys, strict=True)):
        return
    codes, _ = factorize(folded)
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


def check_classes(
    sides: Mapping[str, Source], columns: list[Hashable], report: AuditReport
) -> None:
    """Find each side's class shares."""
    labels = Labels(columns)
    try:
        parts = {
            name: side.totals(CountRows(side.info, [], "group", labels))[0]
            for name, side in sides.items()
        }
    except ContinuousLabelError:
        report.warnings.append(f"{listed(columns)} is continuous, so it has no class shares.")
        return
    every = [part for side in parts.values() for part in side]
    if not any(part.classes for part in every):
        return
    classes = number_classes(every)[0]
    names = labels.names(key_values(classes.keys))
    report.class_shares = {}
    for name, side in parts.items():
        counts = [KeyCounts(part.classes, part.class_rows) for part in side if part.classes]
        if counts:
            rows = class_matrix(classes, [KeyCounts.merge(counts)])[:, 0]
            report.class_shares[name] = dict(zip(names, (rows / rows.sum()).tolist(), strict=True))
            if absent := [names[at] for at in np.flatnonzero(rows == 0)]:
                report.warnings.append(f"{name} has no row of class {listed(absent, 5)}.")


def check_times(sides: Mapping[str, Source], column: Hashable, report: AuditReport) -> None:
    """Find sides whose periods overlap."""
    ranges = {name: side.count(FindTimeRange([column])) for name, side in sides.items()}
    zones = [found.zone for found in ranges.values() if found.rows]
    if any(zones) and not all(zones):
        raise SplitError(f"{column!r} has a time zone on only some sides. Give all one, or none.")
    if nulls := sum(found.null_rows for found in ranges.values()):
        report.warnings.append(f"{nulls:,} rows have no time, and were left out of that check.")
    periods = {
        name: (found.first, found.last)
        for name, found in ranges.items()
        if found.first is not None and found.last is not None
    }

    def text(moment: int) -> str:
        return str(to_timestamp(moment, zones[0]))

    overlaps = []
    for (a, one), (b, other) in combinations(periods.items(), 2):
        if max(one[0], other[0]) <= min(one[1], other[1]):
            overlaps.append((a, b, max(one[0], other[0]), min(one[1], other[1])))
        elif other[1] < one[0]:
            report.warnings.append(f"All of {b} is earlier than {a}.")
    count = partial(_rows_within, column, [overlap[2:] for overlap in overlaps])
    involved = dict.fromkeys(name for overlap in overlaps for name in overlap[:2])
    within = {
        name: sides[name].reduce(count, partial(np.sum, axis=0), [column]) for name in involved
    }

    report.time_ranges = {
        name: [text(first), text(last)] for name, (first, last) in periods.items()
    }
    report.time_overlaps = [
        {
            "from": text(start),
            "to": text(end),
            "rows": {side: int(within[side][at]) for side in (a, b)},
        }
        for at, (a, b, start, end) in enumerate(overlaps)
    ]


def _rows_within(
    column: Hashable, periods: list[tuple[int, int]], blocks: Iterable[Block], partition: int
) -> Array:
    counts = np.zeros(len(periods), np.int64)
    for block in blocks:
        times = np.asarray(block.times([column])[0].drop_null().cast(pa.int64()))
        counts += [np.count_nonzero((start <= times) & (times <= end)) for start, end in periods]
    return counts

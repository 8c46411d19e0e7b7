"""What an audit found."""

from __future__ import annotations

import dataclasses
import json
import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dasksplit._base.terminal import Screen

_MOST_SIDES = 30


@dataclass(repr=False)
class AuditReport:
    """The findings of `audit`. A check that was not asked for is None.

    Attributes
    ----------
    ok : bool
        Whether every check passed.
    rows : dict
        The rows on each side.
    identical_rows : int
        The distinct rows that are on more than one side.
    shared_groups : int or None
        The groups, or the values of linked columns, that are on more than one side.
    shared_values : dict or None
        For each linked column, or column of a key of several: its values on more than one side.
    misordered_groups : int or None
        The groups of ``within`` in which a row of an earlier side is not before all later ones.
    label_overlaps : list of dict or None
        For each pair of sides where a label of one reaches into the other: the period.
    time_overlaps : list of dict or None
        For each pair of sides whose times overlap: the period, and each side's rows in it.
    groups, class_shares, time_ranges : dict or None
        For each side: its number of groups, the share of each class, and its first and last time.
    row_examples, group_examples, order_examples : list of dict
        A few of the identical rows, shared groups and misordered groups, with their sides.
    warnings : list of str
        What deserves a look, though it may be no leak.
    """

    rows: dict[str, int] = field(default_factory=dict)
    identical_rows: int = 0
    row_examples: list[dict[str, Any]] = field(default_factory=list)
    groups: dict[str, int] | None = None
    shared_groups: int | None = None
    group_examples: list[dict[str, Any]] = field(default_factory=list)
    class_shares: dict[str, dict[str, float]] | None = None
    time_ranges: dict[str, list[str]] | None = None
    time_overlaps: list[dict[str, Any]] | None = None
    warnings: list[str] = field(default_factory=list)
    shared_values: dict[str, int] | None = None
    misordered_groups: int | None = None
    order_examples: list[dict[str, Any]] = field(default_factory=list)
    label_overlaps: list[dict[str, Any]] | None = None

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        in_time = self.time_overlaps or self.misordered_groups or self.label_overlaps
        return not (self.identical_rows or self.shared_groups or in_time)

    def __bool__(self) -> bool:
        # Otherwise `assert audit(...)` would pass on a leak.
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Return `ok` and the other attributes as plain values."""
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        """Return `to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        table = self._table().to_string(max_rows=_MOST_SIDES).split("\n")
        return "\n".join(map(_printable, [self._verdict(), *table, *self._findings()]))

    def __rich__(self) -> Screen:
        table, style = self._table(), "bold green" if self.ok else "bold red"
        more = [f"... and {len(table) - _MOST_SIDES:,} more"] if len(table) > _MOST_SIDES else []
        return Screen(self._verdict(), [table[:_MOST_SIDES], *more, *self._findings()], style)

    def _verdict(self) -> str:
        return "OK: no leak found" if self.ok else "LEAK"

    def _findings(self) -> list[str]:
        lines = []
        if self.shared_groups is not None:
            what = "Linking values" if self.groups is None else "Groups"
            lines.append(f"{what} on more than one side: {self.shared_groups:,}")
            for example in self.group_examples:
                column = f"{example['column']} = " if "column" in example else ""
                lines.append(f"  {column}{example['key']!r}: {_rows_by_side(example['rows'])}")
        lines.append(f"Identical rows on more than one side: {self.identical_rows:,}")
        lines += [f"  {e['row']!r:.150} in {', '.join(e['sides'])}" for e in self.row_examples]
        if self.time_overlaps is not None:
            lines.append(f"Pairs of sides that overlap in time: {len(self.time_overlaps):,}")
            lines += [
                f"  {overlap['from']} to {overlap['to']}: {_rows_by_side(overlap['rows'])}"
                for overlap in self.time_overlaps[:5]
            ]
        if self.misordered_groups is not None:
            lines.append(f"Groups whose sides are out of order: {self.misordered_groups:,}")
            lines += [
                f"  {e['key']!r}: {e['sides'][0]} runs until {e['to']}, and {e['sides'][1]} "
                f"starts at {e['from']}"
                for e in self.order_examples
            ]
        if self.label_overlaps is not None:
            lines.append(f"Periods where labels reach another side: {len(self.label_overlaps):,}")
            lines += map(_label_overlap, self.label_overlaps[:5])
        return lines + [f"Warning: {warning}" for warning in self.warnings]

    def _table(self) -> pd.DataFrame:
        table = pd.DataFrame({"rows": self.rows})
        if self.groups is not None:
            table["groups"] = pd.Series(self.groups)
        if self.class_shares:
            shares = pd.DataFrame(self.class_shares).T.fillna(0).iloc[:, :10]
            table = table.join(shares.map(_percent).add_prefix("class_"))
        if self.time_ranges:
            table = table.join(pd.DataFrame(self.time_ranges, ["first", "last"]).T)
        return table


class AuditReports(dict[str, AuditReport]):
    """The reports of `audit_output`, by split. It is true only if every report is.

    Examples
    --------
    >>> bool(AuditReports({"split=0": AuditReport(), "split=1": AuditReport(identical_rows=3)}))
    False
    """

    @property
    def ok(self) -> bool:
        """Whether every check of every split passed."""
        return all(self.values())

    def __bool__(self) -> bool:
        return self.ok


def plain(value: Any) -> Any:
    """Return a key or cell in a form that JSON can hold."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    finite = not isinstance(value, float) or abs(value) < float("inf")
    return value if isinstance(value, str | int | float | None) and finite else str(value)


def _percent(share: float) -> str:
    """Round a share, but never to none or all."""
    if 0 < share < 0.001:
        return f"{100 * share:.{1 - math.floor(math.log10(100 * share))}f}%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}" if share else "0%"


def _printable(line: str) -> str:
    """Escape the control characters of names and labels, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


def _label_overlap(overlap: dict[str, Any]) -> str:
    text = f"  {overlap['from']} to {overlap['to']}: {' into '.join(overlap['sides'])}"
    if "groups" in overlap:
        return f"{text}, for {overlap['key']!r} (groups in all: {overlap['groups']:,})"
    return f"{text} (rows: {overlap['rows']:,})" if "rows" in overlap else text


def _rows_by_side(rows: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {side}" for side, count in rows.items())

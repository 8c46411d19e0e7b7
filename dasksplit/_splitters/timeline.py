"""The base class and the helpers of the splitters that cut the data by a time column."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.instants import EARLIEST, LATEST
from dasksplit._counting.aggregation import require_rows
from dasksplit._counting.histogram import Histogram
from dasksplit._counting.times import CountInstants, FindTimeRange, TimeRange
from dasksplit._counting.units import FindFirstPeriods
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.over_time import NewGroups, NumberLocator
from dasksplit._rules.rule import Rule
from dasksplit._solvers.calendar import Number
from dasksplit._sources.arguments import time_kinds
from dasksplit._splitters.base import Splitter
from dasksplit._splitters.data import DataToSplit, count_groups


class TimeSplitter(Splitter):
    """The base of the splitters with a `time` column, an optional `label_end` and `new_groups`."""

    new_groups = False
    _instead_for_groups = "Pass new_groups=True (--new-groups) to test only on new groups"

    def _set_columns(self, time: Hashable, label_end: Hashable | None) -> None:
        for name, given, kinds in (
            ("time", time, (str, int)),
            ("label_end", label_end, (str, int, type(None))),
        ):
            if not isinstance(given, kinds):
                raise TypeError(f"{name} must be the name of a column; got {given!r}.")
        self.time, self.label_end = time, label_end

    def _set_new_groups(self, new_groups: bool) -> None:
        if not isinstance(new_groups, bool):
            raise TypeError(f"new_groups must be True or False; got {new_groups!r}.")
        self.new_groups = new_groups
        self._groups = "required" if new_groups else "ignored"

    def _own_columns(self) -> list[Hashable]:
        return [self.time] if self.label_end is None else [self.time, self.label_end]

    def _time_columns(self, data: DataToSplit) -> list[Hashable]:
        if data.missing == "group":
            raise SplitError(
                'A null time belongs to no window. Use missing="drop" (--missing drop).'
            )
        return data.columns(self._own_columns())

    def _time_arguments(self) -> list[object]:
        """Return the arguments that are dates, durations or numbers in their place."""
        return []

    @property
    def _may_be_numeric(self) -> bool:
        """Whether all arguments would suit a column of plain numbers."""
        return all(value is None or Number.of(value) for value in self._time_arguments())

    def _locator_kind(self, data: DataToSplit, for_times: type[TimeLocator]) -> type[TimeLocator]:
        """Return `NumberLocator` if the time column holds plain numbers, or else `for_times`."""
        if not self._may_be_numeric:
            return for_times
        data.source.require(columns := self._time_columns(data))
        if (kind := data.source.key_types(columns[:1])[0]) and pa.types.is_temporal(kind):
            return for_times
        # A column such as 20250131 holds dates. As plain numbers, its gaps would be wrong.
        return NumberLocator if time_kinds(data.source, columns[0]) == {"number"} else for_times

    def _with_new_groups(self, rule: Rule, data: DataToSplit, starts: Array) -> Rule:
        """If `new_groups` is set, restrict the rule to test only groups with no earlier rows.

        `starts` has the start of each test window, or of each part after the first.
        """
        if not self.new_groups:
            return rule
        times, groups = rule.locators[0], count_groups(data).locator
        first = FindFirstPeriods(Rule([times, groups], []), starts, len(groups.table))
        return rule & Rule.of(NewGroups(starts, data.source.count(first)), times, groups)

    def _audit_spec(self, times: TimeLocator, **more: Any) -> dict[str, Any]:
        """Return the entry of `Solution.about` that tells the audit what to check."""
        more |= {"kinds": ["number"]} if times.is_numeric else {}
        return {"audit": dict(zip(("time", "label_end"), times.columns, strict=False)) | more}


def time_locator(found: TimeRange, finder: FindTimeRange, missing: str) -> TimeLocator:
    """Build the locator for the range that `finder` found, after checking for nulls and no rows."""
    require_rows(found.rows > 0, found.null_rows, finder.columns, missing, can_group=False)
    return finder.kind(finder.columns, found.first or 0, found.last or 0, found.zone, missing)


@dataclass(frozen=True)
class Timeline:
    """A histogram of the data's times, for finding cuts with given numbers of rows."""

    data: DataToSplit
    times: TimeLocator
    whole: Histogram

    @classmethod
    def of(cls, data: DataToSplit, columns: list[Hashable], kind: type[TimeLocator]) -> Timeline:
        """Find the range and the histogram of the times, in one pass."""
        finder = FindTimeRange(columns, kind)
        found, (whole,) = data.source.count_together(
            finder, CountInstants(columns, kind, [(EARLIEST, LATEST)])
        )
        return cls(data, time_locator(found, finder, data.missing), whole)

    def recount(self, ranges: list[tuple[int, int]]) -> list[Histogram]:
        """Make another pass, and return a finer histogram for each of these ranges."""
        return self.data.source.count(CountInstants(self.times.columns, type(self.times), ranges))

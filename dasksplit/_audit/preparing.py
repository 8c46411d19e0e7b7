"""Settle, over all sides together, how times are read and which rows are one group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

from dasksplit._audit.checks import Checks
from dasksplit._audit.periods import FindPeriods
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.latest import FindOrderKinds
from dasksplit._counting.links import CountLinks
from dasksplit._engine.source import Source
from dasksplit._keys.linked import Linked
from dasksplit._keys.order import Order
from dasksplit._sources.csv import CsvSource
from dasksplit._sources.file_source import FileSource

T = TypeVar("T")


def period_finder(sides: Mapping[str, Source], checks: Checks) -> FindPeriods:
    """Return what finds the periods of each side."""
    settle_dates(sides, checks.time + checks.label_end)
    order = Order(checks.time, list(checks.time_kinds) or ["auto"] * len(checks.time))
    texts = [side for side in sides.values() if isinstance(side, CsvSource)]
    if texts and not checks.time_kinds and (checks.within or len(checks.time) > 1):
        order = _count_all(texts, FindOrderKinds(checks.time))
    links = None
    if checks.within_placeholders is not None:
        linked = Linked(tuple(checks.within), checks.within_placeholders)
        links = _count_all(list(sides.values()), CountLinks(linked)).links
    return FindPeriods(order, checks.within, checks.label_end, links, checks.missing == "group")


def _count_all(sources: Sequence[Source], aggregation: Aggregation[Any, T]) -> T:
    return aggregation.finish(aggregation.merge([s.totals(aggregation)[0] for s in sources]))


def settle_dates(sides: Mapping[str, Source], columns: list[Hashable]) -> None:
    """Let a side whose dates are all like 01/02/2025 read them as the other sides do."""
    files = [side for side in sides.values() if isinstance(side, FileSource)]
    for side in files:
        side.settle_date_orders(columns)
    for name in map(str, columns):
        orders = {side.notes.day_first.get(name) for side in files} - {None}
        if len(orders) == 1:
            for side in files:
                side.notes.day_first[name] = next(iter(orders))

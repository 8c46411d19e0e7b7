"""Encode times as "instants": 64-bit integers that keep nanoseconds and cover the years 1 to 9999.

From 1824 to 2115, an instant counts nanoseconds since 1970. Outside those years, it continues in
steps of a microsecond. Instants therefore sort like the times that they encode, but arithmetic on
them is not valid.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys
from dasksplit._columns.conversions import to_timestamp

EARLIEST, LATEST = -(2**63), 2**63 - 1
_EDGE = 2**62 // 1000  # The distance from 1970, in microseconds, at which the step changes.


def read_instants(block: Block, names: Sequence[Hashable]) -> Keys:
    """Return columns as instants, typed as timestamps so that they keep their zone."""
    return [_read(block, name) for name in names]


def _read(block: Block, name: Hashable) -> pa.Array:
    (column,) = block.keys([name])
    in_nanoseconds = pa.types.is_timestamp(column.type) and column.type.unit == "ns"
    times = column if in_nanoseconds else block.times([name])[0]
    ticks, per_microsecond = np.asarray(times.view(pa.int64()).fill_null(0)), 1000**in_nanoseconds
    edge = _EDGE * per_microsecond
    near = ticks
    if len(ticks) and max(-int(ticks.min()), int(ticks.max())) > edge:
        near = ticks.clip(-edge, edge)
    instants = near * (1000 // per_microsecond)
    if near is not ticks:
        instants += (ticks - near) // per_microsecond
    nulls = np.asarray(times.is_null()) if times.null_count else None
    return pa.array(instants, mask=nulls).view(pa.timestamp("ns", times.type.tz))


def to_instant(nanoseconds: int) -> int:
    """Turn nanoseconds since 1970 into an instant."""
    near = min(max(nanoseconds, -_EDGE * 1000), _EDGE * 1000)
    return near + (nanoseconds - near) // 1000


def to_nanoseconds(instant: int) -> int:
    """Turn an instant into nanoseconds since 1970."""
    near = min(max(int(instant), -_EDGE * 1000), _EDGE * 1000)
    return near + (int(instant) - near) * 1000


def instant_timestamp(instant: int, zone: str | None) -> pd.Timestamp:
    """Turn an instant into a timestamp."""
    microseconds, rest = divmod(to_nanoseconds(instant), 1000)
    stamp = to_timestamp(microseconds, zone)
    return stamp + pd.Timedelta(rest, "ns") if rest else stamp

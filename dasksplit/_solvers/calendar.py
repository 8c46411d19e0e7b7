"""Parse the durations and dates that users give, and do date arithmetic in a time zone."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from dasksplit._base.errors import SplitError
from dasksplit._columns.conversions import to_timestamp
from dasksplit._columns.instants import to_instant, to_nanoseconds
from dasksplit._columns.ticks import to_fraction, to_tick
from dasksplit._rules.locators import TimeLocator

DurationLike: TypeAlias = str | timedelta | np.timedelta64
DateLike: TypeAlias = str | date | np.datetime64
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_DAY = 86_400 * 10**6
_CALENDAR = re.compile(r"\s*(\d+)\s*(d|days?|w|weeks?)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Duration:
    """A length of time in microseconds.

    Whole days and weeks, such as "7D", follow the wall clock, so a day can have 23 or 25 hours when
    daylight saving time changes. Other durations are elapsed time.
    """

    microseconds: int
    on_wall_clock: bool = False

    @classmethod
    def parse(cls, name: str, value: object, *, zero_ok: bool = False) -> Duration:
        """Parse the value of the argument `name`, or raise an error that names the argument."""
        duration = cls(0 if isinstance(value, int) and value == 0 else -1)
        if isinstance(value, str) and (match := _CALENDAR.fullmatch(value)):
            days = int(match[1]) * (7 if match[2][0] in "wW" else 1)
            duration = cls(days * _DAY, on_wall_clock=True)
        # pandas would read a bare number as nanoseconds, and "3m" as minutes, not months.
        elif isinstance(value, DurationLike) and not re.fullmatch(r"[\d. ]*(m|M|MS)?", str(value)):
            try:
                duration = cls(int(pd.Timedelta(value) // pd.Timedelta(1, "us")))
            except (ValueError, TypeError, OverflowError):
                duration = cls(-1)
        if not (0 if zero_ok else 1) <= duration.microseconds <= 100_000 * _DAY:
            raise SplitError(
                f"{name}={value!r} must be a positive duration such as '7D', '2W', '12h' or "
                "'30min'. Give months and years in days. A plain number needs a column of numbers, "
                "and integers such as 20250131 are dates unless you convert them to floats."
            )
        return duration

    def before(self, moment: int, zone: str | None, times: int = 1) -> int:
        """Subtract the duration `times` times from a moment, in microseconds since 1970."""
        step = self.microseconds * times
        if not (self.on_wall_clock and zone and step):
            return moment - step
        wall = to_timestamp(moment, zone).tz_localize(None) - np.timedelta64(step, "us")
        local = wall.tz_localize(zone, ambiguous=False, nonexistent="shift_backward")
        return int(local.as_unit("us").asm8.astype(np.int64))

    def from_instant(self, instant: int, zone: str | None, direction: int) -> int:
        """Add the duration to an instant if `direction` is 1, or subtract it if that is -1."""
        moment, rest = divmod(to_nanoseconds(instant), 1000)
        return to_instant(self.before(moment, zone, -direction) * 1000 + rest)


@dataclass(frozen=True)
class Date:
    """A date or time that a user gave, with or without a zone."""

    name: str
    stamp: pd.Timestamp

    @classmethod
    def parse(cls, name: str, value: object) -> Date:
        """Parse the value of the argument `name`, or raise an error that names the argument."""
        stamp = pd.NaT
        if isinstance(value, str) or (isinstance(value, Integral) and len(str(value)) == 8):
            stamp = pd.to_datetime(str(value).strip(), format="ISO8601", errors="coerce")
        elif isinstance(value, DateLike):
            stamp = pd.Timestamp(value)
        if stamp is pd.NaT:
            raise SplitError(
                f"{name} is {value!r}. Give a date or a time in ISO 8601, such as '2025-11-01' or "
                "'2025-11-01 08:00'."
            )
        return cls(name, stamp)

    def tick(self, times: TimeLocator) -> int:
        """Return the time in a locator's ticks. A date without a time zone is read in its zone."""
        if self.stamp.tz and not times.zone:
            raise SplitError(
                f"{self.name} has a time zone, and the time column has none. Leave it out, or "
                "give the column one with dt.tz_localize."
            )
        return times.tick(since_1970(self.stamp, times.zone))


@dataclass(frozen=True)
class Number:
    """Stands in for a `Date` or a `Duration` if the time is a plain number."""

    value: Fraction

    @classmethod
    def of(cls, value: object) -> Number | None:
        """Return a finite number, which may be given as text, or None for anything else."""
        text = str(value).strip() if isinstance(value, Real | str) else ""
        return cls(Fraction(text)) if _NUMBER.fullmatch(text) else None

    def tick(self, times: TimeLocator) -> int:
        """Return the point in ticks."""
        return to_tick(self.value)

    def before(self, moment: int, zone: str | None, times: int = 1) -> int:
        """Subtract the length `times` times from a point in ticks."""
        return to_tick(to_fraction(moment) - self.value * times)

    def from_instant(self, instant: int, zone: str | None, direction: int) -> int:
        """Add the length to a point in ticks if `direction` is 1, or subtract it if that is -1."""
        return self.before(instant, zone, -direction)


Length: TypeAlias = Duration | Number


def parse_length(name: str, value: object, is_numeric: bool, *, zero_ok: bool = False) -> Length:
    """Parse an argument as a duration or, for a column of plain numbers, as a number."""
    if not is_numeric:
        return Duration.parse(name, value, zero_ok=zero_ok)
    number = Number.of(value)
    if number is None or number.value < 0 or not (number.value or zero_ok):
        raise SplitError(
            f"{name}={value!r} must be a positive number, or else a positive duration such as "
            "'7D'. Numbers and durations cannot be mixed."
        )
    return number


def parse_point(name: str, value: object, is_numeric: bool) -> Date | Number:
    """Parse an argument as a date or, for a column of plain numbers, as a number."""
    if not is_numeric:
        return Date.parse(name, value)
    if (number := Number.of(value)) is None:
        raise SplitError(f"{name} is {value!r}, but the time is a plain number. Give a number.")
    return number


def since_1970(stamp: pd.Timestamp, zone: str | None) -> int:
    """Return the nanoseconds since 1970. A timestamp without a time zone is read in `zone`.

    When the clocks change, a local time that occurs twice means its first occurrence. A local time
    that is skipped means the first valid time after it.
    """
    if zone and not stamp.tz:
        stamp = stamp.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return int(stamp.asm8.astype("M8[us]").astype(np.int64)) * 1000 + int(stamp.nanosecond)

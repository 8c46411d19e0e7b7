"""Find which line breaks end a record, for a whole buffer at once.

Only a run of an odd number of quotes matters, since a pair is an empty cell or an escaped quote.
At a cell's start such a run opens a quoted cell, or closes one. Anywhere else it closes one or is
text, as in 5", and either way what follows is unquoted. So a byte is quoted if an odd number of
runs of the first kind lie between it and the last run of the second kind.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dasksplit._base.arrays import Array, run_starts

_QUOTE, _BACKSLASH, _LF, _CR = b'"\\\n\r'
_STRETCH = 2**18
_NONE: Array = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Cuts:
    """Where records end, and the numbers of those that need a second look."""

    ends: Array
    multiline: Array
    malformed: Array  # They have text between a closing quote and the cell's end.


def cut(text: bytes, separator: str, quotes: str) -> Cuts:
    """Cut text that starts with a record. What follows the last end is numbered as one more."""
    data = np.frombuffer(text, np.uint8)
    breaks = _find(data, _LF)
    if b"\r" in text:
        returns = np.flatnonzero(data[:-1] == _CR)  # A last one may yet be followed by \n.
        if len(alone := returns[data[returns + 1] != _LF]):
            breaks = np.sort(np.concatenate([breaks, alone]))
    if quotes == "none" or b'"' not in text:
        return Cuts(breaks + 1, _NONE, _NONE)
    starts, quoted, stray = _runs(data, separator, quotes)
    inside = quoted[starts.searchsorted(breaks)]
    ends = breaks[~inside] + 1
    multiline, malformed = (ends.searchsorted(at, "right") for at in (breaks[inside], stray))
    return Cuts(ends, multiline[run_starts(multiline)], malformed[run_starts(malformed)])


def without_backslashes(text: bytes, separator: str) -> bytes:
    """Rewrite records whose quoted cells escape with backslashes, so that quotes are doubled."""
    data = np.frombuffer(text, np.uint8).copy()
    starts, quoted, _ = _runs(data, separator, "backslash")
    escapes = _escapes(data)
    escapes = escapes[quoted[starts.searchsorted(escapes)]]
    escaped = data[escapes + 1]
    data[escapes[escaped == _QUOTE]] = _QUOTE
    return np.delete(data, escapes[escaped == _BACKSLASH]).tobytes()


def _find(data: Array, byte: int) -> Array:
    """Return where a byte stands, a stretch at a time, so that the mask stays in the cache."""
    starts = range(0, len(data), _STRETCH)
    found = (at + np.flatnonzero(data[at : at + _STRETCH] == byte) for at in starts)
    return np.concatenate([_NONE, *found])


def _escapes(data: Array) -> Array:
    """Return the backslashes that are not themselves escaped."""
    at = np.flatnonzero(data[:-1] == _BACKSLASH)
    first = run_starts(at - np.arange(len(at)))
    return np.asarray(at[(at - at[first].repeat(np.diff(first, append=len(at)))) % 2 == 0])


def _runs(data: Array, separator: str, quotes: str) -> tuple[Array, Array, Array]:
    """Return where runs of quotes start, which stretches between them are quoted, and strays."""
    is_quote = data == _QUOTE
    if quotes == "backslash":
        is_quote[_escapes(data) + 1] = False
    edges = np.flatnonzero(np.diff(is_quote, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    borders = np.zeros(256, bool)
    borders[[ord(separator), _LF, _CR]] = True
    odd = ((stops - starts) & 1).astype(bool)
    starts_cell = borders[data[starts - 1]] | (starts == 0)
    ends_cell = borders[data.take(stops, mode="clip")] | (stops == len(data))

    toggles = np.cumsum(odd & starts_cell, dtype=np.int32)
    at_last_reset = np.maximum.accumulate(toggles * (odd & ~starts_cell))
    quoted = np.concatenate([[False], ((toggles - at_last_reset) & 1).astype(bool)])
    closes = (quoted[:-1] | starts_cell) & ~quoted[1:]
    return starts, quoted, starts[closes & ~ends_cell]

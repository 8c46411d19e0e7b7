"""Find the line breaks that end a record, with vectorised operations on a whole buffer.

A line break inside a quoted cell does not end a record, so this must find out which bytes are
quoted. It looks at runs of consecutive quotes. Only runs of odd length matter, because a pair of
quotes is an empty cell or an escaped quote. There are two kinds of odd run:

A toggle follows a separator or a line break. It opens a quoted cell, or closes the open one.

A reset is anywhere else. It closes a quoted cell or is ordinary text, as in 5" for inches. Either
way, the bytes after it are unquoted.

So a byte is quoted if an odd number of toggles lie between it and the last reset.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dasksplit._base.arrays import Array, run_starts

_QUOTE, _BACKSLASH, _LF, _CR = b'"\\\n\r'
_WINDOW_BYTES = 2**18
_NONE: Array = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Cuts:
    """The end offsets of the records, and the numbers of the multi-line and malformed ones."""

    ends: Array
    multiline: Array
    malformed: Array  # Records with text between a closing quote and the end of the cell.


def cut(text: bytes, separator: str, quotes: str) -> Cuts:
    """Find where the records end in text that begins at the start of a record.

    An incomplete record after the last end gets the next number in `multiline` and `malformed`.
    """
    data = np.frombuffer(text, np.uint8)
    breaks = _find(data, _LF)
    if b"\r" in text:
        # Skip the last byte, because a \r there may be followed by \n in the next chunk.
        returns = np.flatnonzero(data[:-1] == _CR)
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
    """Convert backslash escapes in quoted cells to standard CSV, which doubles quotes."""
    data = np.frombuffer(text, np.uint8).copy()
    starts, quoted, _ = _runs(data, separator, "backslash")
    escapes = _escapes(data)
    escapes = escapes[quoted[starts.searchsorted(escapes)]]
    escaped = data[escapes + 1]
    data[escapes[escaped == _QUOTE]] = _QUOTE
    return np.delete(data, escapes[escaped == _BACKSLASH]).tobytes()


def _find(data: Array, byte: int) -> Array:
    """Return the positions of a byte. Searching in windows keeps the mask in the CPU cache."""
    starts = range(0, len(data), _WINDOW_BYTES)
    found = (at + np.flatnonzero(data[at : at + _WINDOW_BYTES] == byte) for at in starts)
    return np.concatenate([_NONE, *found])


def _escapes(data: Array) -> Array:
    """Return the positions of the backslashes that are not themselves escaped."""
    at = np.flatnonzero(data[:-1] == _BACKSLASH)
    first = run_starts(at - np.arange(len(at)))
    return np.asarray(at[(at - at[first].repeat(np.diff(first, append=len(at)))) % 2 == 0])


def _runs(data: Array, separator: str, quotes: str) -> tuple[Array, Array, Array]:
    """Find the runs of quotes, and return three arrays.

    The first has the start of each run. The second says whether the text before each run is quoted,
    with one more entry for the text after the last. The third has the starts of the runs that close
    a quote before the end of its cell.
    """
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

"""Read the records of a text file, or of any range of its bytes, exactly as they were written."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._sources.text.files import can_seek, not_text, open_text
from dasksplit._sources.text.quoting import Cuts, cut
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import joined

_LONGEST_RECORD = 2**24
_LOOK_BACK = 2**16


@dataclass(frozen=True)
class Dialect:
    """The separator, encoding and quoting style of a text file."""

    separator: str
    encoding: str = "utf-8"
    quotes: str = "double"  # Or "backslash", or "none".


@dataclass(frozen=True)
class Span:
    """A byte range of a file. It owns the records that start at or after `start`, before `stop`.

    `first` is the offset of the file's first record. A `stop` of None means the end of the file.
    """

    first: int = 0
    start: int = 0
    stop: int | None = None


def spans(location: FsPath, size: int, encoding: str, first: int, block_size: int) -> list[Span]:
    """Divide a file into equal spans of at most `block_size`, or one span if it is not seekable."""
    count = max(-((first - size) // block_size), 1) if can_seek(location, encoding) else 1
    starts = [first + (size - first) * at // count for at in range(count)]
    return [Span(first, *ends) for ends in itertools.zip_longest(starts, starts[1:])]


def read_records(
    location: FsPath, dialect: Dialect, span: Span, chunk: int, *, strict: bool = False
) -> Iterator[pa.Array]:
    """Yield arrays of a span's records, with their line endings. Blank records are skipped.

    A stray quote can swallow the following rows, so a multi-line record with malformed quoting is
    an error. With `strict`, malformed quoting is an error in any record.
    """
    at, rest, is_last = _record_before(location, dialect, span), b"", False
    with open_text(location, dialect.encoding, at, chunk) as extend:
        while not is_last and (span.stop is None or at < span.stop):
            text = extend(rest)
            if is_last := len(text) == len(rest):
                text += b"\r\n" if text.endswith(b"\r") else b"\n"
            cuts = cut(text, dialect.separator, dialect.quotes)
            offsets = np.concatenate([[0], cuts.ends])
            bounds = [span.start - at, len(text) if span.stop is None else span.stop - at]
            low, high = offsets[:-1].searchsorted(bounds)
            for fault in _faults(cuts, len(text), strict):
                if low <= fault < high:
                    raise unclosed_quote(location, text[offsets[fault] :])
            if low < high:
                yield _as_records(location, dialect, text, offsets[low : high + 1])
            at, rest = at + int(offsets[-1]), text[offsets[-1] :]
            if rest and (is_last or len(rest) > _LONGEST_RECORD):
                raise unclosed_quote(location, rest)


def unclosed_quote(location: FsPath, text: bytes) -> SplitError:
    """Return the error for a record that has malformed quoting or is too long."""
    return SplitError(
        f"{location} has a quote that is not closed at its cell's end, or a record of over 16 MiB, "
        f"starting at {text[:60].decode(errors='replace')!r}. Close the quote and double any quote "
        'in a cell. If quotes are written as \\", pass quotes="backslash" (--quotes backslash); '
        "if they are ordinary characters, no_quotes=True (--no-quotes)."
    )


def _faults(cuts: Cuts, size: int, strict: bool) -> Array:
    """Return the numbers of the records that are malformed or too long."""
    faults = cuts.malformed if strict else np.intersect1d(cuts.malformed, cuts.multiline, True)
    if size <= _LONGEST_RECORD:
        return faults
    lengths = np.diff(cuts.ends, prepend=0, append=size)
    return np.union1d(faults, np.flatnonzero(lengths > _LONGEST_RECORD))


def _as_records(location: FsPath, dialect: Dialect, text: bytes, offsets: Array) -> pa.Array:
    """Wrap text as an array of records without copying, check its UTF-8, and drop blanks."""
    records = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text)
    )
    if not text.isascii():
        try:
            str(joined(records), "utf-8")
        except UnicodeError as error:
            raise not_text(location, dialect.encoding, error) from None
    blank = f"{dialect.separator} \t\r\n"
    is_blank = np.zeros(256, bool)
    is_blank[list(blank.encode())] = True
    if is_blank[np.frombuffer(text, np.uint8)[offsets[:-1]]].any():
        filled = pc.match_substring_regex(records, f"[^{''.join(map(_in_regex, blank))}]")
        return records.filter(filled) if filled.false_count else records
    return records


def _in_regex(character: str) -> str:
    return rf"\x{ord(character):02x}"


def _record_before(location: FsPath, dialect: Dialect, span: Span) -> int:
    """Return the offset of a record that starts at or before the span's start.

    In the middle of a file, a line break may end a record or lie inside a quoted cell, and the text
    after it can look like rows in both cases. So the text before the span is parsed under both
    assumptions, from further and further back, until the two agree or one finds malformed quoting.
    If the file really is malformed there, the task that owns that record raises the error.
    """
    if span.start == span.first:
        return span.first
    reach = _LOOK_BACK
    with location.open("rb") as stream:
        while (low := span.start - reach) > span.first:
            found = _last_starts(location, dialect, _read(stream, low, span.start))
            if len(found) == 1 and (start := found.pop()) is not None:
                return low + start
            reach = 16 * reach + _LOOK_BACK if reach < _LONGEST_RECORD else 2 * reach
        ends = cut(_read(stream, span.first, span.start), dialect.separator, dialect.quotes).ends
    return span.first + (int(ends[-1]) if len(ends) else 0)


def _read(stream: Any, start: int, stop: int) -> bytes:
    stream.seek(start)
    return bytes(stream.read(stop - start))


def _last_starts(location: FsPath, dialect: Dialect, text: bytes) -> set[int | None]:
    """Return the possible offsets at which the last record in `text` starts.

    The text is parsed as if its first line break were outside a quoted cell, and as if it were
    inside one. Each valid parse gives an offset. None means that the record may start before
    `text`.
    """
    line = text.find(b"\n") + 1 or text.find(b"\r", 0, -1) + 1
    if not line:
        return {None}
    if dialect.quotes == "none" or b'"' not in text:
        last = max(text.rfind(b"\n"), text.rfind(b"\r", line, -1)) + 1
        certain = dialect.quotes == "none" or len(text) > _LONGEST_RECORD
        return {last} if certain else {last, None}
    found: set[int | None] = set()
    for opening in (b"", b'"\n'):
        cuts = cut(opening + text[line:], dialect.separator, dialect.quotes)
        if not len(_faults(cuts, len(opening) + len(text) - line, False)):
            ended = line - len(opening) + int(cuts.ends[-1]) if len(cuts.ends) else None
            found.add(ended if opening else ended or line)
    if not found:
        raise unclosed_quote(location, text[line:])
    return found

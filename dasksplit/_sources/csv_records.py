"""Cut a CSV file into whole records, each exactly as it was written."""

from __future__ import annotations

import codecs
import io
import lzma
import re
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._storage.paths import FsPath

_CHUNK = 2**22  # Characters.
_LONGEST_RECORD = 2**24
_ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_QUOTED = r'"(?>[^"]*(?:""[^"]*)*)'


@dataclass(frozen=True)
class Dialect:
    """How a text file was saved."""

    separator: str
    encoding: str = "utf-8"
    skip_rows: int = 0
    quotes: bool = True

    def __post_init__(self) -> None:
        if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
            raise SplitError(
                f"--sep must be one ASCII character, or 'tab', not {self.separator!r}."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise SplitError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
            ) from None


def read_records(
    location: FsPath,
    dialect: Dialect,
    chunk: int = _CHUNK,
    *,
    check: Literal["none", "line breaks", "all"] = "line breaks",
) -> Generator[list[str], None, None]:
    """Yield runs of records with their line ends, the header first, and no blank lines.

    `check` says which records must be properly quoted. A stray quote can swallow the next rows.
    """
    separator = re.escape(dialect.separator)
    # A quote opens a cell only at the cell's start; elsewhere it is a character, as in 5".
    inside = rf"[^{separator}\r\n]"
    record = re.compile(rf'(?>(?:[^"\r\n]+|(?<!{inside}){_QUOTED}(?:"|\Z)|")+)(?:\r\n?|\n)?')
    if not dialect.quotes:
        record, check = re.compile(r"[^\r\n]+(?:\r\n?|\n)?"), "none"
    cell = rf'(?:{_QUOTED}"|(?!"){inside}*)'
    well_formed = re.compile(rf"{cell}(?:{separator}{cell})*[\r\n]*")
    blank = f"{dialect.separator} \t\r\n"

    def checked(records: list[str], quoted: bool) -> list[str]:
        for text in records if quoted and check != "none" else ():
            body = text.rstrip("\r\n")
            spans_lines = "\n" in body or "\r" in body
            if (spans_lines or check == "all") and not well_formed.fullmatch(text):
                raise _unclosed_quote(location, text)
            # Lines with equally many tabs are rows, in a file that was written without quoting.
            tabs = {line.count("\t") for line in body.splitlines()} if spans_lines else {0}
            if dialect.separator == "\t" and len(tabs) == 1 and tabs != {0}:
                raise _unclosed_quote(location, text)
        return [text for text in records if text.lstrip(blank)]

    rest = ""
    for text in _decoded_chunks(location, dialect, chunk):
        text = rest + text
        records = record.findall(text)
        # The last record may go on in the next chunk.
        rest = text[text.rindex(records.pop()) :] if records else ""
        if len(rest) > _LONGEST_RECORD:
            raise _unclosed_quote(location, rest)
        yield checked(records, '"' in text)
    last = record.findall(rest + "\nend")
    if last[-1] == "end":
        last.pop()
    elif check != "none":
        raise _unclosed_quote(location, rest)
    yield checked(last, True)


def _unclosed_quote(location: FsPath, text: str) -> SplitError:
    return SplitError(
        f"{location} has a quote that is not closed at its cell's end, or a record of over 16 "
        f"million characters, starting at {text[:60]!r}. Close the quote and double any quote in "
        "a cell or, if quotes are ordinary characters here, pass --no-quotes."
    )


def _decoded_chunks(location: FsPath, dialect: Dialect, chunk: int) -> Iterator[str]:
    is_utf8 = codecs.lookup(dialect.encoding).name == "utf-8"
    with ExitStack() as stack:
        stream = stack.enter_context(
            _decompressed(location, stack.enter_context(location.open("rb")))
        )
        text = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else dialect.encoding, newline="")
        try:
            for _ in range(dialect.skip_rows):
                if not text.readline():
                    return
            while characters := text.read(chunk):
                if "\0" in characters[:64]:
                    raise UnicodeError("it holds zero bytes")
                yield characters
        except UnicodeError as error:
            raise SplitError(
                f"{location} is not {dialect.encoding} text ({error}). Name its encoding with "
                "--encoding, such as cp1252 or utf-16."
            ) from None


def _decompressed(location: FsPath, stream: Any) -> Any:
    suffix = location.name.lower().rpartition(".")[2]
    if suffix in _ARROW_CODECS:
        return pa.CompressedInputStream(stream, _ARROW_CODECS[suffix])
    if suffix != "zip":
        return lzma.open(stream) if suffix == "xz" else stream
    archive = zipfile.ZipFile(stream)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise SplitError(f"{location} holds {len(names)} files, not one. Unpack it first.")
    return archive.open(names[0])

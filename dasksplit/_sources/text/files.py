"""Read a text file as UTF-8 bytes, whatever its compression and encoding."""

from __future__ import annotations

import codecs
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._sources.discovery.formats import COMPRESSED
from dasksplit._storage.paths import FsPath

_ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_HEAD_BYTES = 2**18
_HEAD_LINES = 3
_LONGEST_HEAD = 2**24


@dataclass(frozen=True)
class Head:
    """The first whole lines of a file, in UTF-8 and with any byte-order mark."""

    text: bytes
    encoding: str
    is_all: bool  # Whether this is the whole file.


def check_encoding(encoding: str | None) -> None:
    """Raise if the name is not that of a known text encoding."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        raise SplitError(
            f"The encoding {encoding!r} is not known. Try utf-8, cp1252 or utf-16."
        ) from None


def can_seek(location: FsPath, encoding: str) -> bool:
    """Tell whether a file can be read from any offset."""
    is_compressed = location.name.lower().endswith(COMPRESSED)
    return _is_utf8(encoding) and not is_compressed and not _is_on_the_web(location)


def read_head(location: FsPath, encoding: str | None, lines_above: int = 0) -> Head:
    """Read the start of a file. Without an encoding, its byte-order mark decides."""
    with open_bytes(location) as stream:
        start = b""
        # A read may return fewer bytes than requested.
        while more := stream.read(_HEAD_BYTES - len(start)):
            start += more
        encoding = encoding or json.detect_encoding(start)
        text, is_all = b"", True
        for chunk in _as_utf8(location, _chunks(stream, _HEAD_BYTES, start), encoding):
            text += chunk
            enough = max(text.count(b"\n"), text.count(b"\r")) > lines_above + _HEAD_LINES
            if len(start) == _HEAD_BYTES and (enough or len(text) > _LONGEST_HEAD):
                text, is_all = text[: (text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1)], False
                break
    if b"\0" in text[:64] and b"\0" in text.splitlines()[0]:
        raise not_text(location, encoding, "it holds zero bytes")
    return Head(text, encoding, is_all)


@contextmanager
def open_text(
    location: FsPath, encoding: str, start: int, size: int
) -> Iterator[Callable[[bytes], bytes]]:
    """Open a file as UTF-8 at offset `start`, and yield a function that reads it in chunks.

    The function takes the unconsumed end of the previous chunk, and returns it followed by the next
    chunk of about `size` bytes.
    """
    with open_bytes(location) as stream:

        def read_again(left: bytes) -> bytes:
            # Reading the leftover bytes again is cheaper than concatenating, which copies the
            # chunk.
            stream.seek(stream.tell() - len(left))
            return bytes(stream.read(len(left) + size))

        if can_seek(location, encoding):
            stream.seek(start)
            yield read_again
        else:
            chunks = _skipping(_as_utf8(location, _chunks(stream, size), encoding), start)
            yield lambda left: left + next(chunks, b"")


def _skipping(chunks: Iterator[bytes], count: int) -> Iterator[bytes]:
    """Yield the chunks without their first `count` bytes in total."""
    for chunk in chunks:
        if count < len(chunk):
            yield chunk[count:]
        count = max(count - len(chunk), 0)


def not_text(location: FsPath, encoding: str, reason: object) -> SplitError:
    """Return the error for a file that is not valid text in the given encoding."""
    return SplitError(
        f"{location} is not {encoding} text ({reason}). Pass its encoding (--encoding), such "
        "as cp1252 or utf-16."
    )


@contextmanager
def open_bytes(location: FsPath) -> Iterator[Any]:
    """Open a file for reading, and decompress it according to its extension."""
    if _is_on_the_web(location) and not location.name.lower().endswith(".zip"):
        # Stream the file, without range requests.
        opened = location.fs.open(location.path, "rb", block_size=0)
    else:
        opened = location.open("rb")
    with opened as file, _decompressed(location, file) as stream:
        yield stream


def _is_on_the_web(location: FsPath) -> bool:
    # Not every web server supports range requests.
    return location.path.startswith(("http://", "https://"))


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _chunks(stream: Any, size: int, first: bytes = b"") -> Iterator[bytes]:
    yield first
    while chunk := stream.read(size):
        yield chunk


def _as_utf8(location: FsPath, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        yield from (
            chunks if _is_utf8(encoding) else map(str.encode, codecs.iterdecode(chunks, encoding))
        )
    except UnicodeError as error:
        raise not_text(location, encoding, error) from None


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

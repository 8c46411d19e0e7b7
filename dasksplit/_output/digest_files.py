"""Read and write digest files, which are divided into slots that can be read separately.

A file holds rows of 64-bit words. It starts with an index: the number of the first row of each
slot, and then the total number of rows. Digests are sorted, and their highest bits choose the slot,
so equal digests have the same slot in every file.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._storage.paths import FsPath

_SLOT_BITS = 10
SLOTS = 2**_SLOT_BITS
ROWS_AT_ONCE = 2**21  # The target number of rows in one file, and in one task's range of slots.
_WORD = np.dtype("<u8")


@dataclass(frozen=True)
class SlotFile:
    """A file with `rows` rows of `width` words each, divided into `slots` slots."""

    location: FsPath
    rows: int
    width: int
    slots: int = SLOTS

    @classmethod
    def write(cls, folder: FsPath, words: Array, slot_of_row: Array, slots: int) -> SlotFile:
        """Write rows, which must be sorted by slot, to a new file with a random name."""
        location = folder / f"{uuid.uuid4().hex}.tmp"
        starts = slot_of_row.searchsorted(np.arange(slots + 1, dtype=slot_of_row.dtype))
        with location.open("wb") as stream:
            for part in (starts, words):
                stream.write(np.ascontiguousarray(part, _WORD).reshape(-1).view(np.uint8).data)
        return cls(location, len(words), words.shape[1], slots)

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return _WORD.itemsize * (self.slots + 1 + self.rows * self.width)

    def read(self, slots: range) -> Array:
        """Return the rows of consecutive slots."""
        first, *_, end = self._words(slots.start, slots.stop + 1).tolist()
        start, stop = (self.slots + 1 + row * self.width for row in (first, end))
        return self._words(start, stop).reshape(-1, self.width)

    def _words(self, start: int, stop: int) -> Array:
        if start == stop:
            return np.zeros(0, _WORD)
        ends = _WORD.itemsize * start, _WORD.itemsize * stop
        return np.frombuffer(self.location.read(*ends), _WORD)


@dataclass
class DigestWriter:
    """Buffers rows that start with a digest, and writes them to sorted files of bounded size."""

    folder: FsPath
    files: list[SlotFile] = field(default_factory=list)
    _waiting: list[Array] = field(default_factory=list)
    _rows: int = 0

    def add(self, words: Array) -> None:
        """Buffer rows, and write a file if the buffer is full."""
        self._waiting.append(words)
        self._rows += len(words)
        if self._rows >= ROWS_AT_ONCE:
            self.flush()

    def flush(self) -> list[SlotFile]:
        """Write the buffered rows, and return all files written so far."""
        if self._rows:
            words = np.concatenate(self._waiting)
            self._waiting, self._rows = [], 0
            words = words.take(words[:, 0].argsort(), axis=0)
            slots = words[:, 0] >> np.uint64(64 - _SLOT_BITS)
            self.files.append(SlotFile.write(self.folder, words, slots, SLOTS))
        return self.files

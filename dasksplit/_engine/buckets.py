"""Hold the rows of 64-bit words that tasks exchange by bucket, in memory or spilled to disk."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._engine.scratch import ScratchFile
from dasksplit._engine.source import Source

# Words beyond this size, over all tasks, are spilled to disk. Dask's own spilling would not free
# them, because the tasks of an exchange pass on the same arrays.
_BYTES_IN_MEMORY = 2**28
_SMALL_BYTES = 2**14
_STORED_BYTES_PER_BUCKET = 2**27


@dataclass(frozen=True)
class Words:
    """A two-dimensional array of words or, if it was spilled, a file and an offset in it."""

    shape: tuple[int, ...]
    data: Array | tuple[ScratchFile, int]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_spilled(self) -> bool:
        """Whether the words are in a file."""
        return not isinstance(self.data, np.ndarray)

    @property
    def nbytes(self) -> int:
        """The size of the words, wherever they are."""
        return 8 * self.shape[0] * self.shape[1]

    def __sizeof__(self) -> int:  # Dask uses this to decide when a worker should spill.
        return 0 if self.is_spilled else self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        # Another worker cannot read the file, so it gets the words and spills them itself.
        if self.is_spilled:
            return _spilled_again, (self.load(),)
        return Words, (self.shape, self.data)

    def load(self) -> Array:
        """Return the array."""
        if isinstance(self.data, np.ndarray):
            return self.data
        file, offset = self.data
        count = self.shape[0] * self.shape[1]
        return np.fromfile(file.path, np.uint64, count, offset=offset).reshape(self.shape)


def _spilled(arrays: Sequence[Array]) -> list[Words]:
    stored, scratch = [], ScratchFile("dasksplit-words-")
    with open(scratch.path, "wb") as file:
        for array in arrays:
            stored.append(Words(array.shape, (scratch, file.tell())))
            file.write(np.ascontiguousarray(array).data)
    return stored


def _spilled_again(array: Array) -> Words:
    return _spilled([array])[0] if array.nbytes > _SMALL_BYTES else Words(array.shape, array)


def loaded(pieces: Iterable[Words], width: int) -> Array:
    """Concatenate those of the pieces whose rows have `width` words."""
    arrays = (piece.load() for piece in pieces if piece.shape[1] == width)
    return np.concatenate([np.zeros((0, width), np.uint64), *arrays])


def loaded_values(pieces: Iterable[Words]) -> list[Any]:
    """Return the values that `Outbox.send_values` has sent."""
    return [pickle.loads(piece.load().data) for piece in pieces]


@dataclass(frozen=True)
class Buckets:
    """The number of buckets, and the bytes that a task keeps in memory before it spills."""

    count: int
    allowance: int

    def numbers(self, hashes: Array) -> Array:
        """Return the bucket of each hash."""
        return ((hashes >> np.uint64(32)) * np.uint64(self.count) >> np.uint64(32)).view(np.int64)

    def store(self, arrays: Sequence[Array], earlier_bytes: int = 0) -> list[Words]:
        """Keep some arrays. `earlier_bytes` is what the same task has stored before."""
        if earlier_bytes + sum(a.nbytes for a in arrays) <= self.allowance:
            # A view would keep the rows of all other buckets in memory.
            return [Words(a.shape, a if a.base is None else a.copy()) for a in arrays]
        return _spilled(arrays)


class Outbox:
    """The pieces that one task sends to each bucket."""

    def __init__(self, buckets: Buckets) -> None:
        self.pieces: list[list[Words]] = [[] for _ in range(buckets.count)]
        self._buckets, self._bytes = buckets, 0

    def send(self, rows: Array, numbers: Array | None = None) -> list[list[Words]]:
        """Add rows to the buckets with these numbers, or by default to those of their first words.

        Return all pieces so far.
        """
        numbers = self._buckets.numbers(rows[:, 0]) if numbers is None else numbers
        arrays = {at: rows.take(chosen, axis=0) for at, chosen in rows_by_code(numbers)}
        return self._add(arrays)

    def send_values(self, values: Mapping[int, Any]) -> None:
        """Add any values to the buckets with these numbers. `loaded_values` reads them."""
        pickles = {at: pickle.dumps(value, protocol=5) for at, value in values.items()}
        padded = {at: data + bytes(-len(data) % 8) for at, data in pickles.items()}
        self._add({at: np.frombuffer(data, np.uint64)[:, None] for at, data in padded.items()})

    def _add(self, arrays: Mapping[int, Array]) -> list[list[Words]]:
        stored = self._buckets.store(list(arrays.values()), self._bytes)
        for at, piece in zip(arrays, stored, strict=True):
            self.pieces[at].append(piece)
        self._bytes += sum(array.nbytes for array in arrays.values())
        return self.pieces


def buckets_for(sources: Sequence[Source], tasks_per_bucket: int) -> Buckets:
    """Choose the buckets for a pass over some sources."""
    n_tasks = max(sum(len(source.runs()) for source in sources), 1)
    stored = sum(source.stored_bytes() or 0 for source in sources)
    count = max(n_tasks // tasks_per_bucket, stored // _STORED_BYTES_PER_BUCKET, 2)
    return even_buckets(count, n_tasks)


def even_buckets(count: int, n_tasks: int) -> Buckets:
    """Return buckets for which each of `n_tasks` tasks has an equal share of the memory."""
    return Buckets(count, _BYTES_IN_MEMORY // n_tasks)

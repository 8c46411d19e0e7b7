"""Delivers a reader's rows a window at a time, either in order or shuffled across partitions.

To shuffle, each partition is read once and its rows are divided at random into pieces. The pieces
are stored in a temporary file on the worker. A *round* joins one piece from every partition, so it
is a random sample of all of them::

    partition 0: a a a a a a  ->  [a a] [a] [a a a]        round 0: b a b a b
    partition 1: b b b b b b  ->  [b b b] [b b] [b]        round 1: b a b ...

Only a few rounds are in memory at a time. To limit the disk space and the number of tasks, the
partitions of a large frame are divided into *shuffle groups*, which are shuffled one after another.
Each shuffle group takes partitions from all over the frame.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from dask.optimization import cull

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._engine.futures import Persisted, persist
from dasksplit._engine.memory import release_if_short
from dasksplit._engine.running import unique_name
from dasksplit._engine.scratch import ScratchFile, scratch_folder
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task, inlined
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import Rows, joined
from dasksplit._models.data.threads import thread_count

_ROUND_BYTES = 32 * 2**20
_ROUNDS_AT_ONCE = 3
_MOST_PIECES = 20_000  # In one shuffle group.
_FEWEST_PARTITIONS = 32  # In one shuffle group.
_MOST_PARTITIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Window:
    """The tasks that load one portion of the rows, and that are submitted together.

    Reading is faster than training, so a scheduler that had the whole graph would read all the data
    ahead of time. It is therefore given one window at a time.
    """

    graph: Graph
    parts: list[TaskRef]
    rows: int


def fits_in_one_round(reader: SplitReader, lengths: Array) -> bool:
    """Return whether all of a reader's rows are small enough for one task to keep in memory."""
    return int(lengths.sum()) * reader.row_bytes <= _ROUND_BYTES


def in_order(reader: SplitReader, lengths: Array, order: Sequence[int]) -> Iterator[Window]:
    """Yield windows of whole partitions, in the given order."""
    graph, keys = reader.tasks()
    at_once = min(max(thread_count(), 2), _MOST_PARTITIONS_AT_ONCE)
    # If the partitions share most of their tasks, as they do after a Dask shuffle, every window
    # would recompute those tasks. Use a single window instead.
    if len(cull(graph, keys[:1])[0]) > max(len(graph) // 2, 8):
        at_once = len(order)
    for start in range(0, len(order), at_once):
        partitions = list(order[start : start + at_once])
        wanted = [keys[partition] for partition in partitions]
        rows = int(lengths[partitions].sum())
        yield Window(cull(graph, wanted)[0], list(map(TaskRef, wanted)), rows)


def shuffled_rounds(
    reader: SplitReader, lengths: Array, n_classes: int, seed: list[int]
) -> Iterator[Window]:
    """Yield every row once, in rounds that are shuffled and drawn across partitions."""
    graph, keys = reader.tasks()
    for number, partitions in enumerate(
        _shuffle_groups(lengths, reader.row_bytes, n_classes, seed)
    ):
        rows = int(lengths[partitions].sum())
        rounds = math.ceil(rows * reader.row_bytes / _ROUND_BYTES)
        reads = cull(graph, [keys[partition] for partition in partitions])[0]
        loaded = [TaskRef(keys[partition]) for partition in partitions]
        if rounds == 1:
            whole = add_task(
                reads, unique_name("shuffle"), _shuffle, List(*loaded), [*seed, 2, number, 0]
            )
            yield Window(reads, [whole], rows)
            continue
        pieces = _dealt(reads, dict(zip(partitions, loaded, strict=True)), rounds, seed)
        for start in range(0, rounds, _ROUNDS_AT_ONCE):
            window: Graph = {}
            name = unique_name("shuffle")
            parts = [
                add_task(window, name, _shuffle, List(*pieces.pop(0)), [*seed, 2, number, at])
                for at in range(start, min(start + _ROUNDS_AT_ONCE, rounds))
            ]
            yield Window(window, parts, rows * len(parts) // rounds)


def _dealt(
    graph: Graph, loaded: dict[int, TaskRef], rounds: int, seed: list[int]
) -> list[list[Persisted]]:
    """Read and divide some partitions, and return the pieces of each round."""
    name = unique_name("deal")
    # One task reads and divides, so that no partition waits in memory for its turn.
    dealt = [
        add_task(graph, name, _deal, part, rounds, [*seed, 1, partition])
        for partition, part in zip(loaded, inlined(graph, list(loaded.values())), strict=True)
    ]
    # Dask's work stealing skips tasks of this name, so each piece stays with its file.
    name = unique_name("split-shuffle")
    pieces = persist(
        graph, [add_task(graph, name, getitem, each, at) for each in dealt for at in range(rounds)]
    )
    return [pieces[at::rounds] for at in range(rounds)]


def _shuffle_groups(
    lengths: Array, row_bytes: int, n_classes: int, seed: list[int]
) -> list[list[int]]:
    """Divide the non-empty partitions into shuffle groups.

    With n groups, each run of n consecutive partitions gives one partition to every group. Each
    group therefore covers the whole frame, even if the data is sorted.
    """
    filled, size = np.flatnonzero(lengths), int(lengths.sum()) * row_bytes
    by_disk = size / setting("mix-size")
    by_tasks = math.sqrt(len(filled) * size / _ROUND_BYTES / _MOST_PIECES)
    most = len(filled) // max(_FEWEST_PARTITIONS, 2 * n_classes)
    count = max(min(math.ceil(max(by_disk, by_tasks)), most), 1)
    runs = np.tile(np.arange(count), (math.ceil(len(filled) / count), 1))
    owners = np.random.default_rng([*seed, 0]).permuted(runs, axis=1).ravel()[: len(filled)]
    return [filled[owners == group].tolist() for group in range(count)]


def _deal(rows: Rows, rounds: int, seed: list[int]) -> list[_Piece]:
    """Divide a partition's rows at random into one piece per round, and write them to a file."""
    release_if_short()
    chosen = dict(rows_by_code(np.random.default_rng(seed).integers(rounds, size=len(rows))))
    pieces = []
    try:
        scratch = ScratchFile("dasksplit-mix-")
        with open(scratch.path, "wb") as file:
            for at in range(rounds):
                piece = pickle.dumps(rows.take(chosen.get(at, np.zeros(0, np.intp))), protocol=5)
                pieces.append(_Piece(scratch, file.tell(), file.write(piece)))
    except OSError as error:
        raise SplitError(
            f"Shuffling the rows needs disk space in {scratch_folder()} ({error.strerror}). "
            "Set Dask's temporary-directory, lower dasksplit.mix-size, or pass shuffle=False."
        ) from None
    return pieces


def _shuffle(pieces: list[Rows | _Piece], seed: list[int]) -> Rows:
    rows = joined([pickle.loads(p.read()) if isinstance(p, _Piece) else p for p in pieces])
    return rows.take(np.random.default_rng(seed).permutation(len(rows)))


@dataclass(frozen=True)
class _Piece:
    """Pickled `Rows` in a temporary file.

    If Dask moves or spills a piece, it turns into those rows. Each piece is a result of its own,
    because a worker that is short of memory would otherwise copy a whole file to read one.
    """

    file: ScratchFile
    start: int
    size: int

    def read(self) -> bytes:
        with open(self.file.path, "rb") as file:
            file.seek(self.start)
            return file.read(self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.read(),)

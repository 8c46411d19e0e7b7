"""Deliver a reader's rows a few at a time: in order, or mixed across partitions.

To mix, each partition is read once and dealt at random into pieces, which wait in a file on its
worker. A round joins one piece of every partition, and so is a fair sample of them all::

    partition 0: a a a a a a  ->  [a a] [a] [a a a]        round 0: b a b a b
    partition 1: b b b b b b  ->  [b b b] [b b] [b]        round 1: b a b ...

Memory holds a few rounds. A large frame is mixed in several stretches, to bound the disk and the
number of tasks; each stretch takes partitions from all over the frame.
"""

from __future__ import annotations

import math
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dask.config
import dask.local
import numpy as np
from dask.base import get_scheduler
from dask.optimization import cull
from dask.system import CPU_COUNT

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._engine.futures import persist
from dasksplit._engine.running import active_client, unique_name
from dasksplit._engine.tasks import Graph, List, TaskRef, add_task
from dasksplit._models.data.readers import SplitReader
from dasksplit._models.data.rows import Rows, joined

_ROUND_BYTES = 32 * 2**20
_ROUNDS_AT_ONCE = 3
_MOST_PIECES = 20_000  # In one stretch.
_FEWEST_PARTITIONS = 32  # In one stretch.
_MOST_PARTITIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Window:
    """Rows that are computed together.

    Reading is faster than learning, and a scheduler would read everything ahead. So it is given
    one window at a time.
    """

    graph: Graph
    parts: list[TaskRef]
    rows: int


def thread_count() -> int:
    """Return how many tasks can run at once."""
    client = active_client()
    if client:
        return max(sum(client.nthreads().values()), 1)
    is_serial = get_scheduler() is dask.local.get_sync
    return 1 if is_serial else int(dask.config.get("num_workers", None) or CPU_COUNT)


def fits_in_one_round(reader: SplitReader, lengths: Array) -> bool:
    """Tell whether a reader's rows are so few that a task can hold them all."""
    return int(lengths.sum()) * reader.row_bytes <= _ROUND_BYTES


def in_order(reader: SplitReader, lengths: Array, order: Sequence[int]) -> Iterator[Window]:
    """Yield whole partitions."""
    graph, keys = reader.tasks()
    at_once = min(max(thread_count(), 2), _MOST_PARTITIONS_AT_ONCE)
    # Partitions that share their tasks, as after a shuffle, would repeat them in every window.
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
                reads, unique_name("mix"), _shuffle, List(*loaded), [*seed, 2, number, 0]
            )
            yield Window(reads, [whole], rows)
            continue
        name = unique_name("deal")
        dealt = [
            add_task(reads, name, _deal, part, rounds, [*seed, 1, partition])
            for partition, part in zip(partitions, loaded, strict=True)
        ]
        files = persist(reads, dealt)
        for start in range(0, rounds, _ROUNDS_AT_ONCE):
            window: Graph = {}
            # Under this name, Dask leaves a task with the worker that has its input.
            take, shuffle, parts = unique_name("split-shuffle"), unique_name("mix"), []
            for at in range(start, min(start + _ROUNDS_AT_ONCE, rounds)):
                pieces = List(*(add_task(window, take, PieceFile.read, file, at) for file in files))
                parts.append(add_task(window, shuffle, _shuffle, pieces, [*seed, 2, number, at]))
            yield Window(window, parts, rows * len(parts) // rounds)


def _shuffle_groups(
    lengths: Array, row_bytes: int, n_classes: int, seed: list[int]
) -> list[list[int]]:
    """Share out the partitions: each run of neighbours gives one to every stretch."""
    filled, size = np.flatnonzero(lengths), int(lengths.sum()) * row_bytes
    by_disk = size / setting("mix-size")
    by_tasks = math.sqrt(len(filled) * size / _ROUND_BYTES / _MOST_PIECES)
    most = len(filled) // max(_FEWEST_PARTITIONS, 2 * n_classes)
    count = max(min(math.ceil(max(by_disk, by_tasks)), most), 1)
    runs = np.tile(np.arange(count), (math.ceil(len(filled) / count), 1))
    owners = np.random.default_rng([*seed, 0]).permuted(runs, axis=1).ravel()[: len(filled)]
    return [filled[owners == group].tolist() for group in range(count)]


def _deal(rows: Rows, rounds: int, seed: list[int]) -> PieceFile:
    chosen = dict(rows_by_code(np.random.default_rng(seed).integers(rounds, size=len(rows))))
    pieces = (rows.take(chosen.get(at, np.zeros(0, np.intp))) for at in range(rounds))
    return PieceFile(pickle.dumps(piece, protocol=5) for piece in pieces)


def _shuffle(pieces: list[Rows], seed: list[int]) -> Rows:
    rows = joined(pieces)
    return rows.take(np.random.default_rng(seed).permutation(len(rows)))


class PieceFile:
    """Pickled pieces in a temporary file, which lasts as long as this object and moves with it."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        folder, self._starts = _temporary_folder(), [0]
        try:
            handle, self._path = tempfile.mkstemp(prefix="dasksplit-mix-", dir=folder)
            weakref.finalize(self, _remove, self._path)
            with open(handle, "wb") as file:
                for piece in pieces:
                    self._starts.append(self._starts[-1] + file.write(piece))
        except OSError as error:
            raise SplitError(
                f"Mixing the rows needs room in {folder} ({error.strerror}). Set Dask's "
                "temporary-directory, lower dasksplit.mix-size, or pass shuffle=False."
            ) from None

    def read(self, piece: int) -> Rows:
        """Return one piece."""
        rows: Rows = pickle.loads(self._bytes(piece))
        return rows

    def _bytes(self, piece: int) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(self._starts[piece])
            return file.read(self._starts[piece + 1] - self._starts[piece])

    def __reduce__(self) -> tuple[Any, ...]:
        return PieceFile, ([self._bytes(piece) for piece in range(len(self._starts) - 1)],)


def _temporary_folder() -> str:
    from distributed import get_worker

    with suppress(ValueError):  # Dask clears a worker's folder even if the worker is killed.
        return str(get_worker().local_directory)
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)

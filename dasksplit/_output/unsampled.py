"""Append to an output of dasksplit 0.1, whose mark has neither a shape nor fingerprints."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit._output.journal import HeldOutput
from dasksplit._output.staging import Staged, Stager
from dasksplit._output.tables import Shape
from dasksplit._storage.layout import Mark, part_number
from dasksplit._storage.paths import FsPath

_COMPARED_ROWS, _COMPARED_BYTES = 1000, 2**16


def upgraded(held: HeldOutput) -> Mark:
    """Complete the mark from the footer or the header of one file."""
    files, separator = held.mark["files"], held.mark["separator"]
    first = held.location / files[0]["path"]
    extension = first.name.rpartition(".")[2]
    with first.fs.open(first.path, "rb") as stream:
        if separator:
            lines = io.TextIOWrapper(stream, "utf-8", newline="")
            shape = Shape(extension, separator, next(csv.reader(lines, delimiter=separator)), None)
        else:
            parquet = pq.ParquetFile(stream)
            int96 = any(leaf.physical_type == "INT96" for leaf in parquet.schema)
            shape = Shape(extension, None, parquet.schema_arrow.names, parquet.schema_arrow, int96)
    return held.mark | {"shape": shape.to_json(), "partitions": [], "unsampled": len(files)}


def same_rows(out: FsPath, mark: Mark, stager: Stager, staged: Staged) -> set[int]:
    """Return the staged partitions that are among the first `mark["unsampled"]` files.

    Only where a partition has the same rows in every fold as an old one is an old file opened.
    """
    old = defaultdict(list)
    files = mark["files"][: mark.get("unsampled", 0)]
    for sizes, path in _by_partition((file["path"], file["rows"]) for file in files).values():
        old[sizes].append(out / path)
    attempts = {receipt.path: stager.attempts / receipt.staged for receipt in staged.receipts}
    new = _by_partition((receipt.path, receipt.rows) for receipt in staged.receipts)
    text = stager.sink.separator is not None
    return {
        number - stager.first_number
        for number, (sizes, path) in new.items()
        if any(_start_alike(attempts[path], file, text) for file in old.get(sizes, ()))
    }


def _by_partition(files: Iterable[tuple[str, int]]) -> dict[int, tuple[frozenset[object], str]]:
    """Return each partition's rows by folder, and its first file."""
    rows: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    first: dict[int, str] = {}
    for path, count in sorted(files):
        rows[part_number(path)][path.rpartition("/")[0]] += count
        first.setdefault(part_number(path), path)
    return {number: (frozenset(rows[number].items()), path) for number, path in first.items()}


def _start_alike(one: FsPath, other: FsPath, text: bool) -> bool:
    with one.open("rb") as a, other.open("rb") as b:
        if text:
            starts = [stream.read(_COMPARED_BYTES) for stream in (a, b)]
            return max(starts, key=len).startswith(min(starts, key=len))
        batches = [next(pq.ParquetFile(stream).iter_batches(_COMPARED_ROWS)) for stream in (a, b)]
    rows = min(map(len, batches))
    # pandas takes NaN for equal to itself, which Arrow does not.
    frames = [pa.table(batch[:rows]).to_pandas(ignore_metadata=True) for batch in batches]
    return bool(frames[0].equals(frames[1]))

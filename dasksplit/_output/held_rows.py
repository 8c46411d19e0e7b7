"""Read an existing output's data files, to get their shape and the digests of their rows.

A first write stores no digests. The first append computes them from the data files and stores them
for later appends.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import ArrowBlock
from dasksplit._engine.source import Partitions
from dasksplit._output.digest_files import ROWS_AT_ONCE, DigestWriter, SlotFile
from dasksplit._output.row_values import WORDS, RowValues, checksum
from dasksplit._output.tables import Shape
from dasksplit._sources import registry
from dasksplit._sources.base import FileSource, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._storage.layout import Manifest, digests_name, split_number
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import UNNAMED_INDEX

_FEWEST_TASKS = 8


@dataclass
class HeldDigests:
    """The digests of an output's rows.

    `files` pairs each digest file with its split. `checksums` maps an input's number in the
    manifest to the partial checksums of the rows that came from it.
    """

    files: list[tuple[int, SlotFile]] = field(default_factory=list)
    checksums: dict[int, list[Array]] = field(default_factory=lambda: defaultdict(list))

    def moves(self, attempts: FsPath) -> dict[str, str]:
        """Return the final name of each file that is still staged."""
        staged = (file for _, file in self.files if attempts.holds(file.location))
        return {file.location.name: _final_name(file) for file in staged}

    def to_json(self) -> list[dict[str, Any]]:
        """Return the files as a manifest lists them."""
        return [
            {"path": _final_name(file), "split": split, "rows": file.rows, "words": file.width}
            for split, file in self.files
        ]


def _final_name(file: SlotFile) -> str:
    name = file.location.name
    return digests_name(name.removesuffix(".tmp")) if name.endswith(".tmp") else name


def held_digests(
    out: FsPath, manifest: Manifest, values: RowValues, attempts: FsPath
) -> HeldDigests:
    """Return an output's digests. If any digest file is missing, compute and stage them all."""
    found = out.files()
    stored = [
        (each["split"], SlotFile(out / each["path"], each["rows"], each["words"]))
        for each in manifest.get("digests", ())
    ]
    if stored and all(found.get(f.location.name, {}).get("size") == f.size for _, f in stored):
        return HeldDigests(stored)
    files = [
        DataFile.listed(out / each["path"], found[each["path"]], {}) for each in manifest["files"]
    ]
    return digest_files(files, manifest["files"], values, attempts)


def open_files(
    files: list[DataFile], extension: str, separator: str | None, quotes: str | None
) -> FileSource:
    """Open data files of an output. Its text files are always UTF-8 with no title lines."""
    options = ReadOptions(
        extension, separator=separator, encoding="utf-8", skip_rows=0, quotes=quotes
    )
    source = registry.open_files(files[0].location.parent, files, options)
    source.settle_columns()
    return source


def stored_shape(out: FsPath, manifest: Manifest) -> Shape:
    """Return an output's shape. Format 1 may not record it, and then it is read from a file."""
    if "shape" in manifest:
        return Shape.from_json(manifest["shape"])
    source = open_first_file(out, manifest, None)
    return Shape.of(source.sink, source.declared)


def open_first_file(out: FsPath, manifest: Manifest, quotes: str | None) -> FileSource:
    """Open the first data file in an output's manifest."""
    first = out / manifest["files"][0]["path"]
    file = DataFile.listed(first, first.fs.info(first.path), {})
    return open_files([file], first.name.rpartition(".")[2], manifest["separator"], quotes)


def open_all_files(out: FsPath, manifest: Manifest) -> FileSource:
    """Open the data files in an output's manifest as one table."""
    shape, found = stored_shape(out, manifest), out.files()
    paths = [each["path"] for each in manifest["files"]]
    files = [DataFile.listed(out / path, found[path], {}) for path in paths]
    return open_files(files, shape.extension, shape.separator, shape.quotes)


def digest_files(
    files: list[DataFile],
    entries: Sequence[Manifest],
    values: RowValues,
    attempts: FsPath,
    *,
    with_labels: bool = True,
) -> HeldDigests:
    """Digest data files, given their entries in the manifest."""
    shape = values.shape
    source = open_files(files, shape.extension, shape.separator, shape.quotes)
    partitions = defaultdict(list)
    for at, piece in enumerate(source.pieces):
        partitions[piece.file.location.path].append(at)
    has_labels = with_labels and any(name.startswith(UNNAMED_INDEX) for name in shape.columns)

    calls, splits = [], []
    for split, run in _runs(entries):
        origins = [pair for at in run for pair in entries[at].get("origins", {}).items()]
        digest = partial(_digest_run, values, attempts, WORDS if has_labels else 2, origins)
        calls.append((digest, [n for at in run for n in partitions[files[at].location.path]]))
        splits.append(split)
    held = HeldDigests()
    for split, (written, checksums) in zip(splits, source.map_runs("digest", calls), strict=True):
        held.files += [(split, file) for file in written]
        for number, words in checksums:
            held.checksums[number].append(words)
    return held


def _runs(entries: Sequence[Manifest]) -> Iterator[tuple[int, list[int]]]:
    """Group the data files into tasks, and yield each group's split and positions in `entries`.

    A group has files of one split only, with about as many rows as one digest file holds at most.
    """
    total = sum(entry["rows"] for entry in entries)
    most = min(max(total // _FEWEST_TASKS, ROWS_AT_ONCE // 8), ROWS_AT_ONCE)
    by_split = defaultdict(list)
    for at, entry in enumerate(entries):
        by_split[split_number(entry["path"])].append(at)
    for split, numbers in by_split.items():
        run: list[int] = []
        rows = 0
        for at in numbers:
            if run and rows + entries[at]["rows"] > most:
                yield split, run
                run, rows = [], 0
            run.append(at)
            rows += entries[at]["rows"]
        yield split, run


def _digest_run(
    values: RowValues,
    attempts: FsPath,
    width: int,
    origins: list[tuple[str, int]],
    partitions: Partitions,
) -> tuple[list[SlotFile], list[tuple[int, Array]]]:
    """Digest a group of data files, and return the digest files and checksums by input.

    `origins` says where the rows came from, in order, as pairs of an input number and a row count.
    """
    writer, checksums, waiting = DigestWriter(attempts), [], origins[::-1]
    for _, blocks in partitions:
        for block in blocks:
            assert isinstance(block, ArrowBlock)
            digests = values.digests(block.table)
            writer.add(digests[:, :width])
            while waiting and len(digests):
                number, rows = waiting.pop()
                checksums.append((int(number), checksum(digests[:rows])))
                if rows > len(digests):
                    waiting.append((number, rows - len(digests)))
                digests = digests[rows:]
    return writer.flush(), checksums

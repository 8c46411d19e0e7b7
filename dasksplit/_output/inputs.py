"""The manifest's records of the inputs, which are the files and frames written to an output.

An append uses these records to recognise an input that was written before.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dasksplit._engine.source import Source
from dasksplit._sources.base import FileSource
from dasksplit._storage.layout import Manifest


@dataclass(eq=False)
class Input:
    """A file or a frame, as the manifest records it. `docs/formats.md` explains the fields."""

    path: str | None = None  # A hash of the file's path. None for a frame.
    stamp: str | None = None
    table: str | None = None
    rows: int | None = None  # None if the count is not known, as in format 2.
    dropped: int = 0
    dropping: list[str] = field(default_factory=list)
    checksum: str | None = None
    written: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set."""
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


@dataclass(eq=False)
class Delivery:
    """An input of the current run, with its partitions and the record to put in the manifest."""

    name: str
    partitions: list[int]
    record: Input
    # The stamp as output format 2 computed it, for comparing with older manifests.
    stamp_of_format_2: str | None = None

    def total(self, by_partition: Mapping[int, int]) -> int:
        """Sum a per-partition count over this input's partitions."""
        return sum(by_partition.get(at, 0) for at in self.partitions)


def deliveries_of(source: Source) -> list[Delivery]:
    """Return a delivery for each of a source's files, or a single one for a frame.

    The stamps, which change whenever a file does, are taken now, before any row is read.
    """
    if not isinstance(source, FileSource) or source.is_temporary:
        return [Delivery("the frame", list(range(source.npartitions)), Input())]
    by_path: dict[str, list[int]] = {}
    for at, piece in enumerate(source.pieces):
        by_path.setdefault(piece.file.location.path, []).append(at)
    return [_of_file(source, partitions) for partitions in by_path.values()]


def _of_file(source: FileSource, partitions: list[int]) -> Delivery:
    file, table, live = source.pieces[partitions[0]].file, None, ""
    # A lake table can delete rows without changing the file, so the stamp includes its live rows.
    if source.log:
        table = _digest(source.location)
        live = "".join(_digest(source.live_rows(at)) for at in partitions)
    stamp = file.stamp()
    record = Input(_digest(file.location), _digest((stamp, live)) if stamp else None, table)
    return Delivery(str(file.location), partitions, record, _digest(file.version) + live)


def recorded_inputs(manifest: Manifest) -> list[Input]:
    """Return the inputs that a manifest records, in any version of the output format."""
    if "inputs" in manifest:
        return [Input(**each) for each in manifest["inputs"]]
    files: dict[tuple[str, str], Input] = {}
    for each in manifest.get("partitions", ()):
        if "path" in each:
            first = Input(each["path"], each["version"], each.get("table"))
            record = files.setdefault((each["path"], each["version"]), first)
            record.stamp += each.get("live", "")
    return list(files.values())


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode(errors="backslashreplace")).hexdigest()[:16]

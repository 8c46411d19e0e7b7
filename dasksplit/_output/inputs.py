"""What an output remembers of each file or frame that was written to it."""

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

    path: str | None = None  # A frame has none.
    stamp: str | None = None
    table: str | None = None
    rows: int | None = None  # Format 2 did not record them.
    dropped: int = 0
    dropping: list[str] = field(default_factory=list)
    checksum: str | None = None
    written: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set."""
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


@dataclass(eq=False)
class Delivery:
    """A file or a frame that is being written, with its partitions and its future record."""

    name: str
    partitions: list[int]
    record: Input
    stamp_of_format_2: str | None = None

    def total(self, by_partition: Mapping[int, int]) -> int:
        """Add up a count over the partitions."""
        return sum(by_partition.get(at, 0) for at in self.partitions)


def deliveries_of(source: Source) -> list[Delivery]:
    """List a source's files, or the frame. Stamps are taken now, before any row is read."""
    if not isinstance(source, FileSource) or source.is_temporary:
        return [Delivery("the frame", list(range(source.npartitions)), Input())]
    by_path: dict[str, list[int]] = {}
    for at, piece in enumerate(source.pieces):
        by_path.setdefault(piece.file.location.path, []).append(at)
    return [_of_file(source, partitions) for partitions in by_path.values()]


def _of_file(source: FileSource, partitions: list[int]) -> Delivery:
    file, table, live = source.pieces[partitions[0]].file, None, ""
    if source.log:  # A deletion changes a file's rows, but not the file.
        table = _digest(source.location)
        live = "".join(_digest(source.live_rows(at)) for at in partitions)
    stamp = file.stamp()
    record = Input(_digest(file.location), _digest((stamp, live)) if stamp else None, table)
    return Delivery(str(file.location), partitions, record, _digest(file.version) + live)


def recorded_inputs(manifest: Manifest) -> list[Input]:
    """Return the inputs of a manifest of any format."""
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

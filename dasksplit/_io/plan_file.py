"""The plan file: a zip of JSON, NumPy arrays and Arrow keys. `docs/formats.md` describes it."""

from __future__ import annotations

import dataclasses
import io
import json
import os
import uuid
import zipfile
import zlib
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._core.binners import HashBinner, QuotaBinner, TableBinner
from dasksplit._core.errors import SplitError
from dasksplit._core.key_table import KeyTable
from dasksplit._core.keys import as_table
from dasksplit._core.labels import Labels
from dasksplit._core.locators import GroupLocator, HashLocator, TimeLocator
from dasksplit._core.positions import PositionLocator
from dasksplit._core.record import Record
from dasksplit._core.rule import Rule, Solution
from dasksplit._core.schemes import KFolds, LeaveOut, Parts, Resamples, Samples, Windows
from dasksplit._io.layout import PLAN, read_mark
from dasksplit._io.storage import Place
from dasksplit._version import __version__

FORMAT_VERSION = 1
_FORMAT = "dasksplit-plan"
_DOCUMENT = "plan.json"

# These names, and the field names of these classes, are the file format.
_KINDS: dict[str, type] = {
    "record": Record,
    "solution": Solution,
    "rule": Rule,
    "key-table": KeyTable,
    "labels": Labels,
    "by-group": GroupLocator,
    "by-hash": HashLocator,
    "by-position": PositionLocator,
    "by-time": TimeLocator,
    "table-bins": TableBinner,
    "quota-bins": QuotaBinner,
    "hash-bins": HashBinner,
    "k-folds": KFolds,
    "samples": Samples,
    "parts": Parts,
    "leave-out": LeaveOut,
    "windows": Windows,
    "resamples": Resamples,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def encode(record: Record) -> bytes:
    """Return the content of a plan file."""
    members: dict[str, bytes] = {}
    plan = _pack(record, members)
    document = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "plan": plan,
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {_DOCUMENT: json.dumps(document, indent=1).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def save(record: Record, place: Place) -> None:
    """Write a plan file, so that a failure leaves an earlier one whole."""
    content = encode(record)
    if not place.local:
        place.write(content)
        return
    if os.path.isdir(place.path):
        raise SplitError(f"{place} is a folder. Give the name of a file for the plan.")
    os.makedirs(place.parent.path, exist_ok=True)
    unfinished = place.parent / f".{uuid.uuid4().hex}.dasksplit"
    try:
        unfinished.write(content)
        os.replace(unfinished.path, place.path)
    finally:
        if unfinished.exists():
            os.remove(unfinished.path)


def load(place: Place) -> Record:
    """Read a plan file."""
    with place.fs.open(place.path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(_DOCUMENT))
                if document["format"] != _FORMAT:
                    raise KeyError(_FORMAT)
                if document["version"] > FORMAT_VERSION:
                    raise SplitError(
                        f"{place} has plan format {document['version']}, and this dasksplit reads "
                        f"up to {FORMAT_VERSION}. It is from a newer version: upgrade dasksplit."
                    )
                record = _unpack(document["plan"], archive)
                if not isinstance(record, Record):
                    raise KeyError("record")
                return record
        except SplitError:
            raise
        except (
            *(zipfile.BadZipFile, zlib.error, pa.ArrowException),
            *(ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError),
        ) as error:
            raise SplitError(
                f"{place} is damaged, or is not a dasksplit plan ({error}). "
                "Copy it again, or make the plan again with the same seed."
            ) from None


def load_with_mark(place: Place) -> tuple[Record, dict[str, Any] | None]:
    """Read a plan file, or the plan and the mark of a complete output."""
    if place.fs.isdir(place.path):
        mark = read_mark(place)
        return load(place / PLAN), mark
    return load(place), None


def refuse_other_file(place: Place) -> None:
    """Refuse to replace something that does not start as a plan file does."""
    if place.fs.isdir(place.path) or _DOCUMENT.encode() not in place.fs.cat_file(place.path, 0, 64):
        raise SplitError(
            f"{place} is not a dasksplit plan, so it is not replaced. Choose a new name."
        )


def _pack(value: Any, members: dict[str, bytes]) -> Any:
    if type(value) in _NAMES:
        fields = {f.name: _pack(getattr(value, f.name), members) for f in dataclasses.fields(value)}
        return {"kind": _NAMES[type(value)], **fields}
    if isinstance(value, list | tuple):
        items = [_pack(item, members) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if not isinstance(value, np.ndarray | pa.Array):
        return value.item() if isinstance(value, np.generic) else value

    content = io.BytesIO()
    if isinstance(value, np.ndarray):
        name = f"{len(members)}.npy"
        np.save(content, value, allow_pickle=False)
    else:
        name, table = f"{len(members)}.arrow", as_table([value])
        with pa.ipc.new_file(content, table.schema) as writer:
            writer.write_table(table)
    members[name] = content.getvalue()
    return {"file": name}


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(_unpack(value["tuple"], archive))
    if "kind" in value:
        fields = {name: _unpack(item, archive) for name, item in value.items() if name != "kind"}
        return _KINDS[value["kind"]](**fields)
    content = archive.read(value["file"])
    if value["file"].endswith(".npy"):
        return np.load(io.BytesIO(content), allow_pickle=False)
    column = pa.ipc.open_file(content).get_batch(0).column(0)
    column.validate(full=True)
    return column

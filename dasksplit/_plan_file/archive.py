"""Read and write plan files, which are zip archives of JSON, NumPy arrays and Arrow arrays.

`docs/plan-format.md` describes the format.
"""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
import zlib
from typing import Any

import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._plan_file import codec, migrations
from dasksplit._rules.solution import Solution
from dasksplit._storage.layout import MANIFEST, PLAN, read_manifest
from dasksplit._storage.paths import FsPath
from dasksplit._version import __version__

_FORMAT = "dasksplit-plan"
_DOCUMENT = "plan.json"
# Matches the zip's first header and the start of plan.json, so it also recognises a truncated plan.
_START = re.compile(rb'PK\x03\x04.{26}plan\.json\{\s*"format": "dasksplit-plan"', re.DOTALL)


def encode(solution: Solution) -> bytes:
    """Return the content of a plan file."""
    members: dict[str, bytes] = {}
    plan = codec.pack(solution, members)
    header = {"format": _FORMAT, "version": migrations.NEWEST, "written_by": __version__}
    document = json.dumps({**header, "about": solution.about, "plan": plan}, indent=1)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {_DOCUMENT: document.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def save(solution: Solution, location: FsPath) -> None:
    """Write a plan file. If the write fails, an existing file is left intact."""
    content = encode(solution)
    # An empty file, such as one made by `tempfile`, is safe to replace.
    if location.exists() and (location.fs.isdir(location.path) or location.fs.size(location.path)):
        refuse_other_file(location)
    if location.local:
        os.makedirs(location.parent.path, exist_ok=True)
    location.replace(content)


def load(location: FsPath) -> Solution:
    """Read a plan file."""
    with location.fs.open(location.path, "rb") as file:
        return _read(file, location)


def decode(content: bytes, location: FsPath) -> Solution:
    """Read a plan from the content of a plan file. `location` is used in error messages."""
    return _read(io.BytesIO(content), location)


def _read(file: Any, location: FsPath) -> Solution:
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != _FORMAT:
                raise KeyError(_FORMAT)
            if document["version"] > migrations.NEWEST:
                raise SplitError(
                    f"{location} has plan format {document['version']}, and this dasksplit "
                    f"reads up to {migrations.NEWEST}. It is from a newer version: upgrade "
                    "dasksplit."
                )
            plan = migrations.to_newest(document["plan"], document["version"])
            solution = codec.unpack(plan, archive.read)
            if not isinstance(solution, Solution):
                raise KeyError("solution")
            solution.note(dict(document.get("about", {})))
            return solution
    except SplitError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, pa.ArrowException),
        *(ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError),
    ) as error:
        raise SplitError(
            f"{location} is damaged, or is not a dasksplit plan ({error}). "
            "Copy it again, or make the plan again with the same seed."
        ) from None


def load_with_manifest(location: FsPath) -> tuple[Solution, dict[str, Any] | None]:
    """Read a plan and its manifest from an output folder. For a plan file, the manifest is None."""
    if location.fs.isdir(location.path):
        manifest = read_manifest(location)
        return load(location / PLAN), manifest
    return load(location), None


def refuse_other_file(location: FsPath) -> None:
    """Raise unless the location is a plan file that does not belong to an output."""
    if location.fs.isdir(location.path):
        raise SplitError(f"{location} is a folder. Give the name of a file for the plan.")
    if location.name == PLAN and (location.parent / MANIFEST).exists():
        raise SplitError(f"{location} belongs to an output. Save the plan outside that folder.")
    if not _START.match(location.read(0, 128)):
        raise SplitError(
            f"{location} is not a dasksplit plan, so it is not replaced. Choose a new name."
        )

"""The names of what an output folder holds, and its completion mark."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from dasksplit._base.errors import SplitError, listed
from dasksplit._storage.paths import FsPath

Mark: TypeAlias = dict[str, Any]  # The content of an output's completion mark.

FORMAT_VERSION = 1
MARK = "_SUCCESS"
PLAN = "_dasksplit.plan"
LOCK = "_dasksplit.lock"
STAGING = "_dasksplit-staging-"
_FORMAT = "dasksplit-output"
_EXTENSION = r"\.(parquet|csv|tsv|jsonl|ndjson|arrow|feather)"
_DATA = re.compile(rf"[^_.].*{_EXTENSION}", re.IGNORECASE)
_PART_NAME = re.compile(rf"part-\d+-\d+-ds[0-9a-f]{{12}}{_EXTENSION}")
# What file managers leave in a folder that they show, and what a killed `FsPath.replace` leaves.
_LITTER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini|\.[0-9a-f]{32}\.dasksplit")
_PART = re.compile(rf"(split=\d+/)?[^/]+=[^/]*/{_PART_NAME.pattern}")


def part_name(partition: int, block: int, run: str, extension: str) -> str:
    """Name a data file. The run's id keeps two runs apart, and tells our files from others'."""
    return f"part-{partition:06d}-{block:05d}-ds{run}.{extension}"


def is_temporary(name: str) -> bool:
    """Tell whether a path in an output belongs to a run that is under way, or died."""
    return name == LOCK or name.startswith(STAGING)


def is_litter(name: str) -> bool:
    """Tell whether a path in an output is a file that nobody made on purpose."""
    return bool(_LITTER.fullmatch(name.rpartition("/")[2]))


def foreign_files(names: Sequence[str]) -> list[str]:
    """Return the paths in a folder that dasksplit did not write."""
    ours = {PLAN, MARK} if PLAN in names else set()
    return [n for n in names if not (n in ours or is_temporary(n) or _PART.fullmatch(n))]


def encode_mark(
    files: list[dict[str, Any]], dropped_rows: int, unused_rows: int, separator: str | None
) -> bytes:
    """Return the content of a completion mark."""
    mark = {"format": _FORMAT, "version": FORMAT_VERSION, "dropped_rows": dropped_rows}
    mark["unused_rows"] = unused_rows
    return json.dumps({**mark, "separator": separator, "files": files}, indent=1).encode()


def read_mark(output: FsPath) -> dict[str, Any]:
    """Return an output's mark, after checking that it has the files listed there and no others."""
    found = {name: info for name, info in output.files().items() if not is_litter(name)}
    try:
        mark: dict[str, Any] = json.loads((output / MARK).read())
        if mark["version"] > FORMAT_VERSION:
            raise SplitError(f"{output} was written by a newer dasksplit. Upgrade dasksplit.")
        promised = {file["path"]: file["bytes"] for file in mark["files"]}
    except SplitError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise SplitError(
            f"{output} has no completion mark of dasksplit ({MARK}): it is not an output, or the "
            "run that wrote it failed or has not finished. Run the split again, with --overwrite."
        ) from None
    held = {name: info["size"] for name, info in found.items() if _DATA.fullmatch(name)}
    if wrong := sorted({name for name, _ in held.items() ^ promised.items()}):
        raise SplitError(
            f"{output} is not as it was written: {listed(wrong, 3)} went missing, changed or was "
            "added. Run the split again, with --overwrite."
        )
    return {"unused_rows": 0, **mark}


def refuse_incomplete(folder: FsPath, names: Sequence[str]) -> None:
    """Refuse files of an unfinished output, whether the folder is, holds or lies inside it."""
    if PLAN in names or any(is_temporary(name) or _PART.fullmatch(name) for name in names):
        read_mark(folder)
        return
    parts = (folder / name for name in names if _PART_NAME.fullmatch(name.rpartition("/")[2]))
    above_folds = {part.parent.parent.path for part in parts}
    for path in {re.sub(r"/split=\d+$", "", path) for path in above_folds}:
        if (FsPath(folder.fs, path) / PLAN).exists():
            read_mark(FsPath(folder.fs, path))

"""Name and recognise the files in an output folder, and read and write its manifest.

The manifest lists the data files. It is written last, so an output without one is incomplete.
`docs/formats.md` describes its entries.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, TypeAlias
from urllib.parse import quote

from dasksplit._base.errors import SplitError, listed
from dasksplit._storage.paths import FsPath

Manifest: TypeAlias = dict[str, Any]  # The parsed JSON of a manifest.

FORMAT_VERSION = 3
MANIFEST = "_SUCCESS"
PLAN = "_dasksplit.plan"
LOCK = "_dasksplit.lock"
STAGING = "_dasksplit-staging-"
# Backups of the plan and the manifest, which exist while an append adds its files.
EARLIER = {PLAN: "_dasksplit-earlier.plan", MANIFEST: "_dasksplit-earlier.mark"}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_FORMAT = "dasksplit-output"
_NUMBER = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+)\s*", re.IGNORECASE)
# Numbers that keep their spelling when a reader parses them from a folder's name.
_PLAIN = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,6}[1-9]")
_EXTENSION = r"\.(parquet|csv|tsv|jsonl|ndjson|arrow|feather)"
_DATA = re.compile(rf"[^_.].*{_EXTENSION}", re.IGNORECASE)
_PART_NAME = re.compile(rf"part-\d+-\d+-ds[0-9a-f]{{12}}(?P<fold>-[\w-]+)?{_EXTENSION}")
_DIGESTS = re.compile(r"_dasksplit-[0-9a-f]{32}\.digests")
# Files that a file manager creates, or that a killed `FsPath.replace` leaves behind.
_LITTER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini|\.[0-9a-f]{32}\.dasksplit")
_PART = re.compile(rf"(split=\d+/)?[^/]+=[^/]*/{_PART_NAME.pattern}")


def folder_name(column: str, fold: object, split: int | None = None) -> str:
    """Name the folder of a fold, or of one side of a split."""
    above = "" if split is None else f"split={split}/"
    return f"{above}{column}={quote(str(fold), safe='')}"


def part_name(partition: int, block: int, run: str, fold: object, extension: str) -> str:
    """Name a data file.

    The run's id keeps the files of two runs apart, and identifies the file as dasksplit's. If the
    fold has a text name, that comes last, because Hugging Face finds train and test by file name.
    """
    named = f"-{re.sub('[^A-Za-z0-9_-]', '_', fold)}" if isinstance(fold, str) else ""
    return f"part-{partition:06d}-{block:05d}-ds{run}{named}.{extension}"


def names_its_fold(name: str) -> bool:
    """Tell whether a data file's name ends with the name of its fold."""
    found = _PART.fullmatch(name)
    return bool(found and found["fold"])


def digests_name(identifier: str) -> str:
    """Name a digest file. The leading underscore makes readers of the data skip it."""
    return f"_dasksplit-{identifier}.digests"


def is_digests(name: str) -> bool:
    """Tell whether a path in an output is a digest file."""
    return bool(_DIGESTS.fullmatch(name))


def check_fold_names(names: Sequence[str]) -> None:
    """Refuse part names that would share a folder, or that readers would parse differently."""
    seen: dict[object, str] = {}
    for name in names:
        is_number = bool(_NUMBER.fullmatch(name))
        if name.upper() in (HIVE_NULL, "NULL") or (is_number and not _PLAIN.fullmatch(name)):
            raise SplitError(
                f"Readers would take a part called {name!r} for "
                f"{'a number, and change it' if is_number else 'a null'}. Choose another name."
            )
        if (first := seen.setdefault(name.casefold(), name)) != name:
            raise SplitError(
                f"The parts {first!r} and {name!r} would share a folder on Windows and macOS. "
                "Choose names that differ in more than letter case."
            )


def is_part(name: str) -> bool:
    """Tell whether a path in an output is a data file that dasksplit wrote."""
    return bool(_PART.fullmatch(name))


def is_part_name(name: str) -> bool:
    """Tell whether a file name, without its folders, is that of a data file from dasksplit."""
    return bool(_PART_NAME.fullmatch(name))


def part_number(name: str) -> int:
    """Return the number of the first partition in a data file."""
    return int(name.rpartition("/")[2].split("-")[1])


def split_number(name: str) -> int:
    """Return the split that a path in an output belongs to, or 0 if there is a fold column."""
    found = re.match(r"split=(\d+)", name)
    return int(found[1]) if found else 0


def is_temporary(name: str) -> bool:
    """Tell whether a path in an output is the lock or a staged file of a running or dead run."""
    return name == LOCK or name.startswith(STAGING)


def is_litter(name: str) -> bool:
    """Tell whether a path in an output is a stray file, such as .DS_Store, that can be ignored."""
    return bool(_LITTER.fullmatch(name.rpartition("/")[2]))


def foreign_files(names: Sequence[str]) -> list[str]:
    """Return the paths in a folder that dasksplit did not write."""
    ours = {PLAN, MANIFEST, *EARLIER.values()} if PLAN in names else set()
    return [n for n in names if not (n in ours or is_temporary(n) or is_part(n) or is_digests(n))]


def encode_manifest(manifest: Manifest) -> bytes:
    """Serialise a manifest, with the current format name and version first."""
    header = {"format": _FORMAT, "version": FORMAT_VERSION}
    # One line for each entry. With `indent`, the json module would use its slow encoder.
    entries = (header | manifest | header).items()
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in entries)
    return ("{\n" + ",\n".join(lines) + "\n}").encode()


def read_manifest(output: FsPath) -> dict[str, Any]:
    """Read an output's manifest, and check that the data files and their sizes match it."""
    found = {name: info for name, info in output.files().items() if not is_litter(name)}
    if MANIFEST not in found and EARLIER[MANIFEST] in found:
        raise unfinished_append(output)
    try:
        manifest: dict[str, Any] = json.loads((output / MANIFEST).read())
        if manifest["version"] > FORMAT_VERSION:
            raise SplitError(f"{output} was written by a newer dasksplit. Upgrade dasksplit.")
        recorded = {file["path"]: file["bytes"] for file in manifest["files"]}
    except SplitError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise SplitError(
            f"{output} has no completion mark of dasksplit ({MANIFEST}): it is not an output, "
            "or the run that wrote it failed or has not finished. Run the split again, with "
            "overwrite=True (--overwrite)."
        ) from None
    held = {name: info["size"] for name, info in found.items() if _DATA.fullmatch(name)}
    if wrong := sorted({name for name, _ in held.items() ^ recorded.items()}):
        raise SplitError(
            f"{output} is not as it was written: {listed(wrong, 3)} went missing, changed or was "
            "added. Run the split again, with overwrite=True (--overwrite)."
        )
    return {"unused_rows": 0, "only": None, "unwritten": {}, **manifest}


def unfinished_append(output: FsPath) -> SplitError:
    """Return the error for an output with an unfinished append."""
    return SplitError(
        f"{output} has no completion mark ({MANIFEST}): an append to it is unfinished. If that "
        "is no longer running, run it again with append=True (--append). No earlier row is lost."
    )


def refuse_incomplete(folder: FsPath, names: Sequence[str]) -> None:
    """Raise if any of a folder's files, given as `names`, belongs to an incomplete output.

    The folder may be the output itself, contain it, or be one of its subfolders.
    """
    if PLAN in names or any(is_temporary(name) or _PART.fullmatch(name) for name in names):
        read_manifest(folder)
        return
    parts = (folder / name for name in names if is_part_name(name.rpartition("/")[2]))
    above_folds = {part.parent.parent.path for part in parts}
    for path in {re.sub(r"/split=\d+$", "", path) for path in above_folds}:
        if (FsPath(folder.fs, path) / PLAN).exists():
            read_manifest(FsPath(folder.fs, path))

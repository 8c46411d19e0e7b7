"""Commit an append so that it can be rolled back if the process dies.

While it holds the output's lock, an append backs up the plan and the manifest, and deletes the
manifest. It then moves its files in, writes the new plan, and writes the new manifest last. So an
output with a backup but no manifest has an unfinished append, and the backups restore it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from dasksplit._base.errors import SplitError
from dasksplit._output.lease import lease
from dasksplit._output.publishing import Publisher
from dasksplit._storage.layout import (
    EARLIER,
    LOCK,
    MANIFEST,
    PLAN,
    Manifest,
    is_digests,
    is_part,
    read_manifest,
)
from dasksplit._storage.paths import FsPath


@dataclass(frozen=True)
class HeldOutput:
    """A complete output, as it was when an append began."""

    location: FsPath
    manifest: Manifest
    plan: bytes


def open_for_append(out: FsPath) -> HeldOutput:
    """Read an output's manifest and plan, after rolling back any append that died."""
    if not (out / PLAN).exists():
        raise SplitError(
            f"{out} is not an output of dasksplit, so there is nothing to append to. Correct the "
            "path, or write the first data without append=True (--append)."
        )
    with lease(out / LOCK):
        _undo(Publisher.to(out, overwrite=False))
        return HeldOutput(out, read_manifest(out), (out / PLAN).read())


def commit_append(
    publisher: Publisher, held: HeldOutput, moves: Mapping[str, str], plan: bytes, manifest: bytes
) -> None:
    """Add staged files to the output. Raise if the output has changed since it was opened."""
    out = held.location
    with lease(out / LOCK) as check_held:
        _undo(publisher)
        if read_manifest(out) != held.manifest:
            raise SplitError(
                f"Another run has changed {out} since this one began, so nothing was appended. "
                "Run again."
            )
        try:
            (out / EARLIER[PLAN]).replace(held.plan)
            (out / EARLIER[MANIFEST]).replace((out / MANIFEST).read())
            check_held()
            publisher.delete([MANIFEST])
            publisher.place(moves)
            check_held()
            (out / PLAN).replace(plan)
            check_held()
        except BaseException:
            # Only this run uses these file names, so they can be deleted even if the lock was lost.
            publisher.delete(moves.values())
            check_held()
            _undo(publisher)
            raise
        (out / MANIFEST).replace(manifest)
        _undo(publisher)
        # If the digests were recomputed, delete the old digest files.
        publisher.delete(_listed(held.manifest) - _listed(json.loads(manifest)))
        publisher.sweep()


def _undo(publisher: Publisher) -> None:
    """Roll back an unfinished append, if any, and delete the backups. This is safe to repeat."""
    out = publisher.out
    if (out / EARLIER[MANIFEST]).exists() and not (out / MANIFEST).exists():
        manifest = (out / EARLIER[MANIFEST]).read()
        ours = {name for name in out.files() if is_part(name) or is_digests(name)}
        publisher.delete(ours - _listed(json.loads(manifest)))
        (out / PLAN).replace((out / EARLIER[PLAN]).read())
        (out / MANIFEST).replace(manifest)
    for name in (EARLIER[MANIFEST], EARLIER[PLAN]):
        if (out / name).exists():
            publisher.delete([name])


def _listed(manifest: Manifest) -> set[str]:
    """Return the paths of the data files and digest files that a manifest lists."""
    paths = (file["path"] for file in (*manifest["files"], *manifest.get("digests", ())))
    return {path for path in paths if is_part(path) or is_digests(path)}

"""Add files to an output in such a way that a run which dies can be undone.

Under the output's lock, an append copies the plan and the manifest aside, removes the manifest,
places its files, and writes the new plan and then the new manifest. So an output with the copy and
no manifest is unfinished, and the copies say what it was.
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
    """Read an output's manifest and plan, after undoing any append that died."""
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
    """Place staged files, unless the output has changed since it was opened."""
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
            # These names are this run's alone, so removing them needs no lock.
            publisher.delete(moves.values())
            check_held()
            _undo(publisher)
            raise
        (out / MANIFEST).replace(manifest)
        _undo(publisher)
        # Digests that were made anew replace the old ones.
        publisher.delete(_listed(held.manifest) - _listed(json.loads(manifest)))
        publisher.sweep()


def _undo(publisher: Publisher) -> None:
    """Put back what an unfinished append replaced, and remove the copies. It may be run twice."""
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
    paths = (file["path"] for file in (*manifest["files"], *manifest.get("digests", ())))
    return {path for path in paths if is_part(path) or is_digests(path)}

"""Add files to an output in such a way that a run which dies can be undone.

Under the output's lock, an append copies the plan and the mark aside, removes the mark, places its
files, and writes the new plan and then the new mark. So an output with the copy and no mark is
unfinished, and the copies say what it was.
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
    MARK,
    PLAN,
    Mark,
    is_digests,
    is_part,
    read_mark,
)
from dasksplit._storage.paths import FsPath


@dataclass(frozen=True)
class HeldOutput:
    """A complete output, as it was when an append began."""

    location: FsPath
    mark: Mark
    plan: bytes


def open_for_append(out: FsPath) -> HeldOutput:
    """Read an output's mark and plan, after undoing any append that died."""
    if not (out / PLAN).exists():
        raise SplitError(
            f"{out} is not an output of dasksplit, so there is nothing to append to. Correct the "
            "path, or write the first data without append=True (--append)."
        )
    with lease(out / LOCK):
        _undo(Publisher.to(out, overwrite=False))
        return HeldOutput(out, read_mark(out), (out / PLAN).read())


def commit_append(
    publisher: Publisher, held: HeldOutput, moves: Mapping[str, str], plan: bytes, mark: bytes
) -> None:
    """Place staged files, unless the output has changed since it was opened."""
    out = held.location
    with lease(out / LOCK) as check_held:
        _undo(publisher)
        if read_mark(out) != held.mark:
            raise SplitError(
                f"Another run has changed {out} since this one began, so nothing was appended. "
                "Run again."
            )
        try:
            (out / EARLIER[PLAN]).replace(held.plan)
            (out / EARLIER[MARK]).replace((out / MARK).read())
            check_held()
            publisher.delete([MARK])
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
        (out / MARK).replace(mark)
        _undo(publisher)
        # Digests that were made anew replace the old ones.
        publisher.delete(_listed(held.mark) - _listed(json.loads(mark)))
        publisher.sweep()


def _undo(publisher: Publisher) -> None:
    """Put back what an unfinished append replaced, and remove the copies. It may be run twice."""
    out = publisher.out
    if (out / EARLIER[MARK]).exists() and not (out / MARK).exists():
        mark = (out / EARLIER[MARK]).read()
        ours = {name for name in out.files() if is_part(name) or is_digests(name)}
        publisher.delete(ours - _listed(json.loads(mark)))
        (out / PLAN).replace((out / EARLIER[PLAN]).read())
        (out / MARK).replace(mark)
    for name in (EARLIER[MARK], EARLIER[PLAN]):
        if (out / name).exists():
            publisher.delete([name])


def _listed(mark: Mark) -> set[str]:
    paths = (file["path"] for file in (*mark["files"], *mark.get("digests", ())))
    return {path for path in paths if is_part(path) or is_digests(path)}

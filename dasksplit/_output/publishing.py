"""Stage an output where readers do not see it, and move it into place once it is complete.

A local output is published by renaming a folder. On other filesystems, such as object stores, the
files are copied under a lock and the manifest is written last.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.cluster import check_visible
from dasksplit._output.lease import create, lease
from dasksplit._sources.discovery.files import SourceChangedError
from dasksplit._storage.layout import (
    EARLIER,
    LOCK,
    MANIFEST,
    PLAN,
    STAGING,
    foreign_files,
    is_litter,
    is_temporary,
    unfinished_append,
)
from dasksplit._storage.paths import FsPath

_COPY_PATIENCE = 600.0  # Give up if the server finishes no copy for this many seconds.


class Publisher(ABC):
    """Stages and publishes the files of one run.

    Workers write uniquely named files into the staging folder, `attempts`. A `moves` argument maps
    the names of those files to their final paths in the output.
    """

    attempts: FsPath

    def __init__(self, out: FsPath, overwrite: bool) -> None:
        self.out, self.overwrite = out, overwrite
        self.run = uuid.uuid4().hex[:12]

    @staticmethod
    def to(out: FsPath, overwrite: bool) -> Publisher:
        """Return the publisher that suits the output's filesystem."""
        if out.path.startswith(("http://", "https://")):
            raise SplitError(f"{out} cannot be written to. Choose a folder or object storage.")
        return (_ByRenaming if out.local else _ByCopying)(out, overwrite)

    @property
    def probe(self) -> FsPath:
        """An empty file that shows whether the staging area exists and a worker can see it."""
        return self.attempts / "probe.tmp"

    def check_replaceable(self) -> list[str]:
        """Refuse an output that may not be replaced, and return the files that it holds."""
        if self.out.fs.isfile(self.out.path):
            raise SplitError(f"{self.out} is a file. Choose a new folder for the output.")
        names = [name for name in self.out.files() if not (is_temporary(name) or is_litter(name))]
        if foreign := foreign_files(names):
            raise SplitError(
                f"{self.out} already exists and holds files that dasksplit did not write "
                f"({listed(foreign, 3)}), which are never deleted. Move them, or "
                "choose another folder."
            )
        if EARLIER[MANIFEST] in names and MANIFEST not in names and not self.overwrite:
            raise unfinished_append(self.out)
        # Remote files without a manifest are leftovers of a run that died, so they can be replaced
        # without `overwrite`.
        if names and not self.overwrite and (MANIFEST in names or self.out.local):
            raise SplitError(
                f"{self.out} already exists. Pass overwrite=True (--overwrite) to replace it, "
                "or append=True (--append) to add to it."
            )
        return names

    def check_visible(self) -> None:
        """Refuse a cluster whose workers cannot see the staging area."""
        check_visible(self.out.fs, self.probe.path, f"the folder of the output, {self.out.parent}")

    def check_staged(self, sizes: Mapping[str, int]) -> None:
        """Raise if a staged file is missing, or differs from the size its worker reported."""
        found = self.attempts.files()
        if any(found.get(name, {}).get("size") != size for name, size in sizes.items()):
            raise self.lost_files()

    def lost_files(self) -> SplitError:
        """Return the error for staged files that went missing."""
        return SplitError(
            f"The unfinished files for {self.out} were removed, most likely by another run that "
            "finished the same output first. This run wrote nothing there."
        )

    @contextlib.contextmanager
    def staging(self) -> Iterator[None]:
        """Provide the staging area, and remove it afterwards."""
        try:
            self.begin()
            try:
                yield
            except (FileNotFoundError, SourceChangedError):
                if self.probe.exists():
                    raise
                raise self.lost_files() from None
        finally:
            self.clean_up()

    def delete(self, names: Iterable[str]) -> None:
        """Delete files of the output."""

        def delete(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self.out.fs.rm_file((self.out / name).path)

        _in_parallel(delete, names)

    @abstractmethod
    def begin(self) -> None:
        """Make the staging area, with the probe in it."""

    @abstractmethod
    def place(self, moves: Mapping[str, str]) -> None:
        """Add staged files to the existing output. Each file arrives whole or not at all."""

    @abstractmethod
    def sweep(self) -> None:
        """Remove what any run has staged for this output."""

    @abstractmethod
    def commit(self, moves: Mapping[str, str], plan: bytes, manifest: bytes) -> None:
        """Publish the staged files and the plan as the whole output. The manifest comes last."""

    @abstractmethod
    def commit_files(self, moves: Mapping[str, str]) -> None:
        """Publish the staged files as a new folder that has no plan and no manifest."""

    @abstractmethod
    def clean_up(self) -> None:
        """Remove what is left of the staging area."""


class _ByRenaming(Publisher):
    """Builds a local output in a hidden sibling folder, and then renames it into place."""

    def __init__(self, out: FsPath, overwrite: bool) -> None:
        super().__init__(out, overwrite)
        self._prefix = f".dasksplit-{hashlib.sha256(os.fsencode(out.name)).hexdigest()[:12]}-"
        self._staging = out.parent / f"{self._prefix}{self.run}"
        self.attempts = self._staging / "attempts"

    def check_replaceable(self) -> list[str]:
        if os.path.ismount(self.out.path):
            raise SplitError(f"{self.out} is a mount point. Choose a folder inside it.")
        return super().check_replaceable()

    def begin(self) -> None:
        os.makedirs(self._staging.path)
        _copy_access(self.out, self._staging)
        os.mkdir(self.attempts.path)
        self.probe.write(b"")

    def commit(self, moves: Mapping[str, str], plan: bytes, manifest: bytes) -> None:
        ready = self._gathered(moves)
        (ready / PLAN).write(plan)
        (ready / MANIFEST).write(manifest)
        # Take the lock, so that the output is not replaced while an append is committing to it.
        appendable = (self.out / PLAN).exists()
        with lease(self.out / LOCK) if appendable else contextlib.nullcontext():
            self._swap_in(ready)
        self.sweep()

    def commit_files(self, moves: Mapping[str, str]) -> None:
        self._swap_in(self._gathered(moves))
        self.sweep()

    def _gathered(self, moves: Mapping[str, str]) -> FsPath:
        """Move the staged files into the folder that will become the output."""
        ready = self._staging / "ready"
        os.mkdir(ready.path)
        _copy_access(self.out, ready)
        self._move(moves, ready)
        return ready

    def place(self, moves: Mapping[str, str]) -> None:
        self._move(moves, self.out)

    def _move(self, moves: Mapping[str, str], root: FsPath) -> None:
        for folder in {final.rpartition("/")[0] for final in moves.values()}:
            os.makedirs((root / folder).path, exist_ok=True)
        for staged, final in moves.items():
            os.rename((self.attempts / staged).path, (root / final).path)

    def sweep(self) -> None:
        for name in os.listdir(self.out.parent.path):
            if name.startswith(self._prefix) and not name.endswith(".previous"):
                self._remove(self.out.parent / name)

    def _swap_in(self, ready: FsPath) -> None:
        """Rename `ready` to the output's path. On failure, restore the previous output."""
        previous = self.out.parent / f"{self._prefix}{self.run}.previous"
        try:
            if self.check_replaceable():
                os.rename(self.out.path, previous.path)
            else:
                for folder, _, names in os.walk(self.out.path, topdown=False):
                    for name in filter(is_litter, names):
                        os.remove(os.path.join(folder, name))
                    os.rmdir(folder)
            # This fails if another run has written the output in the meantime.
            os.rename(ready.path, self.out.path)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise SplitError(f"Another run has just written {self.out}.") from None
            raise
        finally:
            if previous.exists() and not self.out.exists():
                os.rename(previous.path, self.out.path)
            self._remove(previous)

    def clean_up(self) -> None:
        self._remove(self._staging)

    def _remove(self, folder: FsPath) -> None:
        # Rename the folder first, so that tasks that still write to it cannot add files during
        # deletion.
        trash = self.out.parent / f"{self._prefix}{uuid.uuid4().hex}"
        with contextlib.suppress(FileNotFoundError):
            os.rename(folder.path, trash.path)
            shutil.rmtree(trash.path, ignore_errors=True)


def _copy_access(folder: FsPath, successor: FsPath) -> None:
    """Give a new folder the owner, group, mode and ACLs of the one that it will replace."""
    with contextlib.suppress(FileNotFoundError):
        if hasattr(os, "chown"):
            # Only root may change the owner, and in a container the owner may have no mapped id.
            with contextlib.suppress(OSError):
                held = os.stat(folder.path)
                os.chown(successor.path, -1, held.st_gid)
                os.chown(successor.path, held.st_uid, -1)
        shutil.copystat(folder.path, successor.path)


class _ByCopying(Publisher):
    """Stages inside the output, in a folder that readers skip, and copies under a lock."""

    def __init__(self, out: FsPath, overwrite: bool) -> None:
        super().__init__(out, overwrite)
        self.attempts = out / f"{STAGING}{self.run}"

    def check_replaceable(self) -> list[str]:
        try:
            return super().check_replaceable()
        except FileNotFoundError:  # A missing prefix lists as empty, so the bucket is missing.
            raise SplitError(
                f"The bucket of {self.out} does not exist. Create it, or correct its name."
            ) from None

    def begin(self) -> None:
        self._make_folder(self.attempts)
        # Create the probe with a conditional write, like the lock, so that a server without
        # conditional writes fails before any work is done.
        create(self.probe, b"")

    def _make_folder(self, folder: FsPath) -> None:
        # Object stores have no folders, and s3fs would create a bucket whose name was mistyped.
        if not getattr(folder.fs, "async_impl", False):
            folder.fs.makedirs(folder.path, exist_ok=True)

    def commit(self, moves: Mapping[str, str], plan: bytes, manifest: bytes) -> None:
        with lease(self.out / LOCK) as check_held:
            previous = self.check_replaceable()
            if not self.probe.exists():
                raise self.lost_files()
            restored = (PLAN, EARLIER[MANIFEST], MANIFEST)
            kept = {name: (self.out / name).read() for name in restored if name in previous}
            try:
                self.delete(name for name in previous if name == EARLIER[MANIFEST])
                self.delete(name for name in kept if name == MANIFEST)
                (self.out / PLAN).write(plan)
                self.place(moves)
                check_held()
            except BaseException:
                # Only this run uses these file names, so they can be deleted even if the lock was
                # lost.
                self.delete(moves.values())
                check_held()
                self.delete([PLAN])
                for name, content in kept.items():
                    (self.out / name).write(content)
                raise
            self.delete(name for name in previous if name not in kept)
            check_held()
            (self.out / MANIFEST).write(manifest)
            self.sweep()

    def commit_files(self, moves: Mapping[str, str]) -> None:
        # Until the staged files are swept away, readers of dasksplit see that this is unfinished.
        with lease(self.out / LOCK):
            self.check_replaceable()
            try:
                self.place(moves)
            except BaseException:
                self.delete(moves.values())
                raise
            self.sweep()

    def sweep(self) -> None:
        self.delete(name for name in self.out.files() if name.startswith(STAGING))
        self.out.forget_listings()

    def place(self, moves: Mapping[str, str]) -> None:
        staged = self.attempts.files()
        _in_parallel(self._copy, moves.items())
        # Azure returns before a copy is done and shows an empty file until then, so wait for the
        # sizes.
        waiting, since = dict(moves), time.monotonic()
        while waiting:
            found, before = self.out.files(), len(waiting)
            waiting = {
                name: final
                for name, final in waiting.items()
                if found.get(final, {}).get("size") != staged[name]["size"]
            }
            if len(waiting) < before:
                since = time.monotonic()
            elif time.monotonic() - since > _COPY_PATIENCE:
                raise SplitError(f"The server did not finish copying files to {self.out}.")
            else:
                time.sleep(0.5)

    def _copy(self, move: tuple[str, str]) -> None:
        staged, final = self.attempts / move[0], self.out / move[1]
        self._make_folder(final.parent)
        self.out.fs.cp_file(staged.path, final.path)

    def clean_up(self) -> None:
        self.delete(f"{self.attempts.name}/{name}" for name in self.attempts.files())


def _in_parallel(function: Callable[[Any], None], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(function, items))

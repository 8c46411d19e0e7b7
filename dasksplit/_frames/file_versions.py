"""Notice files that are rewritten between two computes of a split."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._storage.paths import FsPath, version_of


class FileVersions:
    """The sizes and change times of a frame's files at the moment when it was split."""

    def __init__(self, files: Sequence[FsPath]) -> None:
        self._files = files
        self._versions = self._now()
        self.token = tokenize(repr(self._versions))  # A new split of new files is another frame.

    def _now(self) -> dict[str, tuple[Any, ...]]:
        """Ask for the version of each file. One that is gone fails when Dask reads it."""
        folders = {posixpath.dirname(file.path): file.fs for file in self._files}
        listed: dict[str, Any] = {}
        for folder, fs in folders.items():
            fs.invalidate_cache(folder)
            with suppress(OSError):  # Some stores allow reading but not listing.
                listed |= {each["name"]: each for each in fs.ls(folder, detail=True)}
        found = {}
        for file in self._files:
            with suppress(FileNotFoundError):
                found[file.path] = version_of(listed.get(file.path) or file.fs.info(file.path))
        return found

    def check(self) -> None:
        """Refuse files that have changed since."""
        for path, version in self._now().items():
            if self._versions.get(path, version) != version:
                raise SplitError(
                    f"{path} was rewritten after the frame was split, so train and test may share "
                    "rows. Read and split it again, when nothing writes to it."
                )

"""Detect files that are rewritten between two computes of a split."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._storage.paths import FsPath, version_of


class FileVersions:
    """The sizes and modification times that a frame's files had when it was split."""

    def __init__(self, files: Sequence[FsPath]) -> None:
        self._files = files
        self._versions = self._now()
        # Part of a split's name in Dask, so that a split of rewritten files is a different frame.
        self.token = tokenize(repr(self._versions))

    def _now(self) -> dict[str, tuple[Any, ...]]:
        """Return the current version of each file.

        A missing file is skipped, because Dask raises its own error when it reads that file.
        """
        folders = {posixpath.dirname(file.path): file.fs for file in self._files}
        listed: dict[str, Any] = {}
        for folder, fs in folders.items():
            fs.invalidate_cache(folder)
            with suppress(OSError):  # Some stores allow reading but not listing.
                listed |= {each["name"]: each for each in fs.ls(folder, detail=True)}
        found = {}
        for file in self._files:
            with suppress(FileNotFoundError):
                details = listed.get(file.path)
                # A listing describes a symlink, and not its target.
                is_listed = details and not details.get("islink")
                found[file.path] = version_of(listed[file.path]) if is_listed else file.version()
        return found

    def check(self) -> None:
        """Raise if any file has changed since the frame was split."""
        for path, version in self._now().items():
            if self._versions.get(path, version) != version:
                raise SplitError(
                    f"{path} was rewritten after the frame was split, so train and test may share "
                    "rows. Read and split it again, when nothing writes to it."
                )

"""Temporary files that tasks write, and that last as long as a task's result refers to them."""

from __future__ import annotations

import os
import tempfile
import weakref
from contextlib import suppress

import dask.config

from dasksplit._engine.running import current_worker


class ScratchFile:
    """A new, empty file that is deleted when this object is garbage-collected."""

    def __init__(self, prefix: str) -> None:
        handle, self.path = tempfile.mkstemp(prefix=prefix, dir=scratch_folder())
        os.close(handle)
        weakref.finalize(self, _remove, self.path)


def scratch_folder() -> str:
    """Return the folder for this process's temporary files."""
    # Prefer the worker's folder, which Dask cleans up even if the worker is killed.
    if worker := current_worker():
        return str(worker.local_directory)
    return str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)

"""Check that a cluster can run a job before the job starts."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import cloudpickle
from fsspec.implementations.local import LocalFileSystem

from dasksplit._base.errors import SplitError, listed
from dasksplit._engine.running import active_client
from dasksplit._version import __version__


def check_versions() -> None:
    """Raise if the scheduler or a worker lacks dasksplit, or has a different version of it."""
    client = active_client()
    if client is None:
        return

    # A nested function is pickled by value, so it also runs where dasksplit is not installed.
    def installed_version() -> str:
        try:
            return str(import_module("dasksplit").__version__)
        except (ImportError, AttributeError):
            return "no dasksplit"

    if not client.nthreads():
        # Without workers, every check would pass. Running a trivial task waits for a worker, and
        # makes an adaptive cluster start one.
        client.submit(int, pure=False).result()
    found = client.run(installed_version, on_error="ignore")
    found["the scheduler"] = client.run_on_scheduler(installed_version)
    if wrong := {where: version for where, version in found.items() if version != __version__}:
        versions = " or ".join(sorted(set(wrong.values())))
        raise SplitError(
            f"This client has dasksplit {__version__}, but found {versions} on "
            f"{listed(sorted(wrong), 3)}. Install the same version on the whole cluster."
        )


def check_visible(filesystem: Any, path: str, what: str) -> None:
    """Refuse a cluster whose workers cannot all see a path."""
    client = active_client()
    if client is None:
        return
    # Unpickle the filesystem inside `_access_error`, so that a worker that lacks the filesystem's
    # package can report that.
    found = client.run(_access_error, cloudpickle.dumps(filesystem), path, on_error="ignore")
    if blind := {worker: why for worker, why in sorted(found.items()) if why is not None}:
        raise SplitError(
            f"Workers {listed(list(blind), 3)} cannot see {what} ({next(iter(blind.values()))}). "
            "Use a volume that is mounted at the same path on the client and all workers, or "
            "object storage for which they all have the package and the credentials."
        )


def check_local_source(locations: Iterable[str]) -> None:
    """Raise if a worker cannot see the first of these paths that exists on the client's disk."""
    if path := next(filter(os.path.exists, locations), None):
        check_visible(LocalFileSystem(), os.path.abspath(path), f"the source, {path}")


def _access_error(pickled_filesystem: bytes, path: str) -> str | None:
    """Run on a worker: return why it cannot see the path, or None if it can."""
    try:
        filesystem = pickle.loads(pickled_filesystem)
        filesystem.invalidate_cache()
        filesystem.info(path)
    except FileNotFoundError:
        return "not found"
    except Exception as error:  # Each storage client raises its own errors for denied access.
        return str(error) or type(error).__name__
    return None

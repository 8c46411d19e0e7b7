"""Checks that a cluster can do the job, made before it starts."""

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
    """Refuse a cluster on which dasksplit is missing, or is another version."""
    client = active_client()
    if client is None:
        return

    # Nested, so that it is pickled whole and runs where this module is missing.
    def installed_version() -> str:
        try:
            return str(import_module("dasksplit").__version__)
        except (ImportError, AttributeError):
            return "no dasksplit"

    if not client.nthreads():
        # With no workers every check would pass. A task also makes an adaptive cluster start one.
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
    # Pickled here, so that a worker that lacks the filesystem's package can say so.
    found = client.run(_obstacle, cloudpickle.dumps(filesystem), path, on_error="ignore")
    if blind := {worker: why for worker, why in sorted(found.items()) if why is not None}:
        raise SplitError(
            f"Workers {listed(list(blind), 3)} cannot see {what} ({next(iter(blind.values()))}). "
            "Use a volume that is mounted at the same path on the client and all workers, or "
            "object storage for which they all have the package and the credentials."
        )


def check_local_source(locations: Iterable[str]) -> None:
    """Refuse a cluster whose workers cannot see the first of these paths that is a local one."""
    if path := next(filter(os.path.exists, locations), None):
        check_visible(LocalFileSystem(), os.path.abspath(path), f"the source, {path}")


def _obstacle(pickled_filesystem: bytes, path: str) -> str | None:
    try:
        filesystem = pickle.loads(pickled_filesystem)
        filesystem.invalidate_cache()
        filesystem.info(path)
    except FileNotFoundError:
        return "not found"
    except Exception as error:  # Each storage client has its own errors for no access.
        return str(error) or type(error).__name__
    return None

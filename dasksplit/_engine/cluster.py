"""Checks that a cluster can do the job, made before it starts."""

from __future__ import annotations

from typing import Any

from dasksplit._core.errors import SplitError, listed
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
            import dasksplit

            return dasksplit.__version__
        except (ImportError, AttributeError):
            return "no dasksplit"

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
    seen = client.run(_exists, filesystem, path, on_error="ignore")
    if blind := sorted(worker for worker, exists in seen.items() if not exists):
        raise SplitError(
            f"Workers {listed(blind, 3)} cannot see {what}. Use a volume that is mounted at the "
            "same path on the client and all workers, or object storage that they can all reach."
        )


def _exists(filesystem: Any, path: str) -> bool:
    filesystem.invalidate_cache()
    try:
        return bool(filesystem.exists(path))
    except Exception:  # Each storage client has its own errors for no access.
        return False

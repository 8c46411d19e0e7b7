"""A lock file that expires soon after its holder dies.

The holder keeps rewriting the file from a background thread. Another run may take the lock once the
file's content has not changed for `EXPIRY` seconds.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from dasksplit._base.errors import SplitError
from dasksplit._storage.paths import FsPath

EXPIRY = 20.0  # Seconds without a renewal, after which the holder counts as dead.
# The statuses of a conditional write to a file that already exists.
_TAKEN = (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT)


@contextmanager
def lease(lock: FsPath) -> Iterator[Callable[[], None]]:
    """Acquire a lock and keep renewing it. Yield a function that raises if the lock was lost."""
    owner = uuid.uuid4().hex.encode()
    _acquire(lock, owner)
    released = threading.Event()

    def held() -> bool:
        return (_content(lock) or b"").startswith(owner)

    def renew() -> None:
        while not released.wait(EXPIRY / 5):
            # One failed request must not let the lock of a live run expire.
            with suppress(Exception):
                if not held():
                    return
                lock.replace(owner + uuid.uuid4().hex.encode())

    def check_held() -> None:
        if not held():
            raise SplitError(
                f"Another run took over {lock.parent} while this one stalled. Run again, with "
                "append=True (--append) to add to its output, or overwrite=True (--overwrite) to "
                "replace it."
            )

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield check_held
    finally:
        released.set()
        renewing.join()
        if held():
            lock.fs.rm_file(lock.path)


def _acquire(lock: FsPath, owner: bytes) -> None:
    """Wait until the lock is free or has expired, and take it."""
    # Watch the content instead of a timestamp, so that the machines' clocks need not agree.
    seen, since = None, time.monotonic()
    while True:
        content = _content(lock)
        if content is None:
            if create(lock, owner):
                return
        elif content != seen:
            seen, since = content, time.monotonic()
        elif time.monotonic() - since > EXPIRY:
            with suppress(FileNotFoundError):
                lock.fs.rm_file(lock.path)
        time.sleep(EXPIRY / 100)


def create(lock: FsPath, owner: bytes) -> bool:
    """Create a file atomically unless it exists, and tell whether it was created."""
    try:
        if lock.local:  # For local files, fsspec checks and creates in two steps, which is a race.
            with open(lock.path, "xb") as file:
                file.write(owner)
        else:
            lock.fs.pipe_file(lock.path, owner, mode="create")
    except OSError as error:
        # s3fs raises FileExistsError only if the server words its refusal as AWS does, so check the
        # HTTP status too.
        response = getattr(error.__cause__, "response", None) or {}
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if isinstance(error, FileExistsError) or status in _TAKEN:
            return False
        code = response.get("Error", {}).get("Code")
        if status == HTTPStatus.NOT_IMPLEMENTED or code == "NotImplemented":
            raise SplitError(
                f"The server of {lock} has no conditional writes (If-None-Match), which keep two "
                "runs from mixing their files. Write to a local folder and copy that, or use a "
                "server that has them."
            ) from None
        raise
    return True


def _content(lock: FsPath) -> bytes | None:
    try:
        return lock.read()
    except FileNotFoundError:
        return None

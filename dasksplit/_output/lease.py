"""A lock that outlives its holder only briefly."""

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
_TAKEN = (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT)


@contextmanager
def lease(lock: FsPath) -> Iterator[Callable[[], None]]:
    """Hold a lock file, renewing it, and yield a function that raises if it was lost."""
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
    # Comparing contents over time needs no agreement between clocks.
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
    """Make a file unless it is there, and tell whether it was made."""
    try:
        if lock.local:  # There fsspec would look first and create afterwards.
            with open(lock.path, "xb") as file:
                file.write(owner)
        else:
            lock.fs.pipe_file(lock.path, owner, mode="create")
    except OSError as error:
        # s3fs makes a FileExistsError only of a refusal that is worded as AWS words it.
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

"""Set up what every command needs: the scheduler, progress bars, warnings and errors."""

from __future__ import annotations

import asyncio
import errno
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import click
import dask.config
from dask.utils import parse_bytes

from dasksplit import SplitError
from dasksplit._cli.methods import PARAMETERS, flag

ERROR_STATUS = 2  # Exit status 1 means that an audit found a leak.
_CONNECT_SECONDS = 5
_NAMES = "|".join(name for name in PARAMETERS if "_" in name)
_PARAMETER = re.compile(rf"""'[^']*'|\w\([^()]*\)|(?<![^\s])({_NAMES})\b(?![-/]|\.\w)""")


class _Failure(click.ClickException):
    exit_code = ERROR_STATUS


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings and errors as single messages. DASKSPLIT_DEBUG=1 keeps the traceback."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        click.echo(f"Warning: {_as_text(_with_flags(str(message)))}", err=True)

    # Treat SIGTERM like Ctrl-C, so that `docker stop` and `kill` also clean up.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    restore = ExitStack()
    restore.enter_context(dask.config.set({"dasksplit.command-line": True}))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        raise click.exceptions.Exit(130) from None
    except (click.ClickException, click.exceptions.Exit):
        raise
    except Exception as error:
        if os.environ.get("DASKSPLIT_DEBUG"):
            raise
        raise _Failure(_as_text(_explain(error))) from None
    finally:
        restore.close()
        signal.signal(signal.SIGTERM, previous)


def _as_text(message: str) -> str:
    """Escape control codes, which a file's name or a value may bring into a message."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)


def _with_flags(message: str) -> str:
    """Replace splitter parameter names with their flags, except in quotes, paths and calls."""
    return _PARAMETER.sub(lambda found: flag(found[1]) if found[1] else found[0], message)


def _explain(error: Exception) -> str:
    """Turn an exception into a one-line message, with advice for the common causes."""
    if isinstance(error, SplitError | ImportError):
        return _with_flags(str(error))
    if isinstance(error, FileNotFoundError):
        missing = str(error.filename or error)
        return f"{missing}." if missing.endswith("not exist") else f"{missing} does not exist."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({os.strerror(error.errno)}). Free some space and run again."
    if type(error).__name__ == "KilledWorker":
        return (
            "Workers died repeatedly on one partition, most likely for lack of memory. Give them "
            "more, or set DASK_DASKSPLIT__BLOCK_SIZE below 128MiB."
        )
    if isinstance(error, CancelledError) or type(error).__name__ == "CommClosedError":
        return "The Dask scheduler went away or cancelled the job. Check it, and run again."
    if isinstance(error, OSError) or type(error).__module__.startswith("botocore."):
        return f"{error}. Check the path, its permissions and any --storage-option."
    return f"{type(error).__name__}: {error} (set DASKSPLIT_DEBUG=1 for the traceback)"


@contextmanager
def scheduler(options: dict[str, Any]) -> Iterator[None]:
    """Run on a cluster, on worker processes, or by default on threads."""
    address, workers, memory_limit = (options[n] for n in ("scheduler", "workers", "memory_limit"))
    if address and (workers or memory_limit):
        raise SplitError(
            "--scheduler uses a running cluster: leave out --workers and --memory-limit."
        )
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"dasksplit.progress": sys.stderr.isatty()}))
        if address or workers or memory_limit:
            client = _connect(address) if address else _start(stack, workers, memory_limit)
            stack.enter_context(client)
            _hide_event_loop_logs()
            # A scheduler reports a dashboard's port even if it has no dashboard.
            if client.run_on_scheduler(lambda: "distributed.dashboard.scheduler" in sys.modules):
                click.echo(f"Dashboard: {client.dashboard_link}", err=True)
            if not client.nthreads():
                click.echo("The cluster has no workers yet; waiting for them.", err=True)
        yield


def _hide_event_loop_logs() -> None:
    """Hide the tracebacks that a client's event loop logs for the calls that it abandons.

    These can come as late as the exit of the process, so the levels are never restored. An error
    that matters to the command is raised, and not only logged.
    """
    if not os.environ.get("DASKSPLIT_DEBUG"):
        for name in ("asyncio", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)


def _connect(address: str) -> Any:
    """Connect to a running scheduler, or raise if it does not answer within a few seconds."""
    from distributed import Client

    try:
        # Probe with a timeout first. `Client` would wait forever on a port that is open but does
        # not speak Dask's protocol.
        asyncio.run(asyncio.wait_for(_greet(address), _CONNECT_SECONDS))
        return Client(address)
    except (OSError, ValueError) as error:
        raise SplitError(
            f"Cannot reach a Dask scheduler at {address} ({str(error) or 'no answer'}). Check that "
            "it is running, and that the address is like tcp://host:8786."
        ) from None


async def _greet(address: str) -> None:
    """Open and close a connection, to check that a Dask process answers at the address."""
    from distributed.comm import connect
    from distributed.security import Security

    connection = await connect(address, **Security().get_connection_args("client"))
    await connection.close()


def _start(stack: ExitStack, workers: int | None, memory_limit: str | None) -> Any:
    """Start a local cluster that closes with `stack`, and return its client."""
    from distributed import Client, LocalCluster

    try:
        limit = "auto" if memory_limit is None else parse_bytes(memory_limit)
    except ValueError:
        limit = 0
    if isinstance(limit, int) and limit < 10**8:
        raise SplitError(f"--memory-limit {memory_limit!r} must be a size such as 500MB or 4GB.")
    # By default, a worker that is restarting 15 seconds after an earlier death is closed
    # permanently. A job that lost all its workers that way would wait forever.
    stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1000h"}))
    has_dashboard = find_spec("bokeh") is not None
    # The workers inherit this handler and ignore Ctrl-C. The client then stops them itself.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        cluster = LocalCluster(
            n_workers=workers,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": has_dashboard},
            silence_logs=logging.CRITICAL,
        )
    finally:
        signal.signal(signal.SIGINT, handler)
    stack.enter_context(cluster)
    return Client(cluster)

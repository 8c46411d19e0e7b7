"""Stops workers in the middle of a task, so that a fault strikes at a known point."""

import functools
import io
import itertools
import os
import signal
import socket
import uuid

from dasksplit._counting.groups import CountGroups
from dasksplit._models.adapters.external_memory import ExternalMemory
from dasksplit._models.adapters.least_squares import LeastSquares
from dasksplit._models.adapters.log_loss import LogLoss
from dasksplit._storage.sinks import ParquetSink
from tests.cluster.support import wait_until

# Each stage's method, and how many calls pass first, so that a worker has results to lose.
_STAGES = {
    "counting": (CountGroups, "step", 1),
    "writing": (ParquetSink, "write", 4),
    "summing": (LeastSquares, "sums", 4),
    "stepping": (LogLoss, "on", 40),
    "paging": (ExternalMemory, "page", 4),
}


class Gate:
    """Holds the workers that exist now. They signal through files in a shared folder."""

    def __init__(self, client, stage, folder):
        self._client, self._stage, self._folder = client, stage, folder

    def __enter__(self):
        self._folder.mkdir()
        self._workers = len(self._client.run(_install, self._stage, self._folder))
        return self

    def __exit__(self, *_):
        self.open()
        self._client.run(_uninstall, self._stage, on_error="ignore")

    def wait(self):
        """Wait until every worker is held, and return their (host, id) pairs."""
        wait_until(lambda: len(self._held()) == self._workers, "the workers to reach the gate")
        return self._held()

    def kill_one(self):
        _, worker = self.wait()[0]
        (self._folder / f"kill-{worker}").touch()
        wait_until((self._folder / f"killed-{worker}").exists, "a worker to die")

    def open(self):
        (self._folder / "open").touch()

    def _held(self):
        return sorted(tuple(path.name.split(" ")[1:]) for path in self._folder.glob("held *"))


def _install(stage, folder):
    owner, name, passing = _STAGES[stage]
    original, calls, worker = getattr(owner, name), itertools.count(), uuid.uuid4().hex

    def hold():
        (folder / f"held {socket.gethostname()} {worker}").touch()
        kill = folder / f"kill-{worker}"
        wait_until(lambda: kill.exists() or (folder / "open").exists(), "the gate to open")
        if kill.exists():
            (folder / f"killed-{worker}").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    @functools.wraps(original)
    def gated(self, *arguments):
        if next(calls) != passing:
            return original(self, *arguments)
        if stage != "writing":
            hold()
            return original(self, *arguments)
        table, stream = arguments
        whole = io.BytesIO()
        original(self, table, whole)
        content = whole.getvalue()
        stream.write(content[: len(content) // 2])
        hold()
        return stream.write(content[len(content) // 2 :])

    setattr(owner, name, gated)


def _uninstall(stage):
    owner, name, _ = _STAGES[stage]
    method = getattr(owner, name)
    setattr(owner, name, getattr(method, "__wrapped__", method))

"""The command's cluster options, and what it shows on a terminal."""

import os
import pty
import re
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import dask.config
import pytest
from distributed import default_client

from dasksplit._cli import session
from tests.cluster.support import METHOD, command, finish, process, rows, wait_until
from tests.helpers import cli


def local_workers(count, limit):
    return session.scheduler({"scheduler": None, "workers": count, "memory_limit": limit})


def test_on_a_running_cluster(client, address, src, out, calm):
    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_done()
    cli("split", src, out, *METHOD, "--scheduler", address)
    assert rows(out) == calm
    assert tasks_done() - before >= 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--memory-limit", "lots"], "must be a size"),
        (["--memory-limit", "4"], "must be a size"),
        (["--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "leave out --workers"),
        (["--scheduler", "nonsense://127.0.0.1"], "Cannot reach a Dask scheduler"),
    ],
)
def test_wrong_options(options, message, src, out):
    assert message in cli("split", src, out, *options, status=2)


@pytest.mark.slow
def test_on_local_workers(src, out, calm):
    with command("split", src, out, *METHOD, "--workers", 2, "--memory-limit", "1GB") as run:
        errors = finish(run)
    assert rows(out) == calm
    assert re.fullmatch(r"Dashboard: \S+\n" if find_spec("bokeh") else "", errors)


@pytest.mark.slow
def test_local_workers_have_the_limit_and_the_dashboard_answers(capsys):
    with local_workers(3, "700MB"):
        limits = default_client().run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
        assert list(limits.values()) == [700_000_000] * 3
        assert all(worker.startswith("tcp://127.0.0.1:") for worker in limits)
        if find_spec("bokeh"):
            link = re.search(r"Dashboard: (http://127\.0\.0\.1:\S+)", capsys.readouterr().err)[1]
            with build_opener(ProxyHandler({})).open(link) as page:
                assert b"Dask" in page.read()


@pytest.mark.slow
def test_a_local_worker_that_is_slow_to_restart_is_not_given_up():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"})
    with impatient, local_workers(1, None):
        client = default_client()
        ((worker, pid),) = client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: set(client.nthreads()) - {worker}, "the worker's successor")


@pytest.mark.slow
@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_shows_on_a_terminal(on_cluster, address, src, out, calm):
    options = ["--scheduler", address] if on_cluster else []
    screen, terminal = pty.openpty()
    with command("split", src, out, *METHOD, *options, stderr=terminal) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):
            while chunk := stream.read(4096):
                shown += chunk
        printed, _ = run.communicate()
    assert run.returncode == 0, shown
    assert b"100% Completed" in shown
    assert "Completed" not in printed
    assert rows(out) == calm


@pytest.mark.slow
def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "cluster.py"
    with process(sys.executable, example) as run:
        printed, errors = run.communicate()
    assert "Wrote 200,000 rows" in printed, errors
    assert "Users in more than one fold: 0" in printed

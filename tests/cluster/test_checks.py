"""A cluster that cannot do the job is refused before anything is written."""

import os
import socket
import sys
from contextlib import contextmanager

import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from fsspec.implementations.local import LocalFileSystem

import dasksplit
from dasksplit._engine.cluster import check_visible
from tests.cluster.support import METHOD, beside, process, split_in_python, wait_until
from tests.helpers import cli


@contextmanager
def on_one_worker(client, change, *arguments):
    """Run `change(patch, ...)` on a worker, and undo it after the block."""
    worker = min(client.nthreads())

    def apply(dask_worker):
        dask_worker.patch = pytest.MonkeyPatch()
        change(dask_worker.patch, *arguments)

    client.run(apply, workers=[worker])
    try:
        yield worker
    finally:
        client.run(lambda dask_worker: dask_worker.patch.undo(), workers=[worker])


def _downgrade(patch):
    patch.setattr(dasksplit, "__version__", "0.0.1")


def _unmount(patch, folder):
    info = LocalFileSystem.info

    def hiding(self, path, **options):
        if str(path).startswith(folder):
            raise FileNotFoundError(path)
        return info(self, path, **options)

    patch.setattr(LocalFileSystem, "info", hiding)


def test_a_worker_has_another_version(client, address, src, out):
    with on_one_worker(client, _downgrade) as worker:
        assert f"found 0.0.1 on '{worker}'" in cli(
            "split", src, out, *METHOD, "--scheduler", address, status=2
        )
        with pytest.raises(ValueError, match="Install the same version"):
            split_in_python(src, out)
    assert os.listdir(out.parent) == []


@pytest.mark.parametrize("hidden", ["the source", "the folder of the output"])
def test_a_worker_cannot_see(hidden, client, address, src, out):
    folder = src if hidden == "the source" else out.parent
    with on_one_worker(client, _unmount, str(folder)) as worker:
        printed = cli("split", src, out, *METHOD, "--scheduler", address, status=2)
    assert f"'{worker}' cannot see {hidden}, {folder}" in printed
    assert os.listdir(out.parent) == []


def test_a_worker_cannot_see_the_files_of_a_frame(client, src):
    frame = dd.read_parquet(src)
    with (
        on_one_worker(client, _unmount, str(src)) as worker,
        pytest.raises(ValueError, match=f"'{worker}' cannot see the source"),
    ):
        dasksplit.GroupKFold(3).plan(frame, groups="name")


class _OnlyOnTheClient:
    def __reduce__(self):
        return __import__, ("a_storage_driver",)


def test_workers_lack_the_storage_driver(client):
    with pytest.raises(ValueError, match="No module named 'a_storage_driver'"):
        check_visible(_OnlyOnTheClient(), "bucket/events", "the source")


@pytest.mark.slow
def test_a_worker_without_dasksplit_joins_an_empty_cluster(background, src, out):
    start = (
        "import sys; sys.modules['dasksplit'] = None;"
        "from distributed.cli.dask_worker import main; main()"
    )
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        running = background(split_in_python, src, out)
        wait_until(lambda: cluster.scheduler.tasks, "the client to ask for work")
        options = ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with process(sys.executable, "-c", start, cluster.scheduler_address, *options):
            with pytest.raises(ValueError, match="found no dasksplit on 'tcp://"):
                running.result()
            printed = cli(
                "split", src, out, *METHOD, "--scheduler", cluster.scheduler_address, status=2
            )
    assert "found no dasksplit" in printed
    assert not out.exists()
    assert beside(out) == []


@pytest.mark.parametrize("listening", [False, True])
def test_the_scheduler_is_unreachable(listening, monkeypatch, src, out):
    monkeypatch.setattr("dasksplit._cli.session._CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        printed = cli("split", src, out, "--scheduler", address, status=2)
    assert f"Cannot reach a Dask scheduler at {address}" in printed
    assert os.listdir(out.parent) == []

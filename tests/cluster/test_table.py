"""How the table of a million groups travels."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dasksplit import GroupKFold
from dasksplit._engine.running import Broadcast
from dasksplit._engine.tasks import add_task
from tests.cluster.support import wait_until
from tests.helpers import write_files

pytestmark = pytest.mark.slow
GROUPS = 1_000_000


@pytest.fixture(scope="module")
def million(tmp_path_factory):
    number = np.random.default_rng(0).permutation(GROUPS) * 7919
    frame = pd.DataFrame({"number": number, "text": [f"user {value}" for value in number]})
    return dd.read_parquet(write_files(frame, tmp_path_factory.mktemp("million"), 8))


@pytest.fixture
def uploads(client, monkeypatch):
    """The sizes of the graphs over 1 MB that the client sends. A warning about one is an error."""
    sizes, send = [], client._send_to_scheduler

    def measuring(message):
        graph = message.get("expr_ser")
        frames = graph.frames if graph else message.get("graph_frames", [])
        if (size := sum(memoryview(frame).nbytes for frame in frames)) > 10**6:
            sizes.append(size)
        send(message)

    monkeypatch.setattr(client, "_send_to_scheduler", measuring)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Sending large graph")
        yield sizes


@pytest.fixture
def without_memory_manager(client):
    client.amm.stop()
    yield
    client.amm.start()


def table_fetches(client):
    """Count the times that a worker has fetched a table from another."""

    def count(dask_worker):
        log = dask_worker.transfer_incoming_log
        return sum(str(key).startswith("table-") for entry in log for key in entry["keys"])

    return sum(client.run(count).values())


def table_copies(client):
    return [len(held) for key, held in client.who_has().items() if str(key).startswith("table-")]


@pytest.mark.parametrize("key", ["number", "text"])
def test_the_client_sends_it_once_and_again_after_a_restart(key, client, uploads, million, out):
    plan = GroupKFold(4).plan(million, groups=key)
    splits = list(plan.split(million))
    assert [len(test) for _, test in splits] == [GROUPS // 4] * 4
    before = splits[0].test.compute()
    plan.write(million, out)
    assert len(uploads) == 1

    client.restart()

    pd.testing.assert_frame_equal(splits[0].test.compute(), before)
    assert [len(train) for train, _ in splits] == [3 * GROUPS // 4] * 4
    assert len(uploads) == 2


def test_it_outlives_the_workers_that_hold_it(client, uploads, million):
    test = GroupKFold(4).plan(million, groups="number").split(million)[0].test
    before = test.compute()
    client.restart_workers(list(client.nthreads()))
    pd.testing.assert_frame_equal(test.compute(), before)
    assert len(uploads) == 1


def test_a_worker_fetches_it_again_only_if_the_memory_manager_dropped_it(
    client, uploads, without_memory_manager, million
):
    splits = GroupKFold(4).plan(million, groups="number").split(million)
    fetched = table_fetches(client)
    assert sum(len(test) for _, test in splits) == GROUPS
    assert table_fetches(client) - fetched == 1  # The other worker had it from the scheduler.

    client.amm.run_once()
    wait_until(lambda: table_copies(client) == [1], "the spare copy to be dropped")

    assert sum(len(test) for _, test in splits) == GROUPS
    assert table_fetches(client) - fetched == 2
    assert len(uploads) == 1


def test_its_arrays_are_aligned_on_the_workers(client):
    # NumPy would copy an unaligned array for each lookup in it.
    shared, graph = Broadcast([np.zeros(3, np.int8), np.arange(10**6)]), {}
    check = add_task(graph, "check", lambda arrays: arrays[1].flags.aligned, shared.add_to(graph))
    for worker in client.nthreads():
        assert client.get(graph, check.key, workers=[worker], sync=True)

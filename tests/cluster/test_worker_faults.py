"""Workers come and go, and the job gives the rows of a calm run."""

import subprocess
import sys

import dask.dataframe as dd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from xgboost import XGBClassifier

from dasksplit import GroupKFold, StratifiedKFold, cross_val_score
from tests.cluster.support import (
    METHOD,
    beside,
    command,
    finish,
    process,
    rows,
    split_in_python,
    wait_until,
)
from tests.helpers import rows_of

pytestmark = pytest.mark.slow


@pytest.fixture(params=["library", "command"])
def job(request, src, out, address):
    def by_command():
        with command("split", src, out, *METHOD, "--scheduler", address) as run:
            finish(run)

    return by_command if request.param == "command" else lambda: split_in_python(src, out)


@pytest.mark.parametrize("stage", ["counting", "writing"])
def test_a_worker_is_killed(stage, job, gate, background, client, out, calm):
    before = set(client.nthreads())
    with gate(stage) as held:
        running = background(job)
        held.kill_one()
        held.open()
        running.result()
        wait_until(lambda: set(client.nthreads()) - before, "the worker's successor")
    assert rows(out) == calm
    assert beside(out) == []


@pytest.mark.parametrize(
    ("stage", "model"),
    [
        ("summing", Ridge()),
        ("stepping", LogisticRegression()),
        ("paging", XGBClassifier(n_estimators=3)),
    ],
)
def test_a_worker_is_killed_in_a_fit(stage, model, gate, background, client, src, monkeypatch):
    monkeypatch.setattr("dasksplit._models.training.fitters.logistic._SAMPLE_ROWS", 50)
    frame, before = dd.read_parquet(src), set(client.nthreads())
    frame = frame.assign(wave=frame.row % 7 * 1.0, high=(frame.row % 7 + frame.row % 3 > 4) * 1)

    def job():
        return cross_val_score(model, frame, "high", features=["wave"], groups="name", cv=3)

    calm = job()
    with gate(stage) as held:
        running = background(job)
        held.kill_one()
        held.open()
        assert running.result() == pytest.approx(calm)
        wait_until(lambda: set(client.nthreads()) - before, "the worker's successor")


def test_a_worker_is_added_midway(job, gate, background, client, address, out, calm):
    before = set(client.nthreads())
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
    worker += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def tasks_done():
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        return sum(count for name, count in counts.items() if name not in before)

    with gate("writing") as held:
        running = background(job)
        held.wait()
        with process(*worker, stderr=subprocess.DEVNULL):
            wait_until(lambda: tasks_done() >= 2, "the new worker to take tasks")
            held.open()
            running.result()
        wait_until(lambda: set(client.nthreads()) == before, "the new worker to leave")
    assert rows(out) == calm
    assert beside(out) == []


def test_all_workers_restart_between_plan_and_compute(client, src, out, calm):
    frame = dd.read_parquet(src)
    by_group = GroupKFold(3).plan(frame, groups="name")
    by_position = StratifiedKFold(3, shuffle=True, random_state=0).plan(frame, "y")
    lazy = [side for plan in (by_group, by_position) for side in plan.split(frame)[1]]
    before = [rows_of(side) for side in lazy]

    client.restart()

    assert [rows_of(side) for side in lazy] == before
    by_group.write(frame, out)
    assert rows(out) == calm

"""Object storage, on moto's S3 server."""

import threading

import dask.config
import dask.dataframe as dd
import pytest
from botocore.exceptions import ClientError
from distributed import Client

from dasksplit import GroupKFold, load_plan
from dasksplit._output import lease, publishing
from dasksplit._storage.paths import FsPath
from tests.cluster.support import METHOD, OTHER_METHOD, contents, rows, split_in_python, wait_until
from tests.helpers import cli

s3fs = pytest.importorskip("s3fs")
pytestmark = pytest.mark.usefixtures("environment")


@pytest.fixture
def client(environment):
    """A cluster of its own, whose workers inherit that environment."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def out(bucket):
    return bucket / "folds"


@pytest.fixture
def small(events, tmp_path):
    """The same rows in one file, for tests that need few requests."""
    events.to_parquet(tmp_path / "events.parquet", index=False)
    return tmp_path / "events.parquet"


def upload(folder, place):
    for file in folder.iterdir():
        (place / file.name).write(file.read_bytes())
    return place


def test_source_plan_and_output_by_command(events_path, bucket, out, flags, options, calm):
    source, plan = upload(events_path, bucket / "events"), bucket / "events.plan"
    cli("plan", source, plan, *METHOD, *flags)
    cli("split", source, out, "--plan", plan, *flags)
    assert rows(str(out), options) == calm
    assert "GroupKFold" in cli("show", out, *flags)
    cli("audit", out, *flags)


def test_source_plan_and_output_in_python(small, bucket, out, options, calm):
    (bucket / "events.parquet").write(small.read_bytes())
    frame = dd.read_parquet(str(bucket / "events.parquet"), storage_options=options)
    saved = str(bucket / "events.plan")
    GroupKFold(3).plan(frame, groups="name").save(saved, storage_options=options)
    load_plan(saved, storage_options=options).write(frame, str(out), storage_options=options)
    assert rows(str(out), options) == calm
    assert load_plan(str(out), storage_options=options).n_splits == 3
    assert len(dd.read_parquet(str(out), storage_options=options)) == 600


def test_csv(events, bucket, out, flags, options, calm):
    (bucket / "events.csv").write(events.to_csv(index=False).encode())
    cli("split", bucket / "events.csv", out, *METHOD, "--format", "parquet", *flags)

    def numbers(folds):
        return {fold: [int(row["row"]) for row in held] for fold, held in folds.items()}

    assert numbers(rows(str(out), options)) == numbers(calm)


def test_drop_shared(events, small, bucket, out, flags, options):
    (train := bucket / "train.parquet").write(small.read_bytes())
    (test := bucket / "test.parquet").write(events[events.user < 9].to_parquet(index=False))
    cli("drop-shared", train, test, out, "--groups", "user", *flags)
    kept = dd.read_parquet(str(out), storage_options=options).row.compute()
    assert kept.tolist() == events.row[events.user >= 9].tolist()


def test_overwrite(small, out, flags, options, calm):
    cli("split", small, out, *OTHER_METHOD, *flags)
    assert "already exists" in cli("split", small, out, *METHOD, *flags, status=2)
    cli("split", small, out, *METHOD, "--overwrite", *flags)
    assert rows(str(out), options) == calm

    (out / "notes.txt").write(b"mine")
    before = contents(out)
    assert "notes.txt" in cli("split", small, out, "--overwrite", *flags, status=2)
    assert contents(out) == before


def test_an_output_inside_the_source_is_refused(src, bucket, flags):
    source = upload(src, bucket / "events")
    assert "inside the source" in cli("split", source, source / "folds", *flags, status=2)


def test_a_mistyped_bucket_is_not_created(small, bucket, flags):
    mistyped = FsPath(bucket.fs, f"{bucket.path}x")
    printed = cli("split", small, mistyped / "folds", *flags, status=2)
    assert f"The bucket of {mistyped}/folds does not exist" in printed
    assert not mistyped.exists()


@pytest.mark.slow
def test_an_unreachable_server_is_named(small, nowhere):
    option = f"--storage-option=endpoint_url={nowhere}"
    printed = cli("split", small, "s3://bucket/folds", option, status=2)
    assert nowhere in printed
    assert "--storage-option" in printed


def test_an_output_without_its_mark_is_refused(small, out, flags, options, tmp_path, calm):
    cli("split", small, out, *OTHER_METHOD, *flags)
    out.fs.rm_file((out / "_SUCCESS").path)
    again = tmp_path / "again"
    for use in [
        ("show", out),
        ("audit", out),
        ("split", out / "fold=0", again),
        ("split", small, again, "--plan", out),
    ]:
        assert "no completion mark" in cli(*use, *flags, status=2)
    with pytest.raises(ValueError, match="no completion mark"):
        load_plan(str(out), storage_options=options)

    cli("split", small, out, *METHOD, *flags)
    assert rows(str(out), options) == calm


def after_copying(monkeypatch, fold, action):
    """Call `action` once, when a file of that fold has reached its final name."""
    copy, pending = publishing._ByCopying._copy, [action]

    def copying(self, move):
        copy(self, move)
        if move[1].startswith(f"fold={fold}/") and pending:
            pending.pop()()

    monkeypatch.setattr(publishing._ByCopying, "_copy", copying)


def test_a_failed_copy_restores_the_earlier_output(small, out, flags, options, monkeypatch, calm):
    cli("split", small, out, *OTHER_METHOD, *flags)
    earlier = contents(out)

    def fail():
        assert "_SUCCESS" not in out.files()
        raise OSError("The server is down")

    after_copying(monkeypatch, 1, fail)
    split = ("split", small, out, *METHOD, "--overwrite", *flags)
    assert "The server is down" in cli(*split, status=2)
    assert contents(out) == earlier

    cli(*split)
    assert rows(str(out), options) == calm


def test_a_run_that_loses_its_lock_takes_its_files_back(small, out, flags, monkeypatch):
    after_copying(monkeypatch, 1, lambda: (out / "_dasksplit.lock").write(b"another run"))
    assert "Another run took over" in cli("split", small, out, *METHOD, *flags, status=2)
    assert set(out.files()) == {"_dasksplit.lock", "_dasksplit.plan"}


def test_a_stale_lock_is_taken_over(small, out, flags, options, monkeypatch, calm):
    monkeypatch.setattr(lease, "EXPIRY", 0.5)
    (out / "_dasksplit.lock").write(b"a run that died")
    (out / "_dasksplit-staging-0123456789ab" / "half.tmp").write(b"PAR1")
    cli("split", small, out, *METHOD, *flags)
    assert rows(str(out), options) == calm


@pytest.mark.parametrize("worded_as_aws", [True, False])
def test_a_lock_is_not_taken_twice(worded_as_aws, out, monkeypatch):
    translate = s3fs.core.translate_boto_error

    def as_seaweedfs(error, *arguments, **options):
        error.response["Error"].pop("Condition", None)
        return translate(error, *arguments, **options)

    if not worded_as_aws:
        monkeypatch.setattr(s3fs.core, "translate_boto_error", as_seaweedfs)
    lock = out / "_dasksplit.lock"
    assert lease.create(lock, b"a faster run")
    assert not lease.create(lock, b"this run")
    assert lock.read() == b"a faster run"


def test_a_server_without_conditional_writes_is_named(out, monkeypatch):
    def refuse(*arguments, **options):
        answer = {"Error": {"Code": "NotImplemented"}, "ResponseMetadata": {"HTTPStatusCode": 501}}
        raise s3fs.core.translate_boto_error(ClientError(answer, "PutObject"))

    monkeypatch.setattr(out.fs, "pipe_file", refuse)
    with pytest.raises(ValueError, match="no conditional writes"):
        lease.create(out / "_dasksplit.lock", b"this run")


def test_renewal_goes_on_after_a_failed_request(out, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY", 0.2)
    write, tries = FsPath.write, []

    def failing_once(self, content):
        tries.append(content)
        if len(tries) == 1:
            raise OSError("Slow down")
        write(self, content)

    monkeypatch.setattr(FsPath, "write", failing_once)
    with lease.lease(out / "_dasksplit.lock"):
        wait_until(lambda: len(tries) > 1, "another renewal")
    assert out.files() == {}


def test_two_runs_that_finish_together_do_not_mix(
    small, out, options, background, monkeypatch, calm, other_calm
):
    commit, together = publishing._ByCopying.commit, threading.Barrier(2, timeout=120)

    def committing(self, *arguments):
        together.wait()
        commit(self, *arguments)

    monkeypatch.setattr(publishing._ByCopying, "commit", committing)
    frame = dd.read_parquet(small)
    plans = [GroupKFold(3).plan(frame, groups="name"), GroupKFold(2).plan(frame, groups="y")]
    runs = [
        background(plan.write, frame, str(out), overwrite=True, storage_options=options)
        for plan in plans
    ]
    errors = [run.exception() for run in runs]
    winner = errors.index(None)
    assert "another run" in str(errors[1 - winner])
    assert rows(str(out), options) == [calm, other_calm][winner]


@pytest.mark.slow
def test_a_worker_is_killed(
    src, bucket, out, flags, options, address, client, gate, background, calm
):
    source, before = upload(src, bucket / "events"), set(client.nthreads())

    def kill(held):
        held.kill_one()
        held.open()

    with gate("writing") as held:
        killing = background(kill, held)
        cli("split", source, out, *METHOD, "--scheduler", address, *flags)
        killing.result()
        wait_until(lambda: set(client.nthreads()) - before, "the worker's successor")
    assert rows(str(out), options) == calm


@pytest.mark.slow
def test_readers_see_the_earlier_output_while_workers_write(
    src, out, flags, options, gate, background, calm
):
    with dask.config.set(scheduler="sync"):
        cli("split", src, out, *OTHER_METHOD, *flags)
    with gate("writing") as held:
        running = background(
            split_in_python, src, str(out), overwrite=True, storage_options=options
        )
        held.wait()
        assert any(name.endswith(".tmp") for name in out.files())
        assert load_plan(str(out), storage_options=options).n_splits == 2
        seen = dd.read_parquet(str(out), storage_options=options).compute(scheduler="sync")
        assert (len(seen), seen["fold"].nunique()) == (600, 2)
        held.open()
        running.result()
    assert rows(str(out), options) == calm


def test_ranges_of_a_file_are_read_and_a_plan_is_replaced(small, bucket, options):
    (bucket / "digits").write(b"0123456789")
    assert (bucket / "digits").read(2, 5) == b"234"
    for folds in (2, 3):
        plan = GroupKFold(folds).plan(dd.read_parquet(small), groups="name")
        plan.save(str(bucket / "plan"), storage_options=options)
    assert load_plan(str(bucket / "plan"), storage_options=options).n_splits == 3

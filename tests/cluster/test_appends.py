"""An append dies, fails or meets another run, on a local disk and on moto's S3 server."""

import threading

import dask.dataframe as dd
import pytest

import dasksplit as ds
from dasksplit._output import appending, lease, publishing
from dasksplit._storage.paths import FsPath
from tests.cluster.support import contents, rows
from tests.helpers import cli


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def root(request, tmp_path):
    return FsPath.of(tmp_path) if request.param == "local" else request.getfixturevalue("bucket")


@pytest.fixture
def storage(root, request):
    return None if root.local else request.getfixturevalue("options")


@pytest.fixture
def more(root, request):
    return [] if root.local else request.getfixturevalue("flags")


@pytest.fixture
def months(events, tmp_path):
    for at in range(3):
        month = events[200 * at : 200 * at + 200]
        month.assign(user=month.user + 20 * at).to_parquet(tmp_path / f"{at}.parquet", index=False)
    return [tmp_path / f"{at}.parquet" for at in range(3)]


@pytest.fixture
def out(root, months, more):
    cli("split", months[0], root / "out", "--groups", "user", "--n-splits", 2, *more)
    return root / "out"


def numbers(out, storage):
    found = rows(str(out), storage)
    users = [{row["user"] for row in fold} for fold in found.values()]
    assert not set.intersection(*users)
    assert ds.load_plan(str(out), storage_options=storage).summary().test_rows.tolist() == [
        len(fold) for fold in found.values()
    ]
    return sorted(row["row"] for fold in found.values() for row in fold)


def before_each_step(monkeypatch, action):
    """Call `action` before each change that an append makes to an output."""

    def watched(step):
        def run(self, what):
            if getattr(self, "name", "") != "_dasksplit.lock":
                action()
            return step(self, what)

        return run

    monkeypatch.setattr(FsPath, "replace", watched(FsPath.replace))
    monkeypatch.setattr(publishing.Publisher, "delete", watched(publishing.Publisher.delete))
    for kind in (publishing._ByRenaming, publishing._ByCopying):
        place = watched(kind.place)
        monkeypatch.setattr(
            kind,
            "place",
            lambda self, moves, place=place: [place(self, {a: b}) for a, b in moves.items()],
        )


def test_a_kill_at_any_step_is_mended_by_running_again(
    root, out, months, more, storage, monkeypatch
):
    left = []
    with monkeypatch.context() as patch:
        before_each_step(patch, lambda: left.append(contents(out)))
        cli("split", months[1], out, "--append", *more)
    monkeypatch.setattr(lease, "EXPIRY", 0.1 if root.local else 1)
    states = []
    for at, files in enumerate(left):
        killed = root / f"killed-{at}"
        for name, content in files.items():
            if root.local:
                root.fs.makedirs((killed / name).parent.path, exist_ok=True)
            (killed / name).write(content)
        try:
            states.append(
                ds.load_plan(str(killed), storage_options=storage).summary().test_rows.sum()
            )
        except ds.SplitError as error:
            assert "unfinished" in str(error)
            assert "unfinished" in cli("split", months[1], killed, "--groups", "y", *more, status=2)
            states.append(None)
        cli("split", months[1], killed, "--append", *more)
        killed_early = [name for name in killed.files() if name.startswith("_dasksplit-staging")]
        assert not killed_early or states[-1] == 400
        for name in killed_early:
            killed.fs.rm_file((killed / name).path)
        assert numbers(killed, storage) == list(range(400))
    assert list(dict.fromkeys(states)) == [200, None, 400]


def test_a_failure_puts_the_earlier_output_back(out, months, more, monkeypatch):
    before, failures = contents(out), [OSError("The server is down")]

    def fail_once_a_file_is_placed():
        if failures and any(name.startswith("fold=") for name in set(out.files()) - set(before)):
            raise failures.pop()

    before_each_step(monkeypatch, fail_once_a_file_is_placed)
    assert "The server is down" in cli("split", months[1], out, "--append", *more, status=2)
    assert contents(out) == before


def test_two_appends_at_once_do_not_mix(out, months, storage, background, monkeypatch):
    commit, together = appending.commit_append, threading.Barrier(2, timeout=60)

    def append(month):
        plan.write(ds.open_dataset(month), str(out), append=True, storage_options=storage)

    plan = ds.load_plan(str(out), storage_options=storage)
    with monkeypatch.context() as patch:
        patch.setattr(appending, "commit_append", lambda *all: (together.wait(), commit(*all)))
        errors = [run.exception() for run in [background(append, month) for month in months[1:]]]
    winner = errors.index(None)
    assert "another run" in str(errors[1 - winner]).lower()
    assert numbers(out, storage) == [*range(200), *range(200 + 200 * winner, 400 + 200 * winner)]
    append(months[2 - winner])
    assert numbers(out, storage) == list(range(600))


@pytest.mark.slow
def test_dask_sees_appended_files_in_the_same_process(bucket, months, options, flags):
    out, frame = bucket / "out", ds.open_dataset(months[0])
    ds.GroupKFold(2).plan(frame, groups="user").write(frame, str(out), storage_options=options)
    assert len(dd.read_parquet(str(out), storage_options=options).compute()) == 200
    cli("split", months[1], out, "--append", *flags)
    assert len(dd.read_parquet(str(out), storage_options=options).compute()) == 400

"""A run fails: the source and an earlier output stay whole, and running again works."""

import functools
import os
import resource
import signal

import dask.config
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest

from dasksplit import GroupKFold
from dasksplit._storage.sinks import ParquetSink
from tests.cluster.support import (
    METHOD,
    OTHER_METHOD,
    beside,
    command,
    finish,
    rows,
    split_in_python,
)
from tests.helpers import cli, tree


@pytest.fixture
def earlier(src, out):
    """The files of an earlier output at `out`."""
    with dask.config.set(scheduler="sync"):
        cli("split", src, out, *OTHER_METHOD)
    return tree(out)


@pytest.fixture
def split(src, out, address):
    return ("split", src, out, *METHOD, "--overwrite", "--scheduler", address)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def test_the_client_is_interrupted(sent, split, gate, src, out, earlier, calm):
    source = tree(src)
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with gate("writing") as held, command(*split, preexec_fn=listen) as run:
        held.wait()
        run.send_signal(sent)
        errors = finish(run, 130)
    assert errors.endswith("Interrupted.\n")
    assert "Traceback" not in errors
    assert (tree(src), tree(out), beside(out)) == (source, earlier, [])

    cli(*split)
    assert rows(out) == calm


@pytest.mark.slow
@pytest.mark.parametrize("replacing", [False, True])
def test_the_client_is_killed(replacing, request, split, gate, src, out, calm):
    source, earlier = tree(src), request.getfixturevalue("earlier") if replacing else {}
    with gate("writing") as held, command(*split) as run:
        held.wait()
        run.kill()
        run.wait()
    assert (tree(src), tree(out), out.exists()) == (source, earlier, replacing)
    assert [name[0] for name in beside(out)] == ["."]

    cli(*(argument for argument in split if replacing or argument != "--overwrite"))
    assert rows(out) == calm
    assert beside(out) == []


def _fill_disk():
    write = ParquetSink.write
    ParquetSink.write = functools.wraps(write)(
        lambda self, table, stream: write(self, table, pa.OSFile("/dev/full", "wb"))
    )


def _free_disk():
    ParquetSink.write = ParquetSink.write.__wrapped__


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_the_disk_is_full_for_the_workers(split, client, out, earlier, calm):
    client.run(_fill_disk)
    try:
        assert "The disk is full" in cli(*split, status=2)
    finally:
        client.run(_free_disk)
    assert (tree(out), beside(out)) == (earlier, [])

    cli(*split)
    assert rows(out) == calm


@pytest.mark.slow
def test_the_disk_is_full_for_the_client(split, out, earlier, calm):
    # The workers write their files, and then there is no room for the plan.
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (512, 512))
    with command(*split, preexec_fn=limit) as run:
        assert "The disk is full" in finish(run, 2)
    assert (tree(out), beside(out)) == (earlier, [])

    cli(*split)
    assert rows(out) == calm


@pytest.mark.parametrize("part", ["footer", "page"])
def test_a_damaged_source_file_is_named(part, split, src, out, earlier, calm):
    file = src / "part-007.parquet"
    whole = file.read_bytes()
    # The first page is not of the key column, so the damage shows only while writing.
    file.write_bytes(whole[:-100] if part == "footer" else whole[:4] + b"\xff" * 60 + whole[64:])
    assert f"Cannot read {file}" in cli(*split, status=2)
    assert (tree(out), beside(out)) == (earlier, [])

    file.write_bytes(whole)
    cli(*split)
    assert rows(out) == calm


@pytest.mark.parametrize("change", ["rewritten", "added", "removed"])
def test_the_source_changes_under_the_command(
    change, split, gate, background, src, out, earlier, calm
):
    source = tree(src)
    file = src / ("part-012.parquet" if change == "added" else "part-011.parquet")

    def change_source(held):
        held.wait()
        if change == "removed":
            file.unlink()
        else:
            pd.read_parquet(src / "part-011.parquet").assign(a=0.0).to_parquet(file)
        held.open()

    with gate("counting") as held:
        changing = background(change_source, held)
        assert f"The source changed during the run, at {file}" in cli(*split, status=2)
        changing.result()
    assert (tree(out), beside(out)) == (earlier, [])

    file.unlink(missing_ok=True)
    for name, content in source.items():
        (src / name).write_bytes(content)
    cli(*split)
    assert rows(out) == calm


def test_the_source_changes_between_plan_and_write(client, src, out, earlier):
    frame, file = dd.read_parquet(src), src / "part-011.parquet"
    plan = GroupKFold(3).plan(frame, groups="name")
    pd.read_parquet(file).iloc[1:].to_parquet(file, index=False)
    with pytest.raises(ValueError, match="changed since it was counted"):
        plan.write(frame, out, overwrite=True)
    assert (tree(out), beside(out)) == (earlier, [])


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_runs_the_first_to_finish_wins(overwrite, gate, background, src, out, other_calm):
    with gate("writing") as held:
        slower = background(split_in_python, src, out, overwrite=overwrite)
        held.wait()
        with dask.config.set(scheduler="sync"):
            cli("split", src, out, *OTHER_METHOD)
        held.open()
        with pytest.raises(ValueError, match="another run"):
            slower.result()
    assert rows(out) == other_calm
    assert beside(out) == []

"""The split that the fault tests run, and the comparison of its outputs."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import dask.dataframe as dd
import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit import GroupKFold
from dasksplit._storage.paths import FsPath

METHOD = ("--method", "group-kfold", "--groups", "name", "--n-splits", "3")
# Another split of the same data, so that a mix of two outputs would show.
OTHER_METHOD = ("--method", "group-kfold", "--groups", "y", "--n-splits", "2")


def split_in_python(src, out, **options):
    frame = dd.read_parquet(src)
    GroupKFold(3).plan(frame, groups="name").write(frame, out, **options)


@contextmanager
def process(*command, **options):
    """Start a process that does not outlive the block."""
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **{**defaults, **options}) as started:
        try:
            yield started
        finally:
            started.kill()


def command(*arguments, **options):
    return process(sys.executable, "-m", "dasksplit", *arguments, **options)


def finish(started, status=0):
    """Wait for a process, and return what it printed as errors."""
    _, errors = started.communicate()
    assert started.returncode == status, errors
    return errors


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(0.02)


def rows(out, storage_options=None):
    """Return every row of an output by folder, after checking that no stray file is there."""
    place = FsPath.of(out, storage_options)
    mark = json.loads((place / "_SUCCESS").read())
    parts = sorted(file["path"] for file in mark["files"])
    digests = [file["path"] for file in mark.get("digests", ())]
    assert set(place.files()) == {*parts, *digests, "_SUCCESS", "_dasksplit.plan"}
    found = {}
    for part in parts:
        table = pq.ParquetFile(pa.BufferReader((place / part).read())).read()
        found.setdefault(part.rpartition("/")[0], []).extend(table.to_pylist())
    return found


def beside(out):
    """List what a run left next to its output."""
    return [path.name for path in out.parent.iterdir() if path != out]


def contents(place):
    return {name: (place / name).read() for name in place.files()}

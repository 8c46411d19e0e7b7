"""Other tools read an output as it was meant."""

import errno
import os
import re

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds


def test_files_are_named_as_hugging_face_finds_splits(events, tmp_path):
    sizes = {"train": 0.6, "validation": 0.2, "test": 0.2}
    first, second = (dd.from_pandas(half, 2) for half in (events[:300], events[300:]))
    plan = ds.Holdout(sizes, stable=True).plan(first, groups="user")
    for frame in (first, second):
        plan.write(frame, tmp_path / "out", append=frame is second)
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    for part in sizes:
        # The pattern of `datasets`, in which = does not set a word apart.
        word = re.compile(rf"(^|[-._ 0-9]){part}[-._ 0-9]")
        found = {file for file in files if word.search(file.name)}
        assert found == set((tmp_path / f"out/fold={part}").iterdir())


def test_pandas_reads_nested_columns_from_a_frame(tmp_path):
    rows = [{"id": n, "tokens": [n, 1], "meta": {"n": n}} for n in range(9)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    frame = ds.open_dataset(tmp_path / "a.parquet").to_dask()
    ds.GroupKFold(3).plan(frame, groups="id").write(frame, tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out").drop(columns="fold").sort_values("id")
    assert found.assign(tokens=found.tokens.map(list)).to_dict("records") == rows


@pytest.mark.parametrize(
    "names", [("a", "A"), ("7", "007"), ("1", "1.0"), ("a", "__HIVE_DEFAULT_PARTITION__")]
)
def test_part_names_that_would_not_read_back_are_refused(names):
    with pytest.raises(ds.SplitError, match="Choose"):
        ds.Holdout(dict.fromkeys(names, 0.5))


def test_a_folder_whose_owner_has_no_id_here(events, tmp_path, monkeypatch):
    def chown(path, *ids):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), path)

    monkeypatch.setattr(os, "chown", chown)
    frame = dd.from_pandas(events, 2)
    (tmp_path / "out").mkdir()
    ds.KFold(2).plan(frame).write(frame, tmp_path / "out")
    assert len(pd.read_parquet(tmp_path / "out")) == len(events)

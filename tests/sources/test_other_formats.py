"""JSON Lines and Arrow files are read, and other formats are named."""

import gzip
import json
import sqlite3
import zipfile

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.orc
import pytest

import dasksplit as ds
from tests.helpers import cli

BY_KEY = ["--groups", "key", "--n-splits", 2]
LINES = [
    f'{{ "row":{row}, "key": {2**60 + row % 4}, "day": "2025-01-0{row % 9 + 1}", "n": 1.50}}\n'
    for row in range(40)
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.NDJSON", "a.jsonl.gz", "a.json", "a.txt"])
def test_json_lines_are_written_back_as_they_were(name, tmp_path):
    content = ("\ufeff" + "".join(LINES[:9]) + " \n" + "".join(LINES[9:])).rstrip().encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with dask.config.set({"dasksplit.block-size": 1000}):
        cli("split", tmp_path / name, tmp_path / "out", *BY_KEY)
    for fold, expected in enumerate((LINES[1::2], LINES[::2])):
        parts = sorted((tmp_path / "out").glob(f"fold={fold}/*.jsonl"))
        assert "".join(path.read_text() for path in parts) == "".join(expected)
    cli("audit", tmp_path / "out")


def test_json_columns_and_types_that_come_late(tmp_path, scheduler):
    first = {"key": 1, "n": 1, "day": "2025-01-01", "mixed": 1, "none": None, "deep": {"a": 1}}
    last = {"key": 2, "n": 0.5, "mixed": [1], "none": "x", "deep": {"b": "y"}, "big": 10**30}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(first)}\n" * 2000 + json.dumps(last))
    with dask.config.set({"dasksplit.block-size": "50kB"}):
        data = ds.open_dataset(tmp_path / "a.jsonl")
        plan = ds.GroupKFold(2).plan(data, groups="big", missing="group")
        plan.write(data, tmp_path / "out", format="parquet")
    rows = pyarrow.dataset.dataset(tmp_path / "out").to_table().to_pylist()
    assert rows[0] == first | {"mixed": "1", "deep": {"a": 1, "b": None}, "big": None}
    late = {"day": None, "mixed": "[1]", "deep": {"a": None, "b": "y"}, "big": str(10**30)}
    assert rows[2000:] == [last | late]


def test_json_lines_under_hive_directories(tmp_path):
    for site in ("007", "a%5Cb"):
        (tmp_path / f"in/key={site}").mkdir(parents=True)
        (tmp_path / f"in/key={site}/part-00000-ab.json").write_text('{"x": {"y": 1}}\n{}\n')
    cli("split", tmp_path / "in", tmp_path / "out", *BY_KEY)
    lines = next((tmp_path / "out/fold=0").iterdir()).read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"x": {"y": 1}, "key": "a\\b"}, {"key": "a\\b"}]


@pytest.mark.parametrize("text", ['[{"key": 1}]', '{\n"key": 1\n}', '{"key": 1}\n{"key": '])
def test_other_json_is_refused(text, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ds.SplitError, match="not JSON Lines"):
        ds.open_dataset(tmp_path / "a.json").to_dask()


def as_hugging_face(table, folder):
    for name in ("data-00000-of-00001.arrow", f"cache-{'0a' * 8}.arrow"):
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table, 100)
    (folder / "state.json").write_text("{}")


def as_feather(table, folder):
    with pa.ipc.new_file(
        folder / "a.feather", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as writer:
        writer.write_table(table, 100)


@pytest.mark.parametrize("save", [as_hugging_face, as_feather])
def test_arrow_files_keep_their_types(save, events, events_path, tmp_path):
    frame = events.astype({"name": "category"}).set_axis(pd.RangeIndex(5, 605, name="id"))
    (tmp_path / "in").mkdir()
    save(pa.table(frame), tmp_path / "in")
    with dask.config.set({"dasksplit.block-size": "9kB"}):
        printed = cli("split", tmp_path / "in", tmp_path / "out", "--groups", "user")
    assert printed == cli("split", events_path, tmp_path / "same", "--groups", "user")
    written = pyarrow.dataset.dataset(tmp_path / "out", format="arrow").to_table().to_pandas()
    pd.testing.assert_frame_equal(written.sort_index(), frame, check_index_type=False)
    cli("audit", tmp_path / "out")


def test_spark_parts_without_extensions(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"part-00000": "key\na\n", "part-00001": "key\nb\n", "_SUCCESS": ""}.items():
        (tmp_path / "in" / name).write_text(text)
    assert ds.open_dataset(tmp_path / "in").to_dask()["key"].compute().tolist() == ["a", "b"]


def sqlite(path):
    database = sqlite3.connect(path)
    database.execute("create table t (key)")
    database.close()


def workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")


def pointer(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")


@pytest.mark.parametrize(
    ("name", "save", "what"),
    [
        ("a.orc", lambda path: pyarrow.orc.write_table(pa.table({"key": [1]}), path), "an ORC"),
        ("a.db", sqlite, "a SQLite"),
        ("a.xlsx", workbook, "an Excel"),
        ("a.csv", workbook, "an Excel"),
        *((f"a.{end}", pointer, "a Git LFS") for end in ("csv", "parquet", "arrow", "jsonl.gz")),
    ],
)
def test_other_formats_are_named(name, save, what, tmp_path):
    save(tmp_path / name)
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(ds.SplitError, match=f"is {what}"):
            ds.open_dataset(source)

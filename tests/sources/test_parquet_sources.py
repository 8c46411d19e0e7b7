"""Parquet as other tools write it comes out of the CLI with every value and type unchanged."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dasksplit import open_dataset
from tests.helpers import cli

ROWS = 12


def cycle(values, kind=None):
    return pa.array((values * ROWS)[:ROWS], kind)


TABLE = pa.table(
    {
        "row": range(ROWS),
        "key": cycle([2**53 + 1, 2**53, 2**53 + 2, None]),
        "small": cycle([1, None], pa.uint8()),
        "single": cycle([0.1, None, -0.0], pa.float32()),
        "text": cycle(["007", "", None, "é"]),
        "raw": cycle([b"\xff\0", None]),
        "category": cycle(["b", "a"]).dictionary_encode(),
        "price": cycle([Decimal("1.10"), None], pa.decimal128(12, 2)),
        "day": cycle([dt.date(1, 1, 1), None]),
        "zoned": cycle([10**18 + 1000, None], pa.timestamp("ns", "Asia/Kolkata")),
        "list": cycle([[1, None], [], None]),
        "struct": cycle([{"a": 1, "b": ["x"]}, None]),
        "map": cycle([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
        "a.b c": cycle([True, False, None]),
    }
)


def split(source, out, key="key"):
    options = ["--groups", key, "--n-splits", 2, "--missing", "group", "--json"]
    return json.loads(cli("split", source, out, *options))


def read_parts(out):
    return pa.concat_tables(pq.ParquetFile(path).read() for path in sorted(out.rglob("*.parquet")))


def rows(table):
    return sorted(table.to_pylist(), key=lambda row: row["row"])


def assert_unchanged(files, out):
    original = pa.concat_tables(pq.ParquetFile(file).read() for file in files)
    written = read_parts(out)
    assert written.schema == original.schema
    assert rows(written) == rows(original)
    before = duckdb.read_parquet([str(file) for file in files])
    after = duckdb.read_parquet(f"{out}/**/*.parquet", hive_partitioning=False)
    assert (after.columns, after.types) == (before.columns, before.types)
    as_text = "columns(*)::varchar"
    assert (
        after.order("row").select(as_text).fetchall()
        == before.order("row").select(as_text).fetchall()
    )


def by_duckdb(path):
    extra = f"'{uuid.UUID(int=5)}'::uuid as id, '[1]'::json as doc, '12:00'::time as noon"
    duckdb.from_arrow(TABLE).select(
        f"*, {extra}" if int(pa.__version__.split(".")[0]) > 20 else "*"
    ).write_parquet(str(path))


WRITERS = {
    **{
        codec: lambda path, codec=codec: pq.write_table(
            TABLE, path, compression=codec, row_group_size=5
        )
        for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")
    },
    "duckdb": by_duckdb,
    "polars": lambda path: pl.from_arrow(TABLE.drop_columns("map")).write_parquet(path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_writers_and_codecs(writer, tmp_path):
    WRITERS[writer](tmp_path / "data.parquet")
    result = split(tmp_path / "data.parquet", tmp_path / "out")
    assert sum(fold["groups"] for fold in result["folds"]) == 4
    assert_unchanged([tmp_path / "data.parquet"], tmp_path / "out")
    cli("audit", tmp_path / "out")


@pytest.mark.parametrize("index", ["name", "time", None])
def test_pandas_and_dask_indexes(index, events, tmp_path):
    frame = events.set_index(index) if index else events
    frame.to_parquet(tmp_path / "pandas.parquet")
    dd.from_pandas(frame, npartitions=3, sort=False).to_parquet(
        tmp_path / "dask", write_metadata_file=True
    )
    for source, files in (("pandas.parquet", "pandas.parquet"), ("dask", "dask/*.parquet")):
        split(tmp_path / source, tmp_path / f"{source}-out", "name")
        assert_unchanged(sorted(tmp_path.glob(files)), tmp_path / f"{source}-out")
        found = pd.read_parquet(tmp_path / f"{source}-out").sort_values("row")
        assert index is None or found.index.tolist() == frame.index.tolist()


@pytest.mark.parametrize("far", [dt.datetime(2030, 1, 1), dt.datetime(9999, 12, 31)])
def test_sparks_layout(far, tmp_path):
    (source := tmp_path / "spark").mkdir()
    for part, moment in enumerate([dt.datetime(2020, 1, 1, 1, 2, 3, 4), far]):
        table = pa.table({"row": [2 * part, 2 * part + 1], "key": [1, 2], "at": [moment, None]})
        name = f"part-0000{part}-c000.snappy.parquet"
        pq.write_table(
            table, source / name, use_deprecated_int96_timestamps=True, store_schema=False
        )
        (source / f".{name}.crc").write_bytes(b"crc")
    (source / "_SUCCESS").touch()
    split(source, tmp_path / "out")
    assert_unchanged(sorted(source.glob("part*")), tmp_path / "out")
    assert duckdb.sql(f"select max(\"at\") from '{tmp_path}/out/*/*.parquet'").fetchall() == [
        (far,)
    ]


def test_hive_directories(tmp_path):
    folders = ["007", "7", "a%2Fb%20c", "..%2F..", "__HIVE_DEFAULT_PARTITION__"]
    for row, folder in enumerate(folders):
        (place := tmp_path / "hive" / f"key={folder}" / f"year={2020 + row}").mkdir(parents=True)
        pq.write_table(pa.table({"row": [row]}), place / "000000_0")
    result = split(tmp_path / "hive", tmp_path / "out")
    assert sum(fold["groups"] for fold in result["folds"]) == 5
    written = read_parts(tmp_path / "out").sort_by("row")
    assert written["key"].to_pylist() == ["007", "7", "a/b c", "../..", None]
    assert written["year"].combine_chunks() == pa.array(range(2020, 2025), pa.int32())


@pytest.mark.parametrize(
    "source", ["mes données [1]", "mes données [1]/*", "mes donn*/*.[pP][aA]*"]
)
def test_names_globs_and_files_without_rows(source, tmp_path):
    (folder := tmp_path / "mes données [1]").mkdir()
    pq.write_table(TABLE[:5], folder / "été 1.PARQUET")
    pq.write_table(TABLE[5:], folder / "été 2.Parquet")
    pq.write_table(pa.table({"key": pa.array([], pa.string())}), folder / "été 0.parquet")
    (folder / "README.md").write_text("About")
    split(tmp_path / source, tmp_path / "résultat [2]")
    assert rows(read_parts(tmp_path / "résultat [2]")) == rows(TABLE)


def write_all(folder, *tables):
    folder.mkdir()
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet")
    return folder


def test_columns_reordered_added_and_widened(tmp_path):
    source = write_all(
        tmp_path / "source",
        {"row": [0], "key": pa.array([1], pa.int32()), "note": [None]},
        {"note": ["x"], "key": [2**40], "row": [1]},
        {"key": [1], "row": [2], "note": pa.array(["y"], pa.large_string()), "later": [[1.5]]},
    )
    split(source, tmp_path / "out")
    assert read_parts(tmp_path / "out").sort_by("row").to_pydict() == {
        "row": [0, 1, 2],
        "key": [1, 2**40, 1],
        "note": [None, "x", "y"],
        "later": [None, None, [1.5]],
    }


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1], ["1"]),
        ([1], [1.5]),
        ([[1]], [1]),
        ([[1]], [[1.5]]),
        ([{"a": 1}], [{"a": 1.5}]),
        (["a"], [b"a"]),
        (pa.array([0], pa.timestamp("ms")), pa.array([0], pa.timestamp("ms", "UTC"))),
    ],
)
def test_conflicting_schemas(first, second, tmp_path):
    source = write_all(
        tmp_path / "source", {"key": [1], "value": first}, {"key": [2], "value": second}
    )
    printed = cli("split", source, tmp_path / "out", "--groups", "key", status=2)
    assert "'value'" in printed
    assert "1.parquet" in printed


@pytest.mark.parametrize("row_group", [100, 600])
def test_one_large_file_is_read_in_pieces(row_group, events, tmp_path):
    events.to_parquet(tmp_path / "one.parquet", row_group_size=row_group)
    options = ["--method", "stratified-kfold", "--y", "y", "--shuffle", "--seed", 0]
    cli("split", tmp_path / "one.parquet", tmp_path / "whole", *options)
    with dask.config.set({"dasksplit.block-size": "8kB"}):
        cli("split", tmp_path / "one.parquet", tmp_path / "pieces", *options)
        assert open_dataset(tmp_path / "one.parquet").to_dask().npartitions == 600 // row_group
    assert len(list((tmp_path / "pieces/fold=0").iterdir())) > 4
    assert pd.read_parquet(tmp_path / "pieces").equals(pd.read_parquet(tmp_path / "whole"))


@pytest.mark.parametrize("key", ["id", "user"])
def test_a_named_range_index_stays_with_its_rows(key, events, tmp_path):
    frame = events.set_axis(pd.RangeIndex(100, 1300, 2, name="id"))
    frame.to_parquet(tmp_path / "data.parquet", row_group_size=100)
    with dask.config.set({"dasksplit.block-size": "4kB"}):
        split(tmp_path / "data.parquet", tmp_path / "out", key)
    assert pd.read_parquet(tmp_path / "out")["row"].to_dict() == frame["row"].to_dict()


@pytest.mark.parametrize("name", ["000001_0", "2.parquet.1", "3.gz", "_delta_log/0.json"])
def test_no_data_file_is_skipped_in_silence(name, tmp_path):
    (tmp_path / "source/_delta_log").mkdir(parents=True)
    pq.write_table(TABLE, tmp_path / "source/000000_0")
    (tmp_path / "source" / name).write_bytes(bytes(100))
    printed = cli("split", tmp_path / "source", tmp_path / "out", "--groups", "row", status=2)
    assert name in printed or "Delta table" in printed


def test_links(tmp_path):
    pq.write_table(TABLE, tmp_path / "data.parquet")
    split(tmp_path / "data.parquet", tmp_path / "out")
    (tmp_path / "view").mkdir()
    (tmp_path / "view/a").symlink_to(tmp_path / "out/fold=0")
    command = ["split", tmp_path / "view", tmp_path / "out", "--groups", "row", "--overwrite"]
    assert "inside the source" in cli(*command, status=2)
    (tmp_path / "view/b").symlink_to(tmp_path / "out/fold=0")
    assert "are one file" in cli(*command, status=2)


@pytest.mark.parametrize("source", ["top", "top/*/fold=0/*", "top/out/fold=0"])
def test_an_unfinished_output_is_no_source(source, tmp_path):
    pq.write_table(TABLE, tmp_path / "data.parquet")
    split(tmp_path / "data.parquet", tmp_path / "top/out")
    options = ["--groups", "row", "--n-splits", 2, "--column", "inner"]
    cli("split", tmp_path / source, tmp_path / "whole", *options)
    (tmp_path / "top/out/_SUCCESS").unlink()
    assert "completion mark" in cli("split", tmp_path / source, tmp_path / "x", *options, status=2)


LONG = ["a" * 20_000, "b" * 20_000]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["short"] * 1000 + LONG * 500, {}),
        ([None] * 1000 + LONG * 500, {}),
        ([[], *[[{"text": text}] for text in LONG] * 500], {}),
        ([f"{n:2000}" for n in range(9000)], {"use_dictionary": False}),
    ],
)
def test_blocks_follow_the_block_size_however_text_is_encoded(values, options, tmp_path):
    table = pa.table({"row": range(len(values)), "text": values})
    pq.write_table(table, tmp_path / "data.parquet", **options)
    with dask.config.set({"dasksplit.block-size": "1MiB"}):
        source = open_dataset(tmp_path / "data.parquet")._source
        blocks = [block for piece in source.pieces for block, _ in source.reader(None)(piece)]
    assert max(block.nbytes for block in blocks) <= 1.5 * 2**20
    assert len(blocks) < 50
    assert pa.concat_tables(blocks).to_pylist() == table.to_pylist()


def test_files_in_two_coordinate_systems_are_refused(tmp_path):
    for code in (4326, 3857):
        geo = json.dumps({"columns": {"shape": {"crs": {"id": {"code": code}}}}})
        table = pa.table({"shape": [b"x"]}, metadata={"geo": geo})
        pq.write_table(table, tmp_path / f"{code}.parquet")
    with pytest.raises(ValueError, match="coordinate system"):
        open_dataset(tmp_path)

"""Delta tables are read by their log, and the files of other tables are refused."""

import json
import struct
import uuid
import zlib

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from dasksplit._storage.layout import MANIFEST
from tests.cluster.conftest import endpoint, environment, nowhere, options  # noqa: F401
from tests.helpers import cli

deltalake = pytest.importorskip("deltalake")

SITES = ["007", "a b/%", None]
TABLE = pa.table(
    {
        "row": range(60),
        "user id": [row % 7 for row in range(60)],
        "site": SITES * 20,
        "day": pa.array([row % 2 for row in range(60)], pa.date32()),
        "tags": [[{"n": row}] for row in range(60)],
    }
)


def written(source, out, *more):
    cli("split", source, out, "--groups", "user id", "--n-splits", 2, *more)
    parts = [pq.ParquetFile(path).read() for path in out.rglob("*.parquet")]
    return pa.concat_tables(parts).sort_by("row").to_pylist()


def commit(table, *actions):
    log = table / "_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text(
        "\n".join(map(json.dumps, actions))
    )


@pytest.mark.parametrize("settings", [{}, {"delta.columnMapping.mode": "name"}])
def test_only_live_rows_are_written(settings, tmp_path):
    path = tmp_path / "my table"
    deltalake.write_deltalake(path, TABLE, partition_by=["site", "day"], configuration=settings)
    deltalake.DeltaTable(path).delete("row < 25")
    assert written(path, tmp_path / "now") == TABLE[25:].to_pylist()
    assert written(path, tmp_path / "then", "--table-version", 0) == TABLE.to_pylist()
    for out, version in (("now", 1), ("then", 0)):
        recorded = {"format": "delta", "version": version}
        assert ds.load_plan(tmp_path / out)._solution.about["source"] == recorded
        assert json.loads((tmp_path / out / MANIFEST).read_text())["sources"] == [recorded]
    sites = ds.open_dataset(path).to_dask()["site"].compute()
    assert sites.value_counts().to_dict() == {"007": 11, "a b/%": 12}


def test_a_dataset_keeps_its_version_while_the_table_grows(tmp_path, scheduler):
    deltalake.write_deltalake(tmp_path / "t", TABLE)
    data = ds.open_dataset(tmp_path / "t")
    wider = TABLE.append_column("new", pa.array(range(60)))
    deltalake.write_deltalake(tmp_path / "t", wider, mode="append", schema_mode="merge")
    ds.KFold(2).plan(data).write(data, tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["row"].tolist() == list(range(60))
    assert ds.open_dataset(tmp_path / "t").to_dask()["new"].isna().sum().compute() == 60
    with pytest.raises(ds.SplitError, match="version 9 of the Delta table"):
        ds.open_dataset(tmp_path / "t", version=9)


@pytest.mark.parametrize("block_size", ["128MiB", 300])
def test_deletion_vectors(block_size, tmp_path):
    path, deleted = tmp_path / "a table", [0, 9, 10, 41]
    deltalake.write_deltalake(
        path,
        TABLE,
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=deltalake.WriterProperties(max_row_group_size=10),
    )
    # One array container of a 64-bit roaring bitmap, as Delta's protocol lays it out.
    count = len(deleted)
    bitmap = struct.pack(
        f"<IQIIIHHI{count}H", 1681511377, 1, 0, 12346, 1, 0, count - 1, 16, *deleted
    )
    (path / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": count}
    lines = next(path.glob("_delta_log/*.json")).read_text().splitlines()
    (add,) = [action["add"] for action in map(json.loads, lines) if "add" in action]
    commit(
        path,
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": {**add, "deletionVector": vector}},
    )
    with dask.config.set({"dasksplit.block-size": block_size}):
        found = written(path, tmp_path / "out")
    assert found == [row for row in TABLE.to_pylist() if row["row"] not in deleted]
    next(path.glob("deletion_vector_*")).unlink()
    with pytest.raises(ds.SplitError, match=r"deletion_vector_.*vacuumed"):
        ds.open_dataset(path)


def test_a_feature_of_the_future_is_refused(tmp_path):
    deltalake.write_deltalake(tmp_path / "t", TABLE)
    features = {"readerFeatures": ["rowMagic"], "writerFeatures": ["rowMagic"]}
    commit(tmp_path / "t", {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(ds.SplitError, match="rowMagic"):
        ds.open_dataset(tmp_path / "t")


def test_a_vacuumed_version_is_refused(tmp_path):
    deltalake.write_deltalake(tmp_path / "t", TABLE)
    next((tmp_path / "t").glob("*.parquet")).unlink()
    with pytest.raises(ds.SplitError, match="vacuumed"):
        ds.open_dataset(tmp_path / "t")


def test_a_table_on_s3(options, tmp_path):  # noqa: F811
    import s3fs

    deltalake.write_deltalake(tmp_path / "t", TABLE, partition_by=["day"])
    deltalake.DeltaTable(tmp_path / "t").delete("row < 25")
    store = s3fs.S3FileSystem(**options)
    store.mkdir("lake")
    store.put(str(tmp_path / "t"), "lake/t", recursive=True)
    rows = ds.open_dataset("s3://lake/t", storage_options=options).to_dask()["row"].compute()
    assert sorted(rows) == list(range(25, 60))
    flags = [f"--storage-option={key}={value}" for key, value in options.items()]
    first = written("s3://lake/t", tmp_path / "out", "--table-version", 0, *flags)
    assert first == TABLE.to_pylist()
    with pytest.raises(ds.SplitError, match="Delta table"):
        ds.open_dataset("s3://lake/t/*/*.parquet", storage_options=options)


LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-abc.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Spark streaming": "_spark_metadata/9.compact",
}


@pytest.mark.parametrize("source", [".", "*/*/*/*.parquet", "t/data/x=1", "t/data/x=1/0.parquet"])
@pytest.mark.parametrize("kind", LOGS)
def test_loose_files_of_a_table_are_refused(kind, source, tmp_path):
    for name in (f"t/{LOGS[kind]}", "t/data/x=1/0.parquet", "plain/0.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        pq.write_table(TABLE, tmp_path / name)
    advice = "Name the table itself" if kind in ("Delta", "Iceberg") else "its own engine"
    with pytest.raises(ds.SplitError, match=f"{kind} table.*{advice}"):
        ds.open_dataset(tmp_path / source)
    assert ds.open_dataset(tmp_path / "*/0.parquet").columns == TABLE.column_names


@pytest.mark.parametrize("change", ["delete", "compact"])
def test_an_append_takes_new_files_and_refuses_rewritten_ones(change, tmp_path):
    path, out = tmp_path / "table", tmp_path / "out"
    deltalake.write_deltalake(path, TABLE[:40])
    written(path, out)
    deltalake.write_deltalake(path, TABLE[40:], mode="append")
    assert written(path, out, "--append") == TABLE.to_pylist()

    table = deltalake.DeltaTable(path)
    table.delete("row = 1") if change == "delete" else table.optimize.compact()
    assert "deleted, updated or compacted" in cli("split", path, out, "--append", status=2)
    assert len(pd.read_parquet(out)) == len(TABLE)

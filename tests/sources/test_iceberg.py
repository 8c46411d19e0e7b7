"""Iceberg tables are read by their metadata, and what cannot be applied is refused."""

import datetime as dt
import gzip
import json
import shutil
import struct
import sys
import uuid
import zlib
from decimal import Decimal
from pathlib import Path

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from dasksplit._storage.layout import MANIFEST
from tests.cluster.conftest import bucket, endpoint, environment, nowhere, options  # noqa: F401
from tests.helpers import cli

pytest.importorskip("pyiceberg")

from pyiceberg import manifest, types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyroaring import BitMap64

TABLE = pa.table(
    {
        "row": range(60),
        "user id": pa.array([row % 7 for row in range(60)], pa.int32()),
        "site": ["007", "a b/%", None] * 20,
        "tags": [[{"n": row, "m": "x"}] if row % 5 else [] for row in range(60)],
    }
)
ROWS = TABLE.to_pylist()


def create(folder, schema=TABLE.schema, access=None, **properties):
    access = access or {"warehouse": f"file://{folder}"}
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", **access)
    catalog.create_namespace("lake")
    properties["write.parquet.row-group-limit"] = "10"
    return catalog.create_table("lake.t", schema, properties=properties)


@pytest.fixture
def table(tmp_path):
    table = create(tmp_path)
    table.append(TABLE)
    return table


def local(uri):
    return Path(uri.removeprefix("file://"))


def data_files(table):
    return [task.file.file_path for task in table.scan().plan_files()]


def rows(source, **keywords):
    blocks = ds.open_dataset(source, **keywords)._source.scan(None)
    found = [block.to_arrow() for part in blocks.parts for block in blocks.blocks(part)]
    for each in found:
        each.validate(full=True)
    return [row for each in found for row in each.to_pylist()]


def by_row(found):
    return sorted(found, key=lambda row: row["row"])


def output(out):
    parts = [pq.ParquetFile(path).read() for path in out.rglob("*.parquet")]
    return by_row(pa.concat_tables(parts).to_pylist())


def commit(table, path, count, content=0, format="PARQUET", partition=(), **more):
    """Commit any file, since PyIceberg writes neither deletes nor files without some columns."""
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent(content),
        file_path=str(path),
        file_format=manifest.FileFormat(format),
        partition=Record(*partition),
        record_count=count,
        file_size_in_bytes=1,
        **more,
    )
    file.spec_id = table.spec().spec_id
    with pytest.MonkeyPatch.context() as patch:
        kind = manifest.ManifestContent(min(content, 1))
        patch.setattr(manifest.ManifestWriterV2, "content", lambda _: kind)
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def delete_positions(table, positions, file=None):
    path = local(table.location()) / f"{uuid.uuid4()}.parquet"
    paths = [file or data_files(table)[0]] * len(positions)
    pq.write_table(pa.table({"file_path": [*paths, "gone"], "pos": [*positions, 1]}), path)
    commit(table, path, len(positions) + 1, content=1)
    return path


def delete_by_vector(table, positions):
    vector = b"\xd1\xd3\x39\x64" + BitMap64(positions).serialize()
    blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    about |= {"offset": 4, "length": len(blob)}
    about["properties"] = {"referenced-data-file": data_files(table)[0]}
    footer = json.dumps({"blobs": [about]}).encode()
    path = local(table.location()) / f"{uuid.uuid4()}.puffin"
    path.write_bytes(
        b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II4s", len(footer), 0, b"PFA1")
    )
    commit(table, path, len(positions), content=1, format="PUFFIN")
    return path


def test_snapshots_on_the_command_line(tmp_path):
    table = create(tmp_path)
    with table.update_spec() as spec:
        spec.add_identity("site")
    table.append(TABLE)
    first = table.current_snapshot().snapshot_id
    table.delete("row < 25")
    last = table.current_snapshot().snapshot_id
    for name, version, expected in (("now", last, ROWS[25:]), ("then", first, ROWS)):
        out, more = tmp_path / name, ["--table-version", first] * (version == first)
        cli("split", table.metadata_location, out, "--groups", "user id", "--n-splits", 2, *more)
        assert output(out) == expected
        recorded = {"format": "iceberg", "version": version}
        assert ds.load_plan(out)._solution.about["source"] == recorded
        assert json.loads((out / MANIFEST).read_text())["sources"] == [recorded]
    cli("audit", tmp_path / "now")
    with pytest.raises(ds.SplitError, match=f"no snapshot 1.*{last}, {first}"):
        ds.open_dataset(table, version=1)


@pytest.mark.parametrize("format_version", ["1", "2"])
def test_rows_come_in_the_order_of_their_commits(format_version, tmp_path):
    table = create(tmp_path, **{"format-version": format_version})
    for start in range(0, 60, 12):
        table.append(TABLE[start : start + 12])
    assert rows(table) == ROWS


@pytest.mark.parametrize(
    "scheduler", ["threads", pytest.param("distributed", marks=pytest.mark.slow)], indirect=True
)
def test_a_plan_by_position_on_any_scheduler(table, tmp_path, scheduler):
    delete_positions(table, [0, 59])
    with dask.config.set({"dasksplit.block-size": 1000}):
        data = ds.open_dataset(table)
        table.append(TABLE)
        ds.KFold(2).plan(data).write(data, tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["row"].tolist() == list(range(1, 59))
    assert data.to_dask()["row"].compute().tolist() == list(range(1, 59))


def test_columns_follow_their_ids(table):
    first = table.current_snapshot().snapshot_id
    before = ds.open_dataset(table).to_dask()
    with table.update_schema() as change:
        change.rename_column("user id", "user").delete_column("site")
        change.rename_column("tags.n", "k").delete_column("tags.m")
    with table.update_schema() as change:
        change.update_column("user", types.LongType()).move_first("tags")
        change.add_column("site", types.StringType()).add_column(("tags", "n"), types.LongType())
        change.add_column("seven", types.IntegerType(), required=True, default_value=7)
        change.add_column("day", types.DateType(), default_value=dt.date(2025, 1, 31))
    assert rows(table) == [
        {"row": row["row"], "user": row["user id"], "site": None, "seven": 7}
        | {"tags": row["tags"] and [{"k": row["row"], "n": None}], "day": dt.date(2025, 1, 31)}
        for row in ROWS
    ]
    after = ds.open_dataset(table).to_dask()
    assert list(after.columns) == ["tags", "row", "user", "site", "seven", "day"]
    assert after["user"].dtype == "Int64"
    assert dask.compute(before["site"].count(), after["site"].count()) == (40, 0)
    assert rows(table, version=first) == ROWS


def test_every_type_is_written(tmp_path):
    point = pa.struct([pa.field("x", pa.float32(), nullable=False)])
    values = {
        "id": (uuid.UUID(int=5).bytes, pa.uuid()),
        "price": (Decimal("1.50"), pa.decimal128(5, 2)),
        "at": (dt.datetime(2025, 1, 1, tzinfo=dt.UTC), pa.timestamp("us", "UTC")),
        "time": (dt.time(1, 2), pa.time64("us")),
        "flag": (True, pa.bool_()),
        "bytes": (b"\xff", pa.binary()),
        "point": ({"x": 0.5}, point),
        "points": ([("a", {"x": 0.5}), ("b", None)], pa.map_(pa.string(), point)),
        "path": ([{"x": 0.5}, None], pa.list_(point)),
        "lists": ([[1, None], None, []], pa.list_(pa.list_(pa.int32()))),
    }
    columns = {name: pa.array([value, None] * 2, kind) for name, (value, kind) in values.items()}
    given = pa.table({"row": range(4), **columns})
    table = create(tmp_path, given.schema)
    # PyIceberg would write null lists and maps of structs as empty ones.
    pq.write_table(given.cast(table.schema().as_arrow()), tmp_path / "0.parquet")
    commit(table, tmp_path / "0.parquet", 4)
    with table.update_schema() as change:
        change.update_column("price", types.DecimalType(20, 2))
        change.update_column("point.x", types.DoubleType())
        change.add_column("new", table.schema().find_type("point"))
    data = ds.open_dataset(table)
    ds.KFold(2).plan(data).write(data, tmp_path / "out")
    assert output(tmp_path / "out") == [row | {"new": None} for row in given.to_pylist()]
    assert len(data.to_dask().compute()) == 4


def test_imported_files_take_columns_from_names_and_partitions(tmp_path):
    table = create(tmp_path, TABLE.schema.append(pa.field("day", pa.date32())))
    pq.write_table(TABLE[:20], tmp_path / "0.parquet")
    commit(table, tmp_path / "0.parquet", 20)
    with pytest.raises(ds.SplitError, match=r"no field id.*name-mapping"):
        ds.open_dataset(table)
    mapping = table.schema().name_mapping.model_dump_json()
    table.transaction().set_properties(
        {"schema.name-mapping.default": mapping}
    ).commit_transaction()
    with table.update_spec() as spec:
        spec.add_field("row", "truncate[1000]").add_field("day", IdentityTransform())
    for start, day in ((20, 0), (40, None)):
        pq.write_table(TABLE[start : start + 20], tmp_path / f"{start}.parquet")
        commit(table, tmp_path / f"{start}.parquet", 20, partition=(0, day))
    table.update_schema().rename_column("site", "place").commit()
    found = rows(table)
    assert [row["place"] for row in found] == TABLE["site"].to_pylist()
    assert [row["tags"] for row in found] == TABLE["tags"].to_pylist()
    days = [None] * 20 + [dt.date(1970, 1, 1)] * 20 + [None] * 20
    assert [row["day"] for row in found] == days
    assert ds.open_dataset(table).to_dask()["day"].count().compute() == 20

    pq.write_table(pa.table({"row": ["1"]}), tmp_path / "text.parquet")
    commit(table, tmp_path / "text.parquet", 1, partition=(0, 0))
    with pytest.raises(ds.SplitError, match="'row' as string, and the table as long"):
        ds.open_dataset(table)


@pytest.mark.parametrize("block_size", ["128MiB", 300])
@pytest.mark.parametrize("delete", [delete_positions, delete_by_vector])
def test_deletes_are_applied(delete, block_size, table):
    delete(table, [0, 9])
    path = delete(table, [0, 9, 10, 41, 59])
    expected = [row for row in ROWS if row["row"] not in (0, 9, 10, 41, 59)]
    assert table.scan().to_arrow()["row"].to_pylist() == [row["row"] for row in expected]
    with dask.config.set({"dasksplit.block-size": block_size}):
        assert rows(table) == expected
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(40) + content[44:])
    with pytest.raises(ds.SplitError, match=f"the deletes .*{path.name}"):
        ds.open_dataset(table)
    path.unlink()
    with pytest.raises(ds.SplitError, match=f"{path.name}, which is gone"):
        ds.open_dataset(table)


def test_deletes_spare_later_commits(tmp_path):
    table, path = create(tmp_path), tmp_path / "later.parquet"
    commit(table, tmp_path / "equality.parquet", 1, content=2, equality_ids=[1])
    delete_positions(table, [3], str(path))
    pq.write_table(TABLE, path)
    table.transaction().set_properties(
        {"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()}
    ).commit_transaction()
    commit(table, path, 60)
    assert rows(table) == ROWS


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ({"content": 2, "equality_ids": [1]}, "equality deletes"),
        ({"content": 1, "format": "AVRO"}, "position deletes in AVRO"),
        ({"format": "ORC"}, "ORC data files"),
        ({"key_metadata": b"key"}, "encrypted"),
        ({"path": "memory://elsewhere/0.parquet"}, "another kind of storage"),
        ({}, "added twice"),
    ],
)
def test_what_cannot_be_applied_is_refused(file, message, table):
    first = table.current_snapshot().snapshot_id
    commit(table, **{"path": data_files(table)[0], "count": 60, **file})
    with pytest.raises(ds.SplitError, match=message):
        ds.open_dataset(table)
    assert rows(table, version=first) == ROWS


def test_damaged_files_are_refused(table):
    snapshot = table.current_snapshot()
    for uri in (snapshot.manifest_list, snapshot.manifests(table.io)[0].manifest_path):
        content = local(uri).read_bytes()
        for length in (len(content) - 30, content.index(content[-16:]) + 16):
            local(uri).write_bytes(content[:length])
            with pytest.raises(ds.SplitError, match=f"{local(uri).name}|is empty"):
                ds.open_dataset(table)
        local(uri).write_bytes(content)
    path = local(data_files(table)[0])
    pq.write_table(pq.ParquetFile(path).read()[1:], path)
    with pytest.raises(ds.SplitError, match="59 rows, but was committed with 60"):
        ds.open_dataset(table)


def test_an_unknown_type_is_refused(table):
    path = local(table.metadata_location)
    path.write_text(path.read_text().replace('"string"', '"hologram"'))
    with pytest.raises(ds.SplitError, match=r"hologram.*export the table"):
        ds.open_dataset(path)


def test_an_empty_table_is_refused(tmp_path):
    table = create(tmp_path)
    with pytest.raises(ds.SplitError, match="is empty"):
        ds.open_dataset(table)
    table.append(TABLE)
    table.delete()
    with pytest.raises(ds.SplitError, match="is empty"):
        ds.open_dataset(table)


def test_a_folder_must_show_its_current_metadata(table):
    root, current = local(table.location()), local(table.metadata_location)
    hint = root / "metadata/version-hint.text"

    def refused(why):
        with pytest.raises(ds.SplitError, match=f"is current: .*{why}.*name its current metadata"):
            ds.open_dataset(root)

    refused("only its catalog")
    hint.write_text(current.name.removesuffix(".metadata.json"))
    assert rows(root) == ROWS
    failed = Path(shutil.copy(current, root / "metadata/00001-failed.metadata.json"))
    refused("00001-failed")
    failed.unlink()

    for number, path in enumerate(sorted(root.glob("metadata/*.json")), 9):
        (path.parent / f"v{number}.gz.metadata.json").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    hint.write_text("10\n")
    assert rows(root) == ROWS
    for text, why in (("9", "v10"), ("11", "fits 0 files"), ("", "fits 0 files")):
        hint.write_text(text)
        refused(why)
    hint.unlink()
    (root / "metadata/v9.gz.metadata.json").unlink()
    assert rows(root) == ROWS
    with pytest.raises(ds.SplitError, match="Name the table itself"):
        ds.open_dataset(root / "data")
    with pytest.raises(ds.SplitError, match="not an Iceberg table"):
        ds.open_dataset(root / "data", format="iceberg")


def test_a_moved_table_is_read_where_it_is(table, tmp_path):
    delete_positions(table, [0])
    current = local(table.metadata_location)
    assert rows(shutil.copy(current, tmp_path)) == ROWS[1:]
    moved = local(table.location()).rename(tmp_path / "new place")
    assert rows(moved / "metadata" / current.name) == ROWS[1:]
    with pytest.raises(ds.SplitError, match="moved or copied"):
        ds.open_dataset(table)


def test_an_append_takes_new_files_and_refuses_new_deletes(tmp_path):
    table, out = create(tmp_path), tmp_path / "out"
    table.append(TABLE[:40])
    delete_positions(table, [0])
    (first,) = data_files(table)
    cli("split", table.metadata_location, out, "--groups", "user id", "--n-splits", 2)
    table.append(TABLE[40:])
    cli("split", table.metadata_location, out, "--append")
    assert output(out) == ROWS[1:]
    delete_positions(table, [1], first)
    printed = cli("split", table.metadata_location, out, "--append", status=2)
    assert "deleted, updated or compacted" in printed
    assert output(out) == ROWS[1:]


def test_a_table_on_s3(options, bucket, tmp_path):  # noqa: F811
    access = {"warehouse": str(bucket), "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    access |= {"s3.endpoint": options["endpoint_url"], "s3.region": "us-east-1"}
    access |= {"s3.access-key-id": "dummy", "s3.secret-access-key": "dummy-secret"}
    table = create(tmp_path, access=access)
    table.append(TABLE)
    data = ds.open_dataset(table)
    assert data._source.location.fs.secret == "dummy-secret"
    ds.KFold(2).plan(data).write(data, tmp_path / "out")
    assert output(tmp_path / "out") == ROWS
    assert "dummy" not in (tmp_path / "out" / MANIFEST).read_text()
    assert "dummy" not in repr(ds.load_plan(tmp_path / "out")._solution.about)
    assert rows(table.metadata_location, storage_options=options) == ROWS

    table.io.properties["s3.signer"] = "S3V4RestSigner"
    with pytest.raises(ds.SplitError, match=r"s3\.signer.*storage_options"):
        ds.open_dataset(table)
    assert rows(table, storage_options={"key": "dummy", "secret": "dummy"}) == ROWS


def test_only_tables_need_the_extra(table, tmp_path, monkeypatch):
    path = table.metadata_location
    for name in [name for name in sys.modules if name.startswith("pyiceberg")]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ds.SplitError, match=r"dasksplit\[iceberg\]"):
        ds.open_dataset(path)
    (tmp_path / "plain/metadata").mkdir(parents=True)
    pq.write_table(TABLE, tmp_path / "plain/0.parquet")
    assert rows(tmp_path / "plain") == ROWS

"""The types and the footers of written files, as other tools read them."""

import json

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from tests.helpers import rows_of, write_files

SPARK = b"org.apache.spark.sql.parquet.row.metadata"


def split(data, out):
    ds.KFold(2).plan(data).write(data, out)
    return sorted(out.glob("*/*.parquet"))


def test_categories_and_labels(tmp_path):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(list("SLML"), list("XSML"), ordered=True),
            7: pd.Categorical([3, 1, None, 3]),
            "band": pd.cut([1, 2, np.nan, 4], [0, 2, 4]),
            "month": pd.Categorical(pd.period_range("2025-01", periods=4, freq="M")),
        }
    ).rename_axis(columns="measure")
    split(dd.from_pandas(frame, 2), tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out")
    assert found.columns.tolist() == ["size", "7", "band", "month", "fold"]
    assert found.columns.name == "measure"
    assert found["size"].cat.categories.tolist() == list("XSML")
    assert found["size"].cat.ordered
    for name in frame.columns:
        assert found[str(name)].dropna().tolist() == frame[name].dropna().tolist()
    assert len(dd.read_parquet(tmp_path / "out").compute()) == 4


def test_labels_of_two_levels_can_be_read_beside_the_fold(tmp_path):
    labels = pd.MultiIndex.from_tuples([("x", "sum"), ("x", "max")])
    frame = pd.DataFrame(np.arange(8).reshape(4, 2), pd.Index(list("abcd"), name="id"), labels)
    split(dd.from_pandas(frame, 2), tmp_path / "out")
    assert (
        pd.read_parquet(tmp_path / "out").iloc[:, :2].to_numpy().tolist()
        == frame.to_numpy().tolist()
    )


def test_a_frames_times_are_in_microseconds_unless_that_would_round_them(tmp_path):
    whole = pd.date_range("2025-01-01", periods=4, freq="us", tz="Asia/Tokyo", unit="ns")
    frame = pd.DataFrame({"whole": whole, "fine": whole + pd.to_timedelta([0, 0, 0, 1], "ns")})
    with pytest.warns(ds.SplitWarning, match="^'fine' has times finer.*Spark"):
        files = split(dd.from_pandas(frame, 2), tmp_path / "out")
    assert {tuple(kind.unit for kind in pq.read_schema(f).types) for f in files} == {("us", "ns")}
    assert pd.read_parquet(tmp_path / "out")[["whole", "fine"]].to_dict("list") == frame.to_dict(
        "list"
    )


def test_int96_beside_other_times_stays_readable_for_spark(tmp_path):
    table = pa.table({"time": pa.array([1, 2], pa.timestamp("us"))})
    (tmp_path / "src").mkdir()
    for old in (False, True):
        pq.write_table(table, tmp_path / f"src/{old}.parquet", use_deprecated_int96_timestamps=old)
    for file in split(ds.open_dataset(tmp_path / "src"), tmp_path / "out"):
        assert pq.read_table(file, partitioning=None).equals(table)


@pytest.mark.parametrize("folder", ["src", "src/day=1"])
def test_a_footer_keeps_what_is_true_of_a_fold(folder, tmp_path):
    column = {"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": 27700}}}
    stated = column | {"bbox": [0, 0, 9, 9], "geometry_types": ["Point", "Polygon"]}
    footer = {
        b"origin": b"survey 7",
        b"geo": json.dumps({"version": "1.1.0", "columns": {"place": stated}}),
        SPARK: json.dumps({"type": "struct", "fields": [{"name": "place"}]}).encode(),
    }
    (tmp_path / folder).mkdir(parents=True)
    table = pa.table({"place": [b"a", b"b"]})
    with pq.ParquetWriter(tmp_path / folder / "a.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer)
    for file in split(ds.open_dataset(tmp_path / "src"), tmp_path / "out"):
        found = pq.read_metadata(file).metadata
        assert found[b"origin"] == b"survey 7"
        assert json.loads(found[b"geo"])["columns"]["place"] == column | {"geometry_types": []}
        assert found.get(SPARK) == (footer[SPARK] if folder == "src" else None)


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="Arrow has no geometry type")
def test_parquet_geometries_keep_their_type_and_reference_system(tmp_path):
    crs = '{"type": "ProjectedCRS", "name": "Grid", "id": {"authority": "EPSG", "code": 27700}}'
    points = f"select format('POINT({{}} 1)', range)::geometry('{crs}') as place from range(4)"
    duckdb.sql(f"copy ({points}) to '{tmp_path}/a.parquet' (geoparquet_version 'V2')")
    files = split(ds.open_dataset(tmp_path / "a.parquet"), tmp_path / "out")
    assert all("27700" in str(pq.read_metadata(f).schema.column(0).logical_type) for f in files)
    query = "select typeof(place) like 'GEOMETRY%27700%', place::text from '{}' order by 2"
    assert (
        duckdb.sql(query.format(f"{tmp_path}/out/*/*.parquet")).fetchall()
        == duckdb.sql(query.format(tmp_path / "a.parquet")).fetchall()
    )


@pytest.mark.parametrize(
    ("splitter", "keys"),
    [
        (ds.GroupKFold(3), {"groups": "user", "missing": "drop"}),
        (ds.KFold(3, shuffle=True, random_state=0), {}),
        (ds.Bootstrap(2, random_state=0), {}),
    ],
)
def test_small_files_share_the_files_of_an_output(splitter, keys, events, tmp_path):
    events = events.assign(user=events.user.astype("Int64").where(events.row % 50 > 0))
    data = ds.open_dataset(write_files(events, tmp_path / "src", 100))
    splitter.plan(data, **keys).write(data, tmp_path / "out")
    frame = dd.read_parquet(tmp_path / "src")
    train, test = splitter.plan(frame, **keys).split(frame)[1]
    resampled = isinstance(splitter, ds.Bootstrap)
    folder = tmp_path / "out" / ("split=1/fold=train" if resampled else "fold=1")
    assert pd.read_parquet(folder).row.tolist() == rows_of(train if resampled else test)
    assert len(list(folder.iterdir())) <= 34


@pytest.mark.filterwarnings("ignore:The groups are too coarse")
@pytest.mark.parametrize("only", [None, ["a", "c"]])
def test_a_long_block_keeps_its_rows_their_order_and_their_types(only, tmp_path):
    row = np.arange(150_000)
    table = pa.table(
        {
            "row": row,
            # Sorted runs leave some folds without a row in some stretches of the block.
            "user": pa.array(row // 20_000 * 100 + row % 3, mask=row % 1001 == 0),
            "text": pa.array(row.astype(str), mask=row % 7 == 0),
            "kind": pa.DictionaryArray.from_arrays(row % 2 * 2, ["z", "unused", "a"], ordered=True),
            "nested": pa.ListArray.from_arrays(np.arange(len(row) + 1), row),
        }
    )
    pq.write_table(table, tmp_path / "source.parquet")
    data, table = ds.open_dataset(tmp_path / "source.parquet"), pq.read_table(tmp_path)
    splitter = ds.Holdout({"a": 0.5, "b": 0.25, "c": 0.25}, random_state=0)
    plan = splitter.plan(data, groups="user", missing="drop")
    plan.write(data, tmp_path / "out", only=only)
    folds = plan.to_frame()
    for part in only or "abc":
        (file,) = (tmp_path / "out" / f"fold={part}").iterdir()
        chosen = table["user"].to_pandas().isin(folds.user[folds.fold == part])
        assert pq.ParquetFile(file).read().equals(table.filter(chosen.to_numpy()))

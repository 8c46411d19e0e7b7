"""Round trips with real Spark. `.ci/spark` installs it and runs them."""

import dask.dataframe as dd
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli

sql = pytest.importorskip("pyspark.sql")
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

COLUMNS = (
    "id",
    "id % 7 as user",
    "cast(id % 2 as int) as day",
    "timestamp_micros(1735689600000001 + id * 1000003) as time",
    "named_struct('at', timestamp_seconds(id), 'tags', array('a', string(id))) as nested",
    "cast(id / 8 as decimal(9, 3)) as price",
)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        yield session


def as_text(table, columns):
    return sorted(map(tuple, table.selectExpr(*(f"string(`{c}`)" for c in columns)).collect()))


@pytest.mark.parametrize("read", [ds.open_dataset, dd.read_parquet])
def test_spark_reads_back_what_it_wrote(read, spark, tmp_path):
    source, out = str(tmp_path / "source"), str(tmp_path / "out")
    # Dask's own reader turns nested columns into text.
    columns = [c for c in COLUMNS if read is ds.open_dataset or not c.endswith("nested")]
    rows = spark.range(60).selectExpr(*columns)
    rows.where("id < 40").write.partitionBy("day").parquet(source)
    plan = ds.GroupKFold(3).plan(read(source), groups="user")
    plan.write(read(source), out)
    rows.where("id >= 40").write.mode("append").partitionBy("day").parquet(source)
    with pytest.warns(ds.SplitWarning, match="Skipped"):
        plan.write(read(source), out, append=True, repeats="skip")

    found = spark.read.parquet(out)
    assert as_text(found, rows.columns) == as_text(rows, rows.columns)
    folds = found.select("user", "fold").distinct().collect()
    assert sorted(map(tuple, folds)) == list(plan.to_frame().itertuples(index=False, name=None))


def test_old_and_new_timestamps_in_one_table(spark, tmp_path):
    rows = spark.range(60).selectExpr(*COLUMNS, "timestamp_ntz '2025-01-01' as local")
    rows.write.parquet(str(tmp_path / "source"))
    cli("split", tmp_path / "source", tmp_path / "out", "--groups", "user")
    assert as_text(spark.read.parquet(str(tmp_path / "out")), rows.columns) == as_text(
        rows, rows.columns
    )


def test_a_frame_in_nanoseconds(spark, tmp_path):
    times = pd.date_range("2025-01-01", periods=6, freq="1001us", unit="ns")
    frame = dd.from_pandas(pd.DataFrame({"local": times, "utc": times.tz_localize("UTC")}), 2)
    ds.KFold(2).plan(frame).write(frame, tmp_path / "out")
    found = as_text(spark.read.parquet(str(tmp_path / "out")), ["local", "utc"])
    assert [tuple(map(pd.Timestamp, row)) for row in found] == list(zip(times, times, strict=True))


def test_an_exported_time_key_joins(spark, tmp_path):
    source, table = str(tmp_path / "source"), str(tmp_path / "folds.parquet")
    spark.range(60).selectExpr("timestamp_seconds(id % 6 * 86400) as day").write.parquet(source)
    ds.GroupKFold(3).plan(ds.open_dataset(source), groups="day").export(table)
    joined = spark.read.parquet(source).join(spark.read.parquet(table), "day")
    assert sorted(row["count"] for row in joined.groupBy("fold").count().collect()) == [20] * 3

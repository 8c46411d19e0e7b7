"""`open_dataset` and what it returns: columns, frames, times and inferred types."""

import datetime as dt

import dask
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from dasksplit._columns.conversions import as_numbers
from tests.helpers import cli

DAYS = pd.date_range("2025-01-01", periods=40)
WEEKS = ds.TimeWindowSplit("day", 2, test_size="7D")


def test_columns_repr_and_frame(tmp_path):
    for site, ids in (("007", [2**60 + 1, None]), ("8", [3, 4])):
        (tmp_path / f"site={site}").mkdir()
        pq.write_table(pa.table({"id": ids}), tmp_path / f"site={site}/0.parquet")
    data = ds.open_dataset(tmp_path)
    assert data.columns == ["id", "site"]
    assert "2 Parquet files" in repr(data) and "'id: int64', 'site: string'" in repr(data)
    frame = data.to_dask()
    assert frame.dtypes.equals(frame.compute().dtypes)
    assert frame["id"].compute().tolist() == [2**60 + 1, pd.NA, 3, 4]
    assert frame["site"].compute().tolist() == ["007", "007", "8", "8"]


def test_csv_stays_text_in_a_frame(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n007,1\nNA,\n7,2\n")
    frame = ds.open_dataset(tmp_path / "a.csv").to_dask().compute()
    assert frame["id"].tolist() == ["007", "NA", "7"]
    assert frame["x"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "xml"}, "format must be"),
        ({"version": 1}, "not a Delta"),
        ({"sep": "ab"}, "sep must be"),
    ],
)
def test_bad_options(options, message, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    with pytest.raises(ds.SplitError, match=message):
        ds.open_dataset(tmp_path / "a.csv", **options)


def daily_files(folder, days, **options):
    """Write three days to a file, so that most files cannot show whether the day comes first."""
    for at in range(0, len(days), 3):
        rows = [f"{row},{day}\n" for row, day in enumerate(days[at : at + 3], at)]
        (folder / f"{at}.csv").write_text("row,Day\n" + "".join(rows))
    return ds.open_dataset(folder, **options)


SECONDS = [int(day.timestamp()) for day in DAYS]


@pytest.mark.parametrize(
    ("days", "time_format"),
    [
        *(
            (DAYS.strftime(pattern), None)
            for pattern in ("%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y", "%Y%m%d", '"%b %d, %Y"')
        ),
        (DAYS.strftime("%d/%m/%y"), "%d/%m/%y"),
        (SECONDS, "epoch-s"),
        ([moment * 10**9 + 999 for moment in SECONDS], "epoch-ns"),
    ],
)
def test_times_in_any_clear_spelling(days, time_format, tmp_path):
    (tmp_path / "in").mkdir()
    data = daily_files(tmp_path / "in", days, time_format=time_format)
    plan = WEEKS.plan(data)
    plan.write(data, tmp_path / "out")
    expected = WEEKS.plan(dask.dataframe.from_pandas(pd.DataFrame({"day": DAYS})))
    assert plan.to_dict()["splits"] == expected.to_dict()["splits"]
    tested = pd.concat(map(pd.read_csv, (tmp_path / "out/split=1/fold=test").iterdir()))
    assert sorted(tested["row"]) == list(range(33, 40))


@pytest.mark.parametrize(
    ("days", "time_format", "message"),
    [
        (DAYS[:12].strftime("%d/%m/%Y"), None, "time_format="),
        (["13/01/2025"] * 3 + ["01/13/2025"], None, "month first"),
        (["31/01/25"], None, "time_format="),
        (["31/01/2025", "31/02/2025"], None, "31/02/2025"),
        (SECONDS, None, "epoch-s"),
        ([moment * 1000 for moment in SECONDS], "epoch-s", "epoch-ms"),
    ],
)
def test_unclear_times_are_refused(days, time_format, message, tmp_path):
    with pytest.raises(ds.SplitError, match=message):
        WEEKS.plan(daily_files(tmp_path, days, time_format=time_format))


def test_a_frame_has_the_times_of_a_given_format(tmp_path):
    frame = daily_files(tmp_path, DAYS[:6].strftime("%d/%m/%Y"), time_format="%d/%m/%Y").to_dask()
    assert frame["Day"].compute().tolist() == list(DAYS[:6])
    assert frame["row"].compute().tolist() == list("012345")


def test_numbers_that_can_mean_one_thing():
    text = pa.array([" 1e3", "NA", "1,234.5", "1,234,567", "\uff11\uff12"], pa.large_string())
    assert as_numbers(text, "y").to_pylist() == [1000, None, 1234.5, 1234567, 12]
    with pytest.raises(ds.SplitError, match="1,234"):
        as_numbers(pa.array(["1,234"], pa.large_string()), "y")


NOON = dt.datetime(2025, 1, 31, 12)
# The cell of most rows, that of the last row, and the last row's value.
COLUMNS = {
    "whole": ("1", str(2**63 - 1), 2**63 - 1),
    "unsigned": ("1", str(2**63), 2**63),
    "long": ("1", str(2**64), str(2**64)),
    "zeros": ("1", "007", "007"),
    "phone": ("1", "+4930", "+4930"),
    "fraction": ("1", "1.5e-3", 0.0015),
    "rounded": ("0.5", str(2**53 + 1), str(2**53 + 1)),
    "comma": ("0,5", "1.234,5", 1234.5),
    "word": ("1", "many", "many"),
    "late": ("", "3", 3),
    "empty": ("", "", None),
    "truth": ("true", "FALSE", False),
    "day": ("2025-01-01", "2025-01-31", NOON.date()),
    "no_day": ("2025-01-01", "2025-02-30", "2025-02-30"),
    "time": ("2025-01-01", "2025-01-31 12:00", NOON),
    "zoned": ("2025-01-01T00:00Z", "2025-01-31T13:00+01:00", NOON.replace(tzinfo=dt.UTC)),
}


def test_an_inferred_type_holds_for_the_whole_column(tmp_path, scheduler):
    usual, last, expected = zip(*COLUMNS.values(), strict=True)
    lines = [COLUMNS, *[usual] * 99, last]
    (tmp_path / "a.csv").write_text("".join(";".join(cells) + "\n" for cells in lines))
    options = "--method", "kfold", "--n-splits", 2, "--format", "parquet", "--infer-types"
    with dask.config.set({"dasksplit.block-size": "2kB"}):
        cli("split", tmp_path / "a.csv", tmp_path / "out", *options)
    table = pa.concat_tables(
        pq.ParquetFile(path).read() for path in sorted((tmp_path / "out").glob("*/*"))
    )
    found = table.to_pylist()[-1].values()
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in expected]


TYPED = "--groups", "key", "--n-splits", 2, "--format", "parquet", "--infer-types"


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        (["1.1", "1.10"], pa.string()),
        (["0", "-0"], pa.string()),
        (["true", "TRUE"], pa.string()),
        (["1", " 1"], pa.string()),
        (["1", "2"], pa.int64()),
    ],
)
def test_inferred_types_merge_no_groups(keys, kind, tmp_path):
    rows = "".join(f"{key},{row}.10\n" for row, key in enumerate(keys * 3))
    (tmp_path / "in.csv").write_text("key,x\n" + rows)
    cli("split", tmp_path / "in.csv", tmp_path / "out", *TYPED)
    table = pq.read_table(tmp_path / "out")
    assert table.schema.types[:2] == [kind, pa.float64()]
    assert table.to_pandas().groupby("key").fold.nunique().tolist() == [1, 1]


def test_csv_is_appended_in_the_types_of_the_output(tmp_path):
    def split(name, rows, *options, status=0):
        (tmp_path / name).write_text("key,x,code,day\n" + rows)
        return cli("split", tmp_path / name, tmp_path / "out", *options, status=status)

    split("a.csv", "1,0.5,007,2025-01-01\n2,1.5,008,2025-01-02\n", *TYPED)
    split("b.csv", "3,2,9,\n1,3,10,\n", "--append")
    assert "'x' is string" in split("c.csv", "4,high,9,\n", "--append", status=2)
    table = pq.read_table(tmp_path / "out").sort_by("x")
    assert table.schema.types[:4] == [pa.int64(), pa.float64(), pa.string(), pa.date32()]
    assert table["code"].to_pylist() == ["007", "008", "9", "10"]


def test_arrow_files_of_polars(tmp_path):
    pl = pytest.importorskip("polars")
    text = pl.Series(["a", "b", None, "a"])
    columns = {"text": text, "coded": text.cast(pl.Categorical), "bytes": text.cast(pl.Binary)}
    columns |= {
        "enum": text.cast(pl.Enum(["b", "a"])),
        "list": [["a"]] * 4,
        "pair": [{"a": "b"}] * 4,
    }
    frame = pl.DataFrame({"key": range(4), **columns})
    frame.write_ipc(tmp_path / "in.arrow")
    lazy = ds.open_dataset(tmp_path / "in.arrow").to_dask()
    assert pa.table(lazy.compute().reset_index(drop=True)).to_pylist() == frame.to_dicts()
    cli("split", tmp_path / "in.arrow", tmp_path / "out", *TYPED[:-1])
    found = pq.read_table(tmp_path / "out").drop_columns("fold").sort_by("key")
    assert found.to_pylist() == frame.to_dicts()

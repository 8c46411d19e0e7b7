"""Copies whose floats were rounded by a writer, and rounded data that holds no copies."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds


@pytest.fixture
def rows():
    return pd.DataFrame(
        {"user": np.arange(600) % 50, "x": np.random.default_rng(0).normal(size=600)}
    )


@pytest.mark.parametrize("exact", ["parquet", "csv", "memory"])
@pytest.mark.parametrize("rounded", ["csv", "jsonl", "frame"])
def test_rounded_copies_do_not_pass(exact, rounded, rows, tmp_path):
    rows.to_parquet(tmp_path / "a.parquet")
    rows.to_csv(tmp_path / "a.csv", index=False)
    rows.to_csv(tmp_path / "b.csv", index=False, float_format="%.10f")
    rows.to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    first = rows if exact == "memory" else tmp_path / f"a.{exact}"
    second = dd.read_csv(tmp_path / "b.csv") if rounded == "frame" else tmp_path / f"b.{rounded}"
    with pytest.raises(ds.SplitError, match="'x' is written like"):
        ds.audit((first, second))


def test_negative_zero_in_csv_is_zero(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,-0.0\n2,-0.00\n3,-0\n4,-0.5\n")
    (tmp_path / "b.csv").write_text("id,x\n1,0.0\n2,0\n3,0\n4,0.5\n")
    assert ds.audit((tmp_path / "a.csv", tmp_path / "b.csv")).identical_rows == 3


def test_sides_of_the_same_precision_pass_without_a_warning(rows):
    for frame in (rows, rows.round(2).drop_duplicates(), rows.astype({"x": "float32"})):
        report = ds.audit((frame[:300], frame[300:]))
        assert report.ok
        assert not [warning for warning in report.warnings if "'x'" in warning]

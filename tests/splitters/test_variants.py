"""Each key and option gives the same folds everywhere, and does all that any plan does."""

import dask.dataframe as dd
import duckdb
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.cases import VARIANTS, with_more_columns
from tests.helpers import as_lists, cli, rows_of, write_files

pytestmark = pytest.mark.filterwarnings("ignore:The groups are too coarse")
every_case = pytest.mark.parametrize("case", VARIANTS)


@pytest.fixture(scope="module")
def frame(events):
    return with_more_columns(events)


@pytest.fixture(scope="module")
def files(frame, tmp_path_factory):
    return write_files(frame, tmp_path_factory.mktemp("variants"), 12)


def expected(case, frame):
    splitter, keys, _ = VARIANTS[case]
    return as_lists(splitter.split(frame, **keys))


@every_case
@pytest.mark.parametrize(
    "scheduler", ["threads", pytest.param("distributed", marks=pytest.mark.slow)], indirect=True
)
def test_a_saved_plan_on_each_kind_of_table(case, scheduler, frame, files, tmp_path):
    (splitter, keys, _), wanted = VARIANTS[case], expected(case, frame)
    df = dd.read_parquet(files)
    splitter.plan(df, **keys).save(tmp_path / "plan")
    plan = ds.load_plan(tmp_path / "plan")
    sizes = plan.summary()[["train_rows", "test_rows"]].to_numpy().tolist()
    assert sizes == [[len(train), len(test)] for train, test in wanted]
    assert tuple(map(rows_of, plan.split(df)[-1])) == wanted[-1]
    table = pa.Table.from_pandas(frame)
    assert plan.split(table)[0].train["row"].to_pylist() == wanted[0][0]
    assert plan.split(pl.scan_parquet(files))[0].train.collect()["row"].to_list() == wanted[0][0]
    assert ds.audit(plan.split(df)[:1])


@every_case
@pytest.mark.parametrize(
    "suffix", ["parquet", "csv", pytest.param("jsonl", marks=pytest.mark.slow)]
)
def test_the_command_writes_audits_and_draws(case, suffix, frame, files, tmp_path):
    source, out = files if suffix == "parquet" else tmp_path / f"rows.{suffix}", tmp_path / "out"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_json(
        tmp_path / "rows.jsonl",
        orient="records",
        lines=True,
        date_format="iso",
        double_precision=15,
    )
    cli("split", source, out, *VARIANTS[case][2].split())
    assert "OK" in cli("audit", out)
    if suffix == "parquet":
        plt.close(ds.load_plan(out).plot())

    written = duckdb.sql(f"from '{out}/**/*.{suffix}' order by row").df()
    for split, (train, test) in enumerate(expected(case, frame)):
        rows = written[written.split == split] if "split" in written else written
        is_named = rows.fold.dtype.kind != "i"
        assert rows.row[rows.fold == ("test" if is_named else split)].tolist() == test
        assert rows.row[rows.fold == "train" if is_named else rows.fold != split].tolist() == train


@every_case
@pytest.mark.filterwarnings("ignore:This hold-out trains")
def test_a_plan_as_cv(case, frame):
    (splitter, keys, _), features = VARIANTS[case], ["a", "b"]
    plan, groups = splitter.plan(frame, **keys), keys.get("groups")
    wanted = model_selection.cross_val_score(
        GaussianNB(), frame[features], frame.y, cv=expected(case, frame)
    )
    scores = ds.cross_val_score(GaussianNB(), frame, "y", features=features, groups=groups, cv=plan)
    np.testing.assert_allclose(scores, wanted)


@every_case
def test_on_renames_the_columns(case, frame):
    splitter, keys, _ = VARIANTS[case]
    plan = splitter.plan(frame, **keys)
    names = {name: f"{name}2" for each in plan._solution.rule.locators for name in each.required}
    train, _ = plan.split(frame.rename(columns=names), on=names)[0]
    assert train["row"].tolist() == expected(case, frame)[0][0]

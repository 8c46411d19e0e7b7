import json

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli, write_files


@pytest.fixture
def twice(events):
    return pd.concat([events[:100], events[:100]], ignore_index=True)


@pytest.mark.parametrize(
    ("column", "train", "test"),
    [
        ("fold", [1, 2, 3], [0]),
        ("fold", [0, 1, 2], [1, 2, 0]),
        ("bucket", [0, 2, 3], [1]),
        ("bucket", [0, 2, 3], [1, 4]),
        ("cv_index", [7, 8], [3, 4]),
        ("held", [False], [True]),
        ("which", ["Training"], ["validation"]),
    ],
)
def test_a_fold_column_hides_no_identical_row(events, column, train, test):
    sides = [events.assign(**{column: np.resize(folds, len(events))}) for folds in (train, test)]
    report = ds.audit(sides)
    assert report.identical_rows == len(events)
    assert repr(column) in report.warnings[0]


def test_the_column_that_a_plan_assigns(twice):
    df = dd.from_pandas(twice, 3)
    marked = ds.KFold(2).plan(df).assign(df, "where", split=0)
    sides = {name: marked[marked["where"] == name] for name in ("train", "test")}
    assert ds.audit(sides).identical_rows == 100


def test_data_that_the_sides_were_split_by_is_compared(events):
    sides = events.assign(year=2024), events.assign(year=2025)
    assert "without 'year'" in ds.audit(sides).warnings[0]
    assert ds.audit(sides, time="year").ok
    assert ds.audit((events.assign(shop=0), events.assign(shop=1)), groups="shop").ok


def test_ignore_leaves_out_a_row_id(twice, tmp_path):
    numbered = twice.assign(id=range(200))
    paths = [write_files(numbered[a : a + 100], tmp_path / str(a), 2) for a in (0, 100)]
    cli("audit", *paths)
    found = json.loads(cli("audit", *paths, "--ignore", "id", "--json", status=1))
    assert found["identical_rows"] == 100
    assert "Did you mean 'id'" in cli("audit", *paths, "--ignore", "idd", status=2)


def test_the_row_number_in_a_csv_file(twice, tmp_path):
    twice[:100].to_csv(tmp_path / "a.csv")
    twice[100:].to_csv(tmp_path / "b.csv")
    assert (
        ds.audit([ds.open_dataset(tmp_path / n) for n in ("a.csv", "b.csv")]).identical_rows == 100
    )


def test_a_split_as_it_comes(events_path):
    split = ds.GroupKFold(3).split(dd.read_parquet(events_path), groups="user")[0]
    assert list(ds.audit(split, groups="user").rows) == ["train", "test"]
    with pytest.raises(TypeError, match="sides"):
        ds.audit(split.train)


@pytest.mark.slow
def test_many_partitions_with_digests_on_disk(scheduler, monkeypatch, tmp_path):
    monkeypatch.setattr("dasksplit._engine.buckets._BYTES_IN_MEMORY", 0)
    rng = np.random.default_rng(0)
    frames = [pd.DataFrame(rng.integers(0, 60, (2000, 2)) + 10) for _ in range(3)]
    expected = (pd.concat([frame.drop_duplicates() for frame in frames]).value_counts() > 1).sum()
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        report = ds.audit({n: dd.from_pandas(frame, 25) for n, frame in enumerate(frames)})
    assert report.identical_rows == expected
    for example in report.row_examples:
        has = [
            str(n)
            for n, f in enumerate(frames)
            if (f == [*example["row"].values()]).all(axis=1).any()
        ]
        assert example["sides"] == has
    assert not list(tmp_path.iterdir())


def test_a_rare_class_is_shown_and_labels_stay_text():
    labels = np.where(np.arange(50_000) == 0, "rare\x1b[2J", "usual")
    frame = pd.DataFrame({"y": labels, "row": range(50_000)})
    shown = repr(ds.audit((frame[:-10], frame[-10:]), y="y"))
    assert "0.0020%" in shown
    assert ">99.9%" in shown
    assert "\x1b" not in shown

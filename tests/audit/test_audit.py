import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli, write_files


def lazy(**sides):
    return {name: dd.from_pandas(frame, npartitions=3, sort=False) for name, frame in sides.items()}


def test_a_clean_split(events_path, scheduler):
    df = dd.read_parquet(events_path)
    train, test = ds.GroupKFold(3).split(df, groups="name")[0]
    report = ds.audit({"train": train, "test": test}, groups="name", y="y")
    assert report.ok
    assert report.rows == {"train": len(train), "test": len(test)}
    shares = test.y.compute().astype(str).value_counts(normalize=True).to_dict()
    assert report.class_shares["test"] == pytest.approx(shares)
    assert repr(report).startswith("OK")


def test_counts_equal_pandas(events, scheduler):
    a, b, c = events[:300], pd.concat([events[290:500], events[295:296]]), events[498:]
    # Another storage type hides nothing.
    b = b.astype({"user": "int16", "name": "category"})
    report = ds.audit(lazy(a=a, b=b, c=c), groups=["name", "y"])
    sides_per_group = pd.concat(
        [f[["name", "y"]].drop_duplicates() for f in (a, b, c)]
    ).value_counts()
    assert (report.identical_rows, report.shared_groups) == (12, (sides_per_group > 1).sum())
    assert not report
    for example in report.row_examples:
        assert example["sides"] == (["a", "b"] if example["row"]["row"] < 300 else ["b", "c"])
    assert len(json.loads(report.to_json())["row_examples"]) == 5


def test_one_leaked_group_among_a_million():
    keys = np.random.default_rng(0).permutation(10**6) * 7919
    train, test = (
        pd.DataFrame({"key": keys[:800_001], "x": 0}),
        pd.DataFrame({"key": keys[800_000:], "x": 1}),
    )
    report = ds.audit(lazy(train=train, test=test), groups="key")
    assert (report.shared_groups, report.identical_rows) == (1, 0)
    assert report.group_examples == [{"key": keys[800_000], "rows": {"train": 1, "test": 1}}]


def test_time_overlap(events):
    ordered = events.sort_values("time").drop_duplicates("time")
    assert ds.audit(lazy(train=ordered[:300], test=ordered[300:]), time="time").ok
    late = ordered.iloc[[*range(300), 303]]
    report = ds.audit(lazy(train=late, test=ordered.drop(late.index)), time="time")
    assert not report.ok
    assert report.time_overlaps[0]["rows"] == {"train": 1, "test": 3}
    assert "overlap in time: 1" in repr(report)


def test_warnings():
    train = pd.DataFrame({"key": ["Ann", None], "y": [0.5, 1.5], "extra": 0})
    test = pd.DataFrame({"key": ["ann ", None], "y": [2.5, 3.5]})
    report = ds.audit(lazy(train=train, test=test, empty=test[:0]), groups="key", y="y")
    for topic in (
        "null in 'key'",
        "only in spelling",
        "continuous",
        "'extra'",
        "empty has no rows",
    ):
        assert topic in repr(report)


def test_the_command_gates_on_leaks(events, events_path, tmp_path):
    cli("split", events_path, tmp_path / "rows", "--method", "kfold")
    assert cli("audit", tmp_path / "rows").startswith("OK")
    assert cli("audit", tmp_path / "rows", "--groups", "user", status=1).startswith("LEAK")
    paths = (
        write_files(events[:301], tmp_path / "train", 2),
        write_files(events[300:], tmp_path / "test", 1),
    )
    assert json.loads(cli("audit", *paths, "--json", status=1))["identical_rows"] == 1
    assert "no column" in cli("audit", *paths, "--groups", "nobody", status=2)
    assert "completion mark" in cli("audit", paths[0], status=2)


def test_a_stored_row_number_hides_no_identical_row(events, tmp_path):
    doubled = pd.concat([events, events], ignore_index=True).sample(frac=1, random_state=0)
    sides = {"train": doubled[:900], "test": doubled[900:]}
    expected = len(set(sides["train"]["row"]) & set(sides["test"]["row"]))
    for name, frame in sides.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
        dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path / name)
    for suffix in ("", ".parquet"):
        printed = cli(
            "audit", *(tmp_path / f"{name}{suffix}" for name in sides), "--json", status=1
        )
        assert json.loads(printed)["identical_rows"] == expected


def test_types_that_differ_between_sides(events):
    assert ds.audit(lazy(a=events, b=events.astype({"a": "float32"}))).identical_rows == 600
    for column in ("row", "time"):
        with pytest.raises(ValueError, match=f"'{column}' is .* but text in b"):
            ds.audit(lazy(a=events, b=events.astype({column: str})))
    report = ds.audit(
        lazy(a=pd.DataFrame({"id": ["1"]}), b=pd.DataFrame({"id": ["1.0"]})), groups="id"
    )
    assert "['1', '1.0']" in report.warnings[0]

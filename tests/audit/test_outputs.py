"""An output passes the checks that its plan calls for, and fails them once it breaks a promise."""

import dask.dataframe as dd
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli

LINKED = ds.linked("user", "device", ignore=[-1])
PARTS = {"past": 0.6, "near future": 0.2, "far": 0.2}
CASES = {
    "holdout": (ds.TimeHoldout("time", PARTS, label_end="end"), None),
    "new groups": (ds.TimeHoldout("time", {"a": 0.5, "b": 0.5}, new_groups=True), "user"),
    "windows": (ds.TimeWindowSplit("time", 2, period="W", label_end="end"), None),
    "last": (ds.LeaveLastOut(["day", "row"], {"validation": 1, "test": 1}), "user"),
    "last, linked": (ds.LeaveLastOut("time"), LINKED),
    "purged": (ds.PurgedKFold("time", 3, n_test_folds=2, label_end="end", embargo="1D"), None),
    "linked": (ds.GroupKFold(2), LINKED),
}


@pytest.fixture(scope="module")
def data(events):
    time = events.time.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    return events.assign(
        user=events.user + 40 * (events.row % 3),
        device=lambda frame: (frame.user // 2).where(frame.row % 4 > 0, -1),
        time=time,
        day=time.dt.normalize(),
        end=time + pd.Timedelta("30h"),
    )


def plan_of(case, source):
    splitter, groups = CASES[case]
    return splitter.plan(source, groups=groups)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("text", [False, True])
def test_an_output_keeps_its_promises(data, case, text, tmp_path):
    source = dd.from_pandas(data, 2)
    if text:
        data.to_csv(tmp_path / "data.csv", index=False)
        source = ds.open_dataset(tmp_path / "data.csv")
    plan_of(case, source).write(source, tmp_path / "out")
    assert "Warning" not in cli("audit", tmp_path / "out")


@pytest.mark.parametrize(
    ("case", "change", "finding"),
    [
        ("holdout", lambda f: f.assign(end=f.end + pd.Timedelta("1D")), "label_overlaps"),
        (
            "holdout",
            lambda f: f.assign(time=f.time.max() - (f.time - f.time.min())),
            "time_overlaps",
        ),
        ("new groups", lambda f: f.assign(user=f.user % 7), "shared_groups"),
        ("windows", lambda f: f.assign(end=f.end + pd.Timedelta("1D")), "label_overlaps"),
        ("last", lambda f: f.assign(day=f.day.min()), "misordered_groups"),
        ("last, linked", lambda f: f.assign(device=f.user // 4), "misordered_groups"),
        ("purged", lambda f: f.assign(end=f.end + pd.Timedelta("1D")), "label_overlaps"),
        ("linked", lambda f: f.assign(device=f.user // 4), "shared_groups"),
    ],
)
def test_a_broken_promise_fails(data, case, change, finding, tmp_path, monkeypatch):
    df = dd.from_pandas(data, 1)
    plan_of(case, df).write(df, tmp_path / "out")
    changed = change(data).set_index("row", drop=False)
    # The completion mark would notice changed files, so the audit is handed other rows.
    monkeypatch.setattr(
        "dasksplit._audit.outputs.open_dataset",
        lambda path, **_: dd.from_pandas(
            changed.loc[pd.read_parquet(path).row].reset_index(drop=True), 1
        ),
    )
    reports = ds.audit_output(tmp_path / "out").values()
    assert any(getattr(report, finding) and not report.ok for report in reports)


def test_dates_that_only_one_side_makes_clear(tmp_path):
    (tmp_path / "a.csv").write_text("day,x\n13/01/2025,1\n")
    (tmp_path / "b.csv").write_text("day,x\n01/02/2025,2\n")
    report = ds.audit([ds.open_dataset(tmp_path / name) for name in ("a.csv", "b.csv")], time="day")
    assert report.time_ranges["test"][0] == "2025-02-01 00:00:00"


def test_one_nanosecond_parts_two_sides():
    frame = pd.DataFrame({"time": pd.to_datetime([1, 2, 3], unit="ns")})
    assert ds.audit((frame[:1], frame[1:]), time="time").ok

"""An output passes the checks that its plan calls for, and fails them once it breaks a promise."""

import json

import dask.dataframe as dd
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from tests.helpers import cli

pytestmark = pytest.mark.filterwarnings("ignore:One linked group has")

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
def test_a_broken_promise_fails(data, case, change, finding, tmp_path):
    df, out = dd.from_pandas(data, 1), tmp_path / "out"
    plan_of(case, df).write(df, out)
    tamper(out, change(data))
    assert any(getattr(report, finding) for report in ds.audit_output(out).values())
    assert not json.loads(cli("audit", out, "--json", status=1))["ok"]


def tamper(out, changed):
    """Swap each written row for its changed copy, and make the completion mark agree."""
    mark = json.loads((out / "_SUCCESS").read_text())
    for file in mark["files"]:
        path = out / file["path"]
        rows = pq.ParquetFile(path).read(["row"])["row"].to_numpy()
        changed.set_index("row", drop=False).loc[rows].to_parquet(path, index=False)
        file["bytes"] = path.stat().st_size
    (out / "_SUCCESS").write_text(json.dumps(mark))


def test_a_moved_file_is_an_error(data, tmp_path):
    df, out = dd.from_pandas(data, 2), tmp_path / "out"
    plan_of("holdout", df).write(df, out)
    next(out.glob("fold=far/*")).rename(out / "fold=past" / "moved.parquet")
    assert "not as it was written" in cli("audit", out, status=2)


@pytest.mark.parametrize("case", ["holdout", "windows", "purged", "linked"])
def test_an_appended_output(data, case, tmp_path):
    is_new = data.user % 40 >= 30
    old, new = (dd.from_pandas(data[rows], 1) for rows in (~is_new, is_new))
    plan, out = plan_of(case, old), tmp_path / "out"
    plan.write(old, out)
    plan.write(new, out, append=True)
    reports = ds.audit_output(out).values()
    assert all(report.ok for report in reports)
    audited = sum(sum(report.rows.values()) for report in reports)
    assert audited == sum(pq.read_metadata(path).num_rows for path in out.rglob("*.parquet"))

    leaks = data.assign(
        device=data.device.mask(is_new, 0), end=data.end.mask(is_new, data.end.max())
    )
    tamper(out, leaks)
    cli("audit", out, status=1)


def test_an_output_of_some_parts(data, tmp_path):
    df, plan = dd.from_pandas(data, 1), plan_of("holdout", dd.from_pandas(data, 1))
    plan.write(df, tmp_path / "two", only=["far", "past"])
    assert "partial" in cli("audit", tmp_path / "two")
    tamper(tmp_path / "two", data.assign(end=data.end.max()))
    assert ds.audit_output(tmp_path / "two")[""].label_overlaps[0]["sides"] == [
        "fold=past",
        "fold=far",
    ]
    plan.write(df, tmp_path / "one", only="far")
    assert "nothing to compare" in cli("audit", tmp_path / "one", status=2)


def test_dates_that_only_one_side_makes_clear(tmp_path):
    (tmp_path / "a.csv").write_text("day,x\n13/01/2025,1\n")
    (tmp_path / "b.csv").write_text("day,x\n01/02/2025,2\n")
    report = ds.audit([ds.open_dataset(tmp_path / name) for name in ("a.csv", "b.csv")], time="day")
    assert report.time_ranges["test"][0] == "2025-02-01 00:00:00"


def test_one_nanosecond_parts_two_sides():
    frame = pd.DataFrame({"time": pd.to_datetime([1, 2, 3], unit="ns")})
    assert ds.audit((frame[:1], frame[1:]), time="time").ok


def test_a_planned_order_that_trains_on_the_future_fails(events, tmp_path):
    ds.TimeHoldout("time", {"test": 0.2, "train": 0.8}).plan(events).write(events, tmp_path / "out")
    assert ds.audit_output(tmp_path / "out")[""].time_overlaps

"""Adding rows to an output, and writing only some folds."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from tests.helpers import cli, tree, write_files

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def months(events):
    """The second month has the users of the first, and new ones."""
    first, second = events[:300], events[300:]
    return first, second.assign(user=second.user.where(second.row % 2 == 0, second.row % 97 + 100))


@pytest.fixture
def folders(months, tmp_path):
    return [write_files(month, tmp_path / f"month-{at}", 3) for at, month in enumerate(months)]


@pytest.fixture
def out(folders, tmp_path):
    cli("split", folders[0], tmp_path / "out", "--groups", "user", "--n-splits", 3)
    return tmp_path / "out"


def written(out, pattern="*.parquet"):
    return duckdb.sql(f"from '{out}/**/{pattern}' order by row").df()


def append(data, out, **options):
    ds.load_plan(out).write(data, out, append=True, **options)


def test_known_groups_stay_and_new_ones_even_out(folders, out):
    before = written(out)
    cli("split", folders[1] / "part-000.parquet", out, "--append")
    files = tree(out)
    for part in out.glob("*/*"):  # A second append that read an old file would now fail.
        part.write_bytes(bytes(part.stat().st_size))
    stamps = {part: part.stat().st_mtime_ns for part in out.glob("*/*")}
    printed = cli("split", folders[1], out, "--append", "--json")
    shown = json.loads(printed[printed.index("{") :])  # Click 8.1 mixes the warning in.
    for part, stamp in stamps.items():
        assert part.stat().st_mtime_ns == stamp
        part.write_bytes(files[str(part.relative_to(out))])

    after = written(out)
    assert after.row.tolist() == list(range(600))
    assert after[:300].equals(before)
    assert after.groupby("user").fold.nunique().max() == 1
    sizes = after.groupby("fold").agg(rows=("row", "size"), groups=("user", "nunique"))
    assert shown["folds"] == sizes.reset_index().to_dict("records")
    assert sizes.rows.max() - sizes.rows.min() <= 3
    assert pd.read_parquet(out / "fold=0").row.is_monotonic_increasing
    assert ds.load_plan(out).assign(after.drop(columns="fold")).fold.tolist() == after.fold.tolist()
    cli("audit", out)


def test_frames_on_any_scheduler(months, tmp_path, scheduler):
    out, (first, second) = tmp_path / "out", (dd.from_pandas(month, 2) for month in months)
    plan = ds.Holdout({"train": 0.7, "test": 0.3}).plan(first, groups="user")
    plan.write(first, out, column="part")
    plan.write(second[second.columns[::-1]], out, append=True)
    with pytest.warns(ds.SplitWarning, match="Nothing was appended"):
        plan.write(second, out, append=True)
    found = written(out)
    assert found.row.tolist() == list(range(600))
    assert found.groupby("user").part.nunique().max() == 1
    assert len({tuple(pq.read_schema(part).names) for part in out.glob("*/*")}) == 1


CHANGES = {
    "it lacks 'a'": lambda month: month.drop(columns="a"),
    "has no 'more'": lambda month: month.assign(more=1),
    "'user' is": lambda month: month.astype({"user": str}),
    "'y' is double": lambda month: month.astype({"y": float}),
    "'time' is": lambda month: month.assign(time=month.time.dt.tz_localize("UTC")),
}


@pytest.mark.parametrize("read", [ds.open_dataset, dd.read_parquet])
@pytest.mark.parametrize("said", CHANGES)
def test_another_schema_is_refused(said, read, months, out, tmp_path):
    new = write_files(CHANGES[said](months[1]), tmp_path / "new", 1)
    before = tree(tmp_path)
    with pytest.raises(ds.SplitError, match=f"another schema.*{said}"):
        append(read(new), out)
    assert tree(tmp_path) == before


def test_other_widths_are_cast_unless_a_value_would_change(months, tmp_path):
    out, narrow = tmp_path / "out", {"y": "int8", "a": "float32"}
    first = dd.from_pandas(months[0].astype(narrow), 1)
    ds.HashKFold(2).plan(first, groups="user").write(first, out)
    for lossy in (months[1], months[1].assign(a=0.5, y=1000)):
        with pytest.raises(ds.SplitError, match="another schema"):
            append(dd.from_pandas(lossy, 1), out)
    append(dd.from_pandas(months[1].assign(a=0.5), 1), out)
    assert len({tuple(pq.read_schema(part).types) for part in out.glob("*/*")}) == 1
    assert len(written(out)) == 600


def test_what_cannot_be_appended_to(folders, out, tmp_path):
    by_position, new = tmp_path / "by-position", folders[1]
    cli("split", folders[0], by_position, "--method", "kfold")
    cli("plan", folders[0], tmp_path / "other", "--groups", "user", "--n-splits", 3, "--shuffle")
    before = tree(tmp_path)
    for said, *arguments in [
        ("by row position", new, by_position),
        ("nothing to append to", new, tmp_path / "missing"),
        ("nothing to append to", new, folders[0]),
        ("inside the source", out / "fold=0", out),
        ("not both", new, out, "--overwrite"),
        ("other folds", new, out, "--plan", tmp_path / "other"),
        ("leave out --groups", new, out, "--groups", "name"),
        ("leave out --n-splits", new, out, "--n-splits", 4),
        ("Leave out --only", new, out, "--only", 0),
        ("Leave out --column", new, out, "--column", "part"),
    ]:
        assert said in cli("split", *arguments, "--append", status=2)
    assert tree(tmp_path) == before
    cli("split", new, out, "--groups", "user", "--n-splits", 3, "--append")
    assert len(written(out)) == 600


def test_an_extended_plan_keeps_the_folds_that_it_has_told(folders, out):
    new = ds.open_dataset(folders[1])
    plan = ds.load_plan(out).extend(new)
    plan.write(new, out, append=True)
    found = written(out)
    assert plan.assign(found.drop(columns="fold")).fold.tolist() == found.fold.tolist()


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ds.GroupKFold(3), ds.linked("user", "device")),
        (ds.RepeatedGroupKFold(2, 2, random_state=0), "user"),
        (ds.TimeHoldout("time", {"train": None, "test": "2025-03-01"}), None),
    ],
)
def test_the_first_plan_appends_again_and_again(splitter, groups, events, tmp_path):
    events = events.assign(user=events.user + events.row // 200 * 20)
    events = events.assign(device=events.user // 2)
    thirds = [dd.from_pandas(events[at : at + 200], 2) for at in (0, 200, 400)]
    plan, out = splitter.plan(thirds[0], groups=groups), tmp_path / "out"
    for at, third in enumerate(thirds):
        plan.write(third, out, append=at > 0)
    assert written(out).row.unique().tolist() == list(range(600))
    assert all(report.ok for report in ds.audit_output(out).values())


@pytest.mark.parametrize("extension", ["jsonl", "arrow"])
def test_other_formats(extension, months, tmp_path):
    files = [tmp_path / f"{at}.{extension}" for at in range(2)]
    for file, month in zip(files, months, strict=True):
        if extension == "jsonl":
            month.to_json(file, orient="records", lines=True, date_format="iso")
        else:
            month.reset_index(drop=True).to_feather(file)
    cli("split", files[0], tmp_path / "out", "--groups", "user")
    for _ in range(2):
        cli("split", files[1], tmp_path / "out", "--append")
    found = ds.open_dataset(tmp_path / "out").to_dask().compute()
    assert sorted(map(int, found.row)) == list(range(600))
    assert found.groupby("user").fold.nunique().max() == 1


def test_an_output_of_the_first_release(tmp_path):
    out = shutil.copytree(SAMPLES / "format-1/output", tmp_path / "out")
    events = pd.read_parquet(SAMPLES / "format-1/events", columns=["row", "user"])
    source = write_files(events, tmp_path / "events", 2)
    before, old = written(out), pd.read_parquet(source / "part-000.parquet")
    with pytest.raises(ds.SplitError, match="600 new rows equal"):
        append(ds.open_dataset(source), out)
    old.assign(row=old.row + 10_000).to_parquet(source / "new.parquet")
    with pytest.warns(ds.SplitWarning, match="Skipped 600 rows"):
        append(ds.open_dataset(source), out, repeats="skip")
    with pytest.warns(ds.SplitWarning, match="Nothing was appended"):
        append(ds.open_dataset(source), out)
    after = written(out)
    assert after[: len(before)].equals(before)
    assert after.fold[len(before) :].tolist() == before.fold[: len(old)].tolist()
    cli("audit", out)


@pytest.mark.parametrize(
    ("method", "only", "kept"),
    [
        (["--groups", "user"], "0,3", ["fold=0", "fold=3"]),
        (
            ["--method", "holdout", "--sizes", "train=0.9,test=0.1", "--seed", 0],
            "test",
            ["fold=test"],
        ),
        (
            ["--method", "shuffle-split", "--n-splits", 2, "--seed", 0],
            "test",
            ["split=0/fold=test", "split=1/fold=test"],
        ),
    ],
)
def test_only_some_folds(method, only, kept, events_path, tmp_path):
    whole, part = tmp_path / "whole", tmp_path / "part"
    shown = json.loads(cli("split", events_path, whole, *method, "--json"))
    partial = json.loads(cli("split", events_path, part, *method, "--only", only, "--json"))
    assert partial == shown | {"only": only.split(",")}
    assert "partial" in cli("show", part)
    assert {str(file.parent.relative_to(part)) for file in part.rglob("*.parquet")} == set(kept)
    for folder in kept:
        assert pd.read_parquet(part / folder).equals(pd.read_parquet(whole / folder))


def test_only_names_folds_that_exist(events_path, tmp_path):
    data = ds.open_dataset(events_path)
    for only in ("test", 5, []):
        with pytest.raises(ds.SplitError, match="must name some of '0', '1'"):
            ds.KFold().plan(data).write(data, tmp_path / "out", only=only)


def test_a_saved_partial_output_opens_and_grows(tmp_path):
    out = shutil.copytree(SAMPLES / "output-format-2", tmp_path / "out")
    source = shutil.copytree(SAMPLES / "format-1/events", tmp_path / "events")
    rows = pd.read_parquet(source)
    assert ds.load_plan(out).to_dict()["only"] == ["test"]
    more = rows.assign(row=rows.row + 10_000)
    more.to_parquet(source / "new.parquet")
    with pytest.warns(ds.SplitWarning, match="Skipped 180 rows"):
        append(ds.open_dataset(source), out, repeats="skip")
    plan = ds.load_plan(out)
    assert written(out).row.tolist() == plan.parts(pd.concat([rows, more]))["test"].row.tolist()
    assert sum(fold["rows"] for fold in plan.to_dict()["folds"]) == 2 * len(rows)


def test_an_untouched_file_of_a_format_2_output_is_a_retry(tmp_path):
    out = shutil.copytree(SAMPLES / "output-format-2", tmp_path / "out")
    source = shutil.copytree(SAMPLES / "format-1/events", tmp_path / "events")
    mark = json.loads((out / "_SUCCESS").read_text())
    # The sample was written from another folder, so give it the paths and times of this one.
    for partition, file in zip(mark["partitions"], sorted(source.iterdir()), strict=True):
        found = {"path": file, "version": (file.stat().st_size, file.stat().st_mtime)}
        partition |= {k: sha256(str(v).encode()).hexdigest()[:16] for k, v in found.items()}
    (out / "_SUCCESS").write_text(json.dumps(mark))
    rows = pd.read_parquet(source)
    rows.assign(row=rows.row + 10_000).to_parquet(source / "new.parquet")
    append(ds.open_dataset(source), out)
    assert [fold["rows"] for fold in ds.load_plan(out).to_dict()["folds"]] == [840, 360]
    assert written(out).row.is_unique


def test_a_saved_output_with_digests_knows_its_rows(tmp_path):
    out = shutil.copytree(SAMPLES / "output-format-3", tmp_path / "out")
    source, rows = SAMPLES / "format-1/events", pd.read_parquet(SAMPLES / "format-1/events")
    assert written(out).row.tolist() == sorted(rows.row)
    for part in out.glob("*/*"):  # Only the stored digests can tell now.
        part.write_bytes(bytes(part.stat().st_size))
    with pytest.raises(ds.SplitError, match="600 new rows equal"):
        append(ds.open_dataset(shutil.copytree(source, tmp_path / "copy")), out)


@pytest.mark.parametrize("splitter", [ds.GroupKFold(3), ds.HashKFold(3)], ids=["counted", "hashed"])
@pytest.mark.parametrize(("missing", "rows"), [("drop", 599), ("group", 600)])
def test_null_keys_that_come_later(splitter, missing, rows, months, folders, tmp_path):
    out, data = tmp_path / "out", ds.open_dataset(folders[0])
    plan = splitter.plan(data, groups="user")
    plan.write(data, out)
    later = months[1].astype({"user": "Int64"})
    later = write_files(later.assign(user=later.user.mask(later.row == 400)), tmp_path / "new", 2)
    assert f"--missing {missing}" in cli("split", later, out, "--append", status=2)
    cli("split", later, out, "--append", "--missing", missing)
    assert len(written(out)) == rows
    plan.write(dd.from_pandas(months[0].assign(row=months[0].row + 600), 1), out, append=True)
    assert len(written(out)) == rows + 300


def test_csv_joins_a_typed_output(months, out, tmp_path):
    later = months[1].astype({"user": float, "y": float})  # As after a null in pandas.
    later.to_csv(tmp_path / "later.csv", index=False)
    append(ds.open_dataset(tmp_path / "later.csv"), out)
    found = written(out)
    assert found.user.tolist() == pd.concat(months).user.tolist()
    assert found.groupby("user").fold.nunique().max() == 1

"""Damaged, newer and older plan files."""

import json
import zipfile
from pathlib import Path

import dask.dataframe as dd
import pytest

import dasksplit as ds
from dasksplit._plan_file.codec import KINDS
from tests.cases import CASES, VARIANTS, with_more_columns
from tests.helpers import cli, rows_of, tree

SAMPLES = Path(__file__).parents[1] / "samples" / "format-1"
RECORDED = json.loads((SAMPLES / "test-rows.json").read_text())


@pytest.fixture
def df():
    return dd.read_parquet(SAMPLES / "events")


@pytest.mark.parametrize("case", RECORDED)
def test_format_1_plans_and_seeds_give_the_recorded_rows(case, df):
    splitter, keys = CASES[case]
    saved, fresh = ds.load_plan(SAMPLES / "plans" / f"{case}.plan"), splitter.plan(df, **keys)
    assert repr(saved).splitlines()[1:] == repr(fresh).splitlines()[1:]
    for plan in (saved, fresh):
        assert " ".join(map(str, rows_of(plan.split(df)[-1].test))) == RECORDED[case]


FORMAT_2 = {
    "linked": (
        ds.StratifiedGroupKFold(3),
        {"y": "y", "groups": ds.linked("user", "name", ignore=[1])},
    ),
    "linked-last": (ds.LeaveLastOut("time", 0.2), {"groups": ds.linked("user", "name")}),
    "new-groups": (
        ds.TimeHoldout("time", {"train": None, "test": "2025-01-09"}, gap="1D", new_groups=True),
        {"groups": "user"},
    ),
    **{c: CASES[c] for c in ("calendar-windows", "time-holdout", "holdout-last", "purged-kfold")},
}
FORMAT_3 = {
    "text": (ds.GroupKFold(3), {"groups": ds.text("name")}),
    "near-copies": (ds.HashKFold(3), {"groups": ds.text("body", similarity=0.8)}),
}


def document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("plan.json"))


def with_bodies(df):
    return df.assign(body=(df.name + " wrote").where(df.row % 2 == 0, df.name + " wrote!"))


@pytest.mark.filterwarnings("ignore:One linked group", "ignore:.*giant group")
@pytest.mark.parametrize(
    ("version", "case"), [*((2, case) for case in FORMAT_2), *((3, case) for case in FORMAT_3)]
)
def test_later_formats_give_the_recorded_rows(version, case, df):
    samples, (splitter, keys) = SAMPLES.with_name(f"format-{version}"), (FORMAT_2 | FORMAT_3)[case]
    recorded, df = json.loads((samples / "test-rows.json").read_text())[case], with_bodies(df)
    assert document(samples / f"plans/{case}.plan")["version"] == version
    for plan in (ds.load_plan(samples / f"plans/{case}.plan"), splitter.plan(df, **keys)):
        assert " ".join(map(str, rows_of(plan.split(df)[-1].test))) == recorded


@pytest.mark.filterwarnings("ignore::dasksplit.SplitWarning")
@pytest.mark.parametrize("case", VARIANTS)
def test_the_variants_give_the_recorded_rows(case, df):
    samples, (splitter, keys, _) = SAMPLES.with_name("format-3"), VARIANTS[case]
    recorded = json.loads((samples / "test-rows.json").read_text())[case]
    frame = with_more_columns(df.compute().reset_index(drop=True))
    for plan in (ds.load_plan(samples / f"plans/{case}.plan"), splitter.plan(frame, **keys)):
        assert " ".join(map(str, plan.split(frame)[-1].test["row"])) == recorded


def test_every_stored_kind_has_a_sample():
    stored = "".join(json.dumps(document(path)) for path in SAMPLES.parent.glob("*/plans/*.plan"))
    assert [kind for kind in KINDS if f'"kind": "{kind}"' not in stored] == []


@pytest.mark.parametrize("case", RECORDED)
def test_a_format_1_plan_is_saved_in_the_newest_format(case, df, tmp_path):
    ds.load_plan(SAMPLES / "plans" / f"{case}.plan").save(tmp_path / "plan")
    assert document(tmp_path / "plan")["version"] == 3
    rows = rows_of(ds.load_plan(tmp_path / "plan").split(df)[-1].test)
    assert " ".join(map(str, rows)) == RECORDED[case]


def test_a_plan_replaces_only_a_plan(df, tmp_path):
    plan, data, out = ds.KFold(2).plan(df), tmp_path / "data.parquet", tmp_path / "out"
    df.compute().to_parquet(data)
    plan.write(df, out)
    (tmp_path / "empty").touch()
    before = tree(tmp_path)
    for path, said in [(data, "not a dasksplit plan"), (out / "_dasksplit.plan", "an output")]:
        with pytest.raises(ds.SplitError, match=said):
            plan.save(path)
    assert tree(tmp_path) == before
    for splits in (2, 3):
        ds.KFold(splits).plan(df).save(tmp_path / "empty")
        assert ds.load_plan(tmp_path / "empty").n_splits == splits


def test_a_format_1_output_opens(df):
    written = dd.read_parquet(SAMPLES / "output" / "fold=2")
    assert rows_of(ds.load_plan(SAMPLES / "output").split(df)[2].test) == rows_of(written)
    assert cli("audit", SAMPLES / "output").startswith("OK")


def test_damage_is_refused_or_harmless(df, tmp_path):
    content = (SAMPLES / "plans/group-kfold.plan").read_bytes()
    flipped = [
        content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        for at in range(0, len(content), 7)
    ]
    expected, refused = ds.load_plan(SAMPLES / "plans/group-kfold.plan"), 0
    for damaged in (b"", b"not a plan", content[:-30], content[200:], *flipped):
        (tmp_path / "plan").write_bytes(damaged)
        try:
            plan = ds.load_plan(tmp_path / "plan")
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            assert plan.assign(df).compute().equals(expected.assign(df).compute())
    assert refused > 0.8 * len(flipped)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "plan", "w") as archive:
        archive.writestr("plan.json", json.dumps({"format": "dasksplit-plan", "version": 99}))
    with pytest.raises(ValueError, match="upgrade dasksplit"):
        ds.load_plan(tmp_path / "plan")


def test_any_fsspec_url(df):
    plan = ds.KFold().plan(df)
    plan.save("memory://plans/kfold.plan")
    assert ds.load_plan("memory://plans/kfold.plan").summary().equals(plan.summary())

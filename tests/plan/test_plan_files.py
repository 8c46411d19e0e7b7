"""Damaged, newer and older plan files."""

import json
import zipfile
from pathlib import Path

import dask.dataframe as dd
import pytest

import dasksplit as ds
from tests.cases import CASES
from tests.helpers import cli, rows_of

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

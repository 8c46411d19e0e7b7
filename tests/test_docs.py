"""The examples and the docs' code run, and the docs' links lead somewhere."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._base.settings import DEFAULTS
from tests.helpers import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run


@every_page
def test_code(page, example):
    example("make_events.py")
    namespace = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        # The cluster guide's commands need a cluster; its own tests run them.
        elif language == "sh" and page.name != "clusters.md":
            for command in re.findall(r"^dasksplit (.*)", code, re.M):
                assert cli(*shlex.split(command))


@every_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_name_and_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in (*ds.__all__, *DEFAULTS) if f"`{name}" not in manual] == []


def test_why_groups_matter(example, capsys):
    example("why_groups_matter.py")
    by_row, by_group = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert by_row > 0.85
    assert by_group == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_the_flights(example, capsys):
    flights = example("flights.py")["read_flights"]()
    assert "268258 train rows, 66006 test rows" in capsys.readouterr().out
    folds = pd.read_parquet("demo/folds").groupby("fold", observed=True)["tailnum"]
    assert folds.size().tolist() == [66853, 66853, 66853, 66853, 66852]
    assert folds.nunique().tolist() == [808, 809, 809, 809, 808]

    destinations, chosen = flights["dest"].astype("category"), set()
    for seed in range(30):
        holdout = ds.Holdout({"train": 0.8, "test": 0.2}, random_state=seed)
        _, test = next(holdout.split(flights, groups=destinations))
        assert len(test) / len(flights) == pytest.approx(0.2, abs=0.005)
        chosen.add(frozenset(destinations.iloc[test].unique()))
    assert len(chosen) == 30

"""The examples and the docs' code run, and the docs' links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._audit.checks.registry import CHECKS
from dasksplit._base.settings import DEFAULTS
from dasksplit._sources.registry import FORMATS
from tests.helpers import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SLOW = {"tutorial.md", "tuning.md"}
# A block of code and, if a `text` block follows at once, what it prints.
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


@pytest.fixture(scope="session")
def example_data(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("examples")):
        for script in ("make_events.py", "make_corpus.py", "make_places.py"):
            runpy.run_path(str(ROOT / "examples" / script))
        return Path.cwd()


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run


@pytest.fixture
def registries():
    """Take back the format and the check that the page on the inside adds."""
    formats, checks = FORMATS.copy(), CHECKS.copy()
    yield
    FORMATS[:], CHECKS[:] = formats, checks


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW)) for p in PAGES],
)
def test_code(page, example_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(example_data, tmp_path / "page"))
    namespace = {"__name__": "__main__"}
    for language, code, shown in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
            assert not shown or printed.split() == shown.split()
        # The cluster guide's commands need a cluster; its own tests run them.
        elif language == "sh" and page.name != "clusters.md":
            for command in re.findall(r"^dasksplit (.*)", code.replace("\\\n", ""), re.M):
                assert cli(*shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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

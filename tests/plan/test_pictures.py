import re

import dask.dataframe as dd
import pytest

import dasksplit as ds
from tests.cases import CASES
from tests.helpers import cli, count_computes

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize("case", CASES)
def test_every_plan_is_drawn_from_the_plan_alone(case, events):
    splitter, keys = CASES[case]
    plan, calls = splitter.plan(dd.from_pandas(events, npartitions=1), **keys), []
    with count_computes(calls):
        figure = plan.plot()
    assert not calls
    assert len(figure.axes[0].images) == min(plan.n_splits, 20)
    if plan._solution.sizes is not None:
        assert (
            figure.axes[1].patches[0].get_width() == plan._solution.split_table(range(1)).iloc[0, 0]
        )
    plt.close(figure)


def test_users_text_stays_text(tmp_path):
    key, label = "<script>$\\frac$", "<img src=x>"
    df = dd.from_dict({key: range(40), "y": [label, "$\\b$"] * 20}, npartitions=2)
    plan = ds.Holdout({"<b>": 0.5, "$\\bad$": 0.5}).plan(df, "y", key)
    page = plan._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<img", "<b>"))
    plan.save(tmp_path / "plan")
    cli("show", tmp_path / "plan", "--plot", tmp_path / "plan.png")
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "splitter",
    [
        ds.TimeSeriesSplit(2, gap=1),
        ds.TimeWindowSplit("time", 2, gap="1h"),
        ds.TimeHoldout("time", {"train": 0.5, "test": 0.5}, gap="1h"),
        ds.PurgedKFold("time", 3, embargo="12h"),
    ],
)
def test_a_narrow_gap_is_drawn_beside_the_test_rows(splitter, events):
    figure = splitter.plan(dd.from_pandas(events, npartitions=1)).plot()
    cells = "".join(str(int(cell)) for cell in figure.axes[0].images[0].get_array()[0])
    assert re.search("02+1|12+0", cells)
    assert figure.axes[0].collections[0].get_segments()
    plt.close(figure)

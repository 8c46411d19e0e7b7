"""Hold-outs, quantile bins and extending."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds

THREE = {"train": 0.8, "validation": 0.1, "test": 0.1}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_rows_and_classes_are_exact_without_groups():
    df = dd.from_dict({"y": [0] * 900 + [1] * 90 + [2] * 10}, npartitions=7)
    plan = ds.Holdout(THREE, random_state=0).plan(df, "y")
    counts = {name: np.bincount(part.y.compute()).tolist() for name, part in plan.parts(df).items()}
    assert counts == {"train": [720, 72, 8], "validation": [90, 9, 1], "test": [90, 9, 1]}
    assert plan.summary().loc[0, ["train_rows", "validation_rows", "test_rows"]].tolist() == [
        800,
        100,
        100,
    ]


@pytest.mark.parametrize("groups", [300, 20_000])
def test_rows_and_classes_are_near_with_groups(groups):
    rng = np.random.default_rng(0)
    user = np.arange(groups).repeat(
        np.ceil(rng.lognormal(1, 1.2, groups)).astype(int) * (6000 // groups + 1)
    )
    frame = pd.DataFrame(
        {"user": user, "y": (rng.random(len(user)) < rng.beta(0.3, 3, groups)[user]) * 1}
    )
    df = dd.from_pandas(frame, npartitions=3)
    marked = ds.Holdout(THREE, random_state=1).plan(df, "y", "user").assign(df).compute()
    assert marked.groupby("user")["fold"].nunique().max() == 1
    for rows in (marked, marked[marked.y == 1]):
        assert rows["fold"].value_counts(normalize=True).to_dict() == pytest.approx(
            THREE, abs=0.005
        )


def test_impossible_sizes_warn_with_what_was_reached():
    df = dd.from_dict({"g": [0] * 98 + [1, 2]}, npartitions=2)
    with pytest.warns(UserWarning, match="train 98.0%, validation 1.0%, test 1.0%"):
        ds.Holdout(THREE).plan(df, groups="g")


@pytest.mark.parametrize(
    "sizes", [{"a": 1.0}, {"a": 0.5, "b": 0.4}, {"a": 80, "b": 20}, {"": 0.5, "b": 0.5}, [0.5, 0.5]]
)
def test_bad_sizes(sizes):
    with pytest.raises(ValueError, match=r"size|name"):
        ds.Holdout(sizes)


def test_a_continuous_target_stratifies_only_with_bins(events):
    with pytest.raises(ValueError, match="bins="):
        ds.Holdout(THREE).plan(dd.from_pandas(events, npartitions=2), "a")
    with pytest.warns(UserWarning, match="does not stratify"):
        assert len(next(ds.Holdout(THREE).split(events, events["a"]))[1]) == 60


@pytest.mark.parametrize("offset", [0, 1e9])
def test_bins_are_quantiles_whatever_the_partitioning(offset):
    values = offset + np.sort(np.random.default_rng(0).standard_cauchy(200_000))
    summaries = [
        ds.StratifiedKFold(2, bins=4).plan(dd.from_dict({"y": v}, npartitions=n), "y").summary()
        for v, n in ((values, 1), (values, 23), (np.random.default_rng(0).permutation(values), 5))
    ]
    for summary in summaries:
        assert list(summary.columns) == list(summaries[0].columns)
        sizes = summary.filter(like="test_class").sum().tolist()
        assert sizes == summaries[0].filter(like="test_class").sum().tolist()
        assert sizes == pytest.approx([50_000] * 4, rel=0.005)


@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ds.StratifiedShuffleSplit(1, test_size=0.2, bins=5), None),
        (ds.StratifiedKFold(5, bins=5), None),
        (ds.StratifiedGroupKFold(5, bins=5), "g"),
        (ds.Holdout({"train": 0.8, "test": 0.2}, bins=5), None),
    ],
)
def test_a_label_of_mostly_zeros(splitter, groups):
    y = np.append(np.zeros(1800), np.random.default_rng(0).lognormal(size=200))
    df = dd.from_dict({"y": y, "g": range(2000)}, npartitions=4)
    summary = splitter.plan(df, "y", groups).summary()
    assert summary.filter(like="test_class").iloc[0].tolist() == [360, 10, 10, 10, 10]


@pytest.mark.parametrize(
    ("splitter", "y", "shares"),
    [
        (ds.GroupKFold(4), None, [0.25] * 4),
        (ds.StratifiedGroupKFold(4), "y", [0.25] * 4),
        (ds.Holdout(THREE, random_state=0), "y", [0.8, 0.1, 0.1]),
    ],
)
def test_extending_keeps_old_groups_and_evens_out(splitter, y, shares, tmp_path):
    rng = np.random.default_rng(0)

    def rows(keys):
        return pd.DataFrame(
            {"g": [f"g{key}" for key in keys], "y": rng.integers(2, size=len(keys))}
        )

    old = rows(rng.integers(0, 400, 4000))
    # One old group grows, one disappears, and new ones come.
    grown = pd.concat([old[old.g != "g1"], rows([0] * 300), rows(rng.integers(400, 900, 5000))])
    old, grown = (dd.from_pandas(frame, npartitions=3, sort=False) for frame in (old, grown))
    splitter.plan(old, y, "g").save(tmp_path / "plan")
    plan = ds.load_plan(tmp_path / "plan")
    extended = plan.extend(grown)

    assert extended.assign(old).compute().equals(plan.assign(old).compute())
    found = extended.assign(grown)["fold"].compute().value_counts(normalize=True)
    assert sorted(found, reverse=True) == pytest.approx(shares, abs=0.002)
    assert extended.summary().loc[0, "test_rows"] == len(extended.split(grown)[0].test)
    extended.write(grown, tmp_path / "out")


def test_other_plans_cannot_be_extended(events):
    df = dd.from_pandas(events, npartitions=2)
    with pytest.raises(ValueError, match="cannot be extended"):
        ds.KFold().plan(df).extend(df)


def test_tails_on_both_sides_of_a_common_value():
    y = np.concatenate([-np.arange(1, 201), np.zeros(1600), np.arange(1, 201)])
    summary = (
        ds.StratifiedKFold(2, bins=4).plan(dd.from_dict({"y": y}, npartitions=3), "y").summary()
    )
    assert summary.filter(like="test_class").sum().tolist() == [200, 1600, 100, 100]


def test_extending_warns_of_impossible_sizes():
    plan = ds.Holdout(THREE).plan(dd.from_dict({"g": range(100)}, npartitions=2), groups="g")
    with pytest.warns(UserWarning, match="train 90.0%"):
        plan.extend(dd.from_dict({"g": [*range(100), *[100] * 100]}, npartitions=2))

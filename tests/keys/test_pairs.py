"""Keys of two columns: crossed ids, and linked columns that hold the same ids."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_array, csgraph
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import cli

COLD, EDGES = ds.crossed("user", "item"), ds.linked("src", "dst", same_ids=True)


@pytest.fixture(scope="module")
def ratings():
    rng, rows = np.random.default_rng(0), 20_000
    ids = {"user": rng.integers(3000, size=rows), "item": (rng.random(rows) ** 3 * 500).astype(int)}
    return pd.DataFrame({**ids, "row": range(rows), "y": rng.integers(2, size=rows)})


def are_apart(one, other):
    return not (one.user.isin(other.user).any() or one.item.isin(other.item).any())


def test_crossed_folds_leave_out_only_the_rows_that_mix_sides(ratings):
    plan = ds.GroupKFold(3).plan(dd.from_pandas(ratings, 7), groups=COLD)
    for (train, test), (_, sizes) in zip(
        plan.split(ratings), plan.summary().iterrows(), strict=True
    ):
        assert are_apart(train, test)
        assert sizes.tolist() == [len(train), len(test), 20_000 - len(train) - len(test)]
        assert len(test) == pytest.approx(20_000 / 9, rel=0.05)
        assert len(train) == pytest.approx(20_000 * 4 / 9, rel=0.05)
        assert len(test) == (ratings.user.isin(test.user) & ratings.item.isin(test.item)).sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_crossed_holdout_has_its_shares_of_the_kept_rows(seed, ratings):
    shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
    train, validation, test = (
        ds.Holdout(shares, random_state=seed).plan(ratings, groups=COLD).parts(ratings).values()
    )
    assert are_apart(train, test) and are_apart(train, validation) and are_apart(validation, test)
    sizes = np.array([len(train), len(validation), len(test)])
    assert sizes / sizes.sum() == pytest.approx(list(shares.values()), abs=0.002)
    assert are_apart(*ds.train_test_split(ratings, groups=COLD, random_state=seed))


def test_new_ids_are_appended_without_a_leak(ratings, tmp_path):
    old, out = ratings[ratings.user < 200], tmp_path / "out"
    plan = ds.GroupKFold(2).plan(old, groups=COLD)
    plan.write(old, out)
    plan.write(ratings[ratings.user >= 200], out, append=True)
    assert ds.audit_output(out)
    assert ds.load_plan(out).summary().test_rows.tolist() == [
        len(t) for _, t in plan.split(ratings)
    ]


def test_the_audit_checks_both_ids(ratings):
    sides = ratings[ratings.user < 100], ratings[ratings.user >= 100]
    report = ds.audit(sides, groups=COLD)
    assert report.shared_values == {"user": 0, "item": len(set(sides[0].item) & set(sides[1].item))}
    with pytest.raises(ds.SplitError, match="1 row"):
        ds.audit((ratings[:1].assign(user=None), ratings[1:2]), groups=COLD)


@pytest.mark.parametrize("missing", ["drop", "group"])
def test_crossed_nulls(missing, ratings):
    frame = ratings.assign(
        user=ratings.user.mask(ratings.row < 50), item=ratings.item.mask(ratings.row > 19_949)
    )
    plan = ds.GroupKFold(3).plan(frame, groups=COLD, missing=missing)
    assert plan.summary().sum(axis=1).tolist() == [19_900 if missing == "drop" else 20_000] * 3
    assert all(are_apart(*sides) for sides in plan.split(frame)) and ds.audit(plan.split(frame))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: ds.HashKFold().plan(df, groups=COLD).split(df)[0], "works with GroupKFold"),
        (lambda df: ds.StratifiedGroupKFold().plan(df, "y", COLD), "works with GroupKFold"),
        (lambda df: ds.Holdout({"a": 0.5, "b": 0.5}).plan(df, "y", COLD), "cannot stratify"),
        (lambda df: ds.GroupKFold(3).plan(df, groups=ds.crossed("user", "y")), "there are 2"),
        (
            lambda df: ds.GroupKFold(3).plan(df, groups=COLD).split(df.assign(item="x"))[0],
            "holds strings",
        ),
    ],
)
def test_crossed_refusals(call, message, ratings):
    with pytest.raises(ds.SplitError, match=message):
        call(ratings)


@pytest.fixture(scope="module")
def edges():
    src, dst = np.random.default_rng(0).integers(1500, size=(2, 400))
    return pd.DataFrame(
        {"src": [*src, *dst], "dst": [*dst, *src], "y": [0, 1] * 400, "row": range(800)}
    )


def test_same_ids_gives_the_components_of_the_graph(edges):
    graph = coo_array((np.ones(800), (edges.src, edges.dst)), shape=(1500, 1500))
    components = csgraph.connected_components(graph)[1][edges.src]
    found = ds.LeaveOneGroupOut().plan(dd.from_pandas(edges, 5), groups=EDGES).assign(edges).fold
    assert pd.factorize(found)[0].tolist() == pd.factorize(components)[0].tolist()


def test_an_edge_and_its_reverse_are_a_leak(edges):
    sides = edges[:1], edges[400:401]
    assert ds.audit(sides, groups=ds.linked("src", "dst"))
    assert ds.audit(sides, groups=EDGES).shared_groups == 2
    assert ds.drop_shared(*sides, groups=EDGES).empty
    with pytest.raises(ds.SplitError, match="in both train and test"):
        ds.cross_val_score(GaussianNB(), edges, "y", features=["row"], groups=EDGES, cv=[sides])


def test_a_reversed_edge_is_known_to_the_plan(edges):
    plan = ds.GroupKFold(3).plan(edges[:400], groups=EDGES)
    assert plan.assign(edges[400:]).fold.tolist() == plan.assign(edges[:400]).fold.tolist()
    more = pd.concat([edges, edges[:9].assign(src=range(2000, 2009))])
    assert (
        plan.extend(more).assign(more).fold[800:].tolist() == plan.assign(edges[:9]).fold.tolist()
    )


def test_drop_unseen(ratings, tmp_path):
    train, test = ratings[:1000], ratings[1000:3000]
    users, items = test.user.isin(train.user), test.item.isin(train.item)
    pairs = test.set_index(["user", "item"]).index.isin(train.set_index(["user", "item"]).index)
    for groups, wanted in (("item", items), (COLD, users & items), (["user", "item"], pairs)):
        kept = test.row[wanted].tolist()
        assert ds.drop_unseen(test, train, groups=groups).row.tolist() == kept
        assert (
            ds.drop_unseen(dd.from_pandas(test, 4), train, groups=groups).row.compute().tolist()
            == kept
        )
        assert (
            ds.drop_unseen(pl.from_pandas(test).lazy(), train, groups=groups)
            .collect()["row"]
            .to_list()
            == kept
        )

    train.rename(columns={"item": "sku"}).to_parquet(tmp_path / "train.parquet")
    test.to_parquet(tmp_path / "test.parquet")
    paths = (tmp_path / name for name in ("test.parquet", "train.parquet", "out"))
    cli("drop-unseen", *paths, "--groups", "item", "--on", "sku")
    assert pd.read_parquet(tmp_path / "out").row.tolist() == test.row[items].tolist()


def test_an_edge_is_seen_only_if_both_its_ends_are():
    train = pd.DataFrame({"src": [1, 3], "dst": [2, 4]})
    test = pd.DataFrame({"src": [1, 4, 7, 8], "dst": [7, 1, 2, 9]})
    assert ds.drop_unseen(test, train, groups=EDGES).index.tolist() == [1]
    assert ds.drop_shared(test, train, groups=EDGES).index.tolist() == [3]


def test_integers_match_their_text_in_a_csv_file(tmp_path):
    table, path = pd.DataFrame({"item": [1, 2, 3]}), tmp_path / "train.csv"
    path.write_text("item\n3\n1.0\n")
    assert ds.drop_unseen(table, path, groups="item").item.tolist() == [1, 3]
    assert ds.drop_shared(table, path, groups="item").item.tolist() == [2]
    assert ds.drop_shared(path, table[:2], groups="item").item.compute().tolist() == ["3"]
    path.write_text("item\n003\n")
    with pytest.raises(ds.SplitError, match="one type"):
        ds.drop_shared(table, path, groups="item")


def test_crossed_sizes_are_not_counts():
    table = pd.DataFrame({"user": np.arange(600) % 30, "item": np.arange(600) // 30})
    with pytest.raises(ds.SplitError, match="shares"):
        ds.train_test_split(table, test_size=50, groups=COLD)

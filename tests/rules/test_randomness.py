"""The keyed permutation and the bootstrap, as statistics. All seeds are fixed."""

import dask.dataframe as dd
import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection as sk

import dasksplit as ds
from dasksplit._rules.dealers import QuotaDealer
from dasksplit._rules.randomness import bootstrap_counts, permute
from tests.helpers import rows_of

PLAUSIBLE = 1e-4


def independence(a, b):
    return stats.chi2_contingency(stats.contingency.crosstab(a, b).count).pvalue


@pytest.mark.parametrize("size", [1, 2, 5, 4096, 4097, 8193, 150_001])
def test_it_is_a_permutation_in_any_pieces(size):
    whole = permute(np.arange(size), size, 7)
    assert sorted(whole.tolist()) == list(range(size))
    assert permute(np.arange(size // 2, size), size, 7).tolist() == whole[size // 2 :].tolist()


@pytest.mark.parametrize("size", [6, 4097, 10**6 + 3])
def test_a_row_lands_anywhere_regardless_of_its_neighbour(size):
    sixths = np.array([permute(np.array([0, 1]), size, seed) for seed in range(1500)]) * 6 // size
    assert stats.chisquare(np.bincount(sixths[:, 0])).pvalue > PLAUSIBLE
    steps = np.bincount((sixths[:, 1] - sixths[:, 0]) % 6)
    assert stats.chisquare(steps[1:] if size == 6 else steps).pvalue > PLAUSIBLE


def test_folds_are_independent_of_position_and_of_other_repeats():
    rows = np.arange(100_000)
    splitter = ds.RepeatedKFold(n_splits=5, n_repeats=3, random_state=0, permutation="keyed")
    folds = np.empty((3, len(rows)), int)
    for split, (_, test) in enumerate(splitter.split(rows)):
        folds[split // 5, test] = split % 5
    assert np.bincount(folds[0]).tolist() == [20_000] * 5
    for other in (
        folds[1],
        folds[2],
        rows // 1000,
        rows % 256,
        np.roll(folds[0], 1),
        np.roll(folds[0], 256),
    ):
        assert independence(folds[0], other) > PLAUSIBLE


def test_a_hundred_billion_rows_need_no_memory():
    size = 10**11
    positions = permute(np.arange(size - 50_000, size), size, 1)
    assert len(np.unique(positions)) == 50_000
    assert stats.kstest(positions / size, "uniform").pvalue > PLAUSIBLE
    assert bootstrap_counts(size - 50_000, size, size, 1, 0).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("name", ["StratifiedKFold", "StratifiedShuffleSplit"])
def test_keyed_has_sklearns_class_counts(name):
    y = np.repeat([2, 0, 1], [5003, 301, 17])
    arguments = {"shuffle": True} if name == "StratifiedKFold" else {"test_size": 0.3}
    ours = getattr(ds, name)(5, random_state=0, permutation="keyed", **arguments).split(y, y)
    theirs = getattr(sk, name)(5, random_state=0, **arguments).split(y, y)
    for (_, test), (_, expected) in zip(ours, theirs, strict=True):
        assert np.bincount(y[test]).tolist() == np.bincount(y[expected]).tolist()


def test_bootstrap_draws_from_the_whole_frame():
    size = 200_000
    df = dd.from_dict({"row": range(size)}, npartitions=7)
    plan = ds.Bootstrap(2, random_state=0).plan(df)
    counts = [np.bincount(rows_of(train), minlength=size) for train, _ in plan.split(df)]
    assert [c.sum() for c in counts] == [size, size]
    assert rows_of(plan.split(df)[0].test) == np.flatnonzero(counts[0] == 0).tolist()
    assert plan.summary()["test_rows"].tolist() == [(c == 0).sum() for c in counts]
    assert (counts[0] == 0).mean() == pytest.approx(0.368, abs=0.003)
    poisson = np.append(stats.poisson.pmf(range(5), 1), stats.poisson.sf(4, 1))
    assert stats.chisquare(np.bincount(counts[0].clip(max=5)), poisson * size).pvalue > PLAUSIBLE
    assert independence(counts[0].clip(max=3), counts[1].clip(max=3)) > PLAUSIBLE
    # Drawing within each partition would give each exactly its own length.
    halves = [bootstrap_counts(0, size // 2, size, seed, 0).sum(dtype=int) for seed in range(40)]
    assert np.std(halves) == pytest.approx(np.sqrt(size / 4), rel=0.35)


def test_group_bootstrap_draws_whole_groups(events):
    sizes = events["user"].value_counts()
    for train, test in ds.GroupBootstrap(3, random_state=0).split(events, groups="user"):
        copies = events["user"].iloc[train].value_counts() / sizes
        assert (copies.dropna() % 1 == 0).all()
        assert copies.sum() == len(sizes)
        assert set(events["user"].iloc[test]) == set(copies.index[copies.isna()])


def test_a_tiny_bootstrap_always_has_a_test_row():
    assert all(len(test) == 1 for _, test in ds.Bootstrap(30, random_state=0).split([0, 1]))


@pytest.mark.parametrize("n_piles", [3, 20])
def test_many_classes_are_dealt_as_each_would_be_alone(n_piles):
    rng = np.random.default_rng(0)
    quotas = rng.integers(0, rng.choice([2, 9, 100, 4000], (300, 1)), (300, n_piles))
    expected = [
        np.repeat(np.arange(n_piles), own)[permute(np.arange(own.sum()), int(own.sum()), 7, 0, at)]
        for at, own in enumerate(quotas)
    ]
    units = rng.permutation(quotas.sum())[:50_000]
    found = QuotaDealer(quotas[None], 7).deal(units, 0)
    assert np.array_equal(found, np.concatenate(expected)[units])

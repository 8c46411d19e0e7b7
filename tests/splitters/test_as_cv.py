"""The splitters as `cv=` of scikit-learn and dask-ml."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn import model_selection as sk
from sklearn.linear_model import Ridge
from sklearn.model_selection._split import _yields_constant_splits

import dasksplit as ds
from tests.cases import CASES

QUICK = [
    case for case in CASES if case not in ("leave-one-out", "leave-p-out", "stratified-kfold-bins")
]
FEATURES = ["a", "b"]


class FrameRidge(Ridge):
    """Ignores the columns that only the splitter needs."""

    def fit(self, X, y):
        return super().fit(X[FEATURES], y)

    def predict(self, X):
        return super().predict(X[FEATURES])


def setup(case, events):
    splitter, keys = CASES[case]
    frame = events if case in QUICK or "bins" in case else events[:6]
    groups = {"groups": frame[keys["groups"]]} if "groups" in keys else {}
    y = frame[keys.get("y", "y")]
    return splitter, frame, y, groups, list(splitter.split(frame, y, **groups))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_in_sklearn(case, routing, events):
    splitter, X, y, groups, splits = setup(case, events)
    scoring = "neg_mean_absolute_error"
    expected = sk.cross_val_score(FrameRidge(), X, y, cv=splits, scoring=scoring)
    passed = {"params": groups} if routing else groups
    with sklearn.config_context(enable_metadata_routing=routing):
        found = sk.cross_validate(FrameRidge(), X, y, cv=splitter, scoring=scoring, **passed)
        search = sk.GridSearchCV(FrameRidge(), {"alpha": [1.0]}, cv=splitter, scoring=scoring)
        assert search.fit(X, y, **groups).best_score_ == pytest.approx(expected.mean())
        if sorted(np.concatenate([test for _, test in splits])) == list(range(len(X))):
            predicted = sk.cross_val_predict(FrameRidge(), X, y, cv=splitter, **passed)
            assert (predicted == sk.cross_val_predict(FrameRidge(), X, y, cv=splits)).all()
    assert found["test_score"].tolist() == expected.tolist()


@pytest.mark.parametrize("case", CASES)
def test_in_dask_ml(case, events):
    import dask.dataframe as dd
    from dask_ml.model_selection import GridSearchCV, RandomizedSearchCV

    splitter, X, y, groups, splits = setup(case, events)
    options = {"cv": splitter, "scoring": "neg_mean_absolute_error", "iid": False, "refit": False}
    expected = sk.cross_val_score(FrameRidge(), X, y, cv=splits, scoring=options["scoring"]).mean()
    df = dd.from_pandas(X, npartitions=2)
    lazy_groups = {name: df[values.name] for name, values in groups.items()}
    grid = GridSearchCV(FrameRidge(), {"alpha": [1.0]}, **options).fit(
        df, df[y.name], **lazy_groups
    )
    random = RandomizedSearchCV(FrameRidge(), {"alpha": [1.0]}, n_iter=1, **options).fit(
        X, y, **groups
    )
    for search in (grid, random):
        assert search.cv_results_["mean_test_score"][0] == pytest.approx(expected)


def test_groups_can_be_routed_under_another_name(events):
    X, y = events[FEATURES], events["y"]
    with sklearn.config_context(enable_metadata_routing=True):
        splitter = ds.LeaveOneGroupOut().set_split_request(groups="site")
        assert (
            len(sk.cross_val_score(Ridge(), X, y, cv=splitter, params={"site": events["preset"]}))
            == 4
        )


def test_the_core_needs_no_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "dask_ml", "numba", "matplotlib", "s3fs"]))
import dasksplit
groups = list(range(6000))
y = [group % 2 for group in groups]
print(len(next(dasksplit.StratifiedGroupKFold(3).split(y, y, groups))[1]))
search = dasksplit.GridSearchCV(None, {})
for call in (
    lambda: dasksplit.cross_validate(None, None, None),
    lambda: dasksplit.cross_val_predict(None, None, None),
    lambda: dasksplit.fit(None, None, None),
    lambda: dasksplit.score(None, None, None),
    lambda: dasksplit.predict(None, None),
    lambda: search.fit(None, None),
):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.startswith("2000\n")
    assert printed.count("dasksplit[ml]") == 6


@pytest.mark.parametrize("case", CASES)
def test_a_splitter_is_what_its_namesake_is(case):
    splitter = CASES[case][0]
    namesake = getattr(sk, type(splitter).__name__, sk.BaseCrossValidator)
    if namesake is sk.PredefinedSplit:
        namesake = sk.BaseCrossValidator
    for base in (namesake, sk.BaseCrossValidator, sk.BaseShuffleSplit, sk.KFold, sk.GroupKFold):
        assert isinstance(splitter, base) == issubclass(namesake, base)
    assert _yields_constant_splits(splitter)


def test_halving_searches_refuse_only_unseeded_draws():
    assert not _yields_constant_splits(ds.Bootstrap())
    assert not _yields_constant_splits(ds.Holdout({"train": 0.5, "test": 0.5}))


def test_scikit_learn_may_be_imported_after_a_splitter_is_made():
    program = (
        "import sys, dasksplit; cv = dasksplit.KFold(); assert 'sklearn' not in sys.modules;"
        "from sklearn.model_selection import KFold; print(isinstance(cv, KFold))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"

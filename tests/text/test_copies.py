"""Copies and near copies of a text are one group."""

import hashlib
import zipfile

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import cli
from tests.text.corpus import is_whole, jaccard, normalized, words

EXACT, NEAR = ds.text("body"), ds.text("body", similarity=0.8)


def groups_of(texts, key=NEAR):
    frame = pd.DataFrame({"body": [*texts, "one more text, so that there are two groups"]})
    return ds.LeaveOneGroupOut().plan(frame, groups=key).assign(frame).fold.to_numpy()[:-1]


@given(st.lists(st.text("aAß ﬁİ\t\r\n\xa0\u2028\u3000é\u0301Σς²", min_size=1), max_size=8))
def test_the_key_is_the_documented_digest(texts):
    frame = pd.DataFrame({"body": [*texts, "x", "y"]})
    plan = ds.GroupKFold(2).plan(frame, groups=EXACT, missing="drop")
    expected = {hashlib.sha256(t.encode()).digest()[:16] for t in map(normalized, frame.body) if t}
    assert set(plan.to_frame()["text('body')"]) == expected


def test_a_plan_holds_no_text_and_little_for_each_document(tmp_path):
    frame = pd.DataFrame({"body": [f"secret {number}" for number in range(3000)]})
    ds.GroupKFold(3).plan(frame, groups=EXACT).save(tmp_path / "plan")
    content = (tmp_path / "plan").read_bytes()
    assert b"secret" not in content and len(content) < 32 * len(frame)


@pytest.mark.parametrize("empty", [None, "", " \n"])
@pytest.mark.parametrize("key", [EXACT, NEAR], ids=repr)
def test_empty_texts_follow_missing(empty, key):
    frame = pd.DataFrame({"body": ["a", "b", empty, empty]})
    with pytest.raises(ds.SplitError, match="2 rows have a null"):
        ds.GroupKFold(2).plan(frame, groups=key)
    assert len(ds.GroupKFold(2).plan(frame, groups=key, missing="drop").assign(frame)) == 2
    assert ds.LeaveOneGroupOut().plan(frame, groups=key, missing="group").n_splits == 3


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.9])
@pytest.mark.parametrize("length", [20, 300])
def test_recall_and_false_joins(threshold, length):
    rng, texts = np.random.default_rng(0), []
    for similarity in [threshold] * 500 + [threshold - 0.27] * 500:
        shared = int(np.ceil(length * 2 * similarity / (1 + similarity)))
        start = words(rng, shared + 4)
        texts += [" ".join(start + words(rng, length - shared)) for _ in range(2)]
    exact = np.array(list(map(jaccard, texts[::2], texts[1::2])))
    groups = groups_of(texts, ds.text("body", similarity=threshold))
    joined = groups[::2] == groups[1::2]
    assert joined[exact >= threshold].mean() >= 0.99
    assert not joined[500:].any() and exact[500:].max() < threshold - 0.2
    assert len(set(groups)) == len(texts) - joined.sum()


def test_a_chain_is_one_group():
    text = words(np.random.default_rng(0), 400)
    windows = [" ".join(text[start : start + 200]) for start in range(0, 201, 10)]
    assert jaccard(windows[0], windows[-1]) == 0
    assert len(set(groups_of(windows))) == 1


CHINESE = "".join(map(chr, 0x4E00 + np.random.default_rng(0).integers(0, 3000, 200)))
THAI = "".join(map(chr, 0x0E01 + np.random.default_rng(0).integers(0, 46, 200)))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Good morning", "“Good” — morning!", True),
        ("Good morning", "Good evening", False),
        ("Good morning", "morning good", False),
        ("!!!", "???", False),
        ("internationalisation", "internationalization", False),
        (CHINESE, f"{CHINESE[:100]}。{CHINESE[101:]}", True),
        (CHINESE[:100], CHINESE[100:], False),
        (THAI, THAI[:-3], True),
    ],
    ids=range(8),
)
def test_short_texts_punctuation_and_scripts_without_spaces(one, other, same):
    assert (len(set(groups_of([one, other]))) == 1) == same


@pytest.mark.parametrize("splitter", [ds.GroupKFold(3), ds.HashKFold(3)], ids=repr)
def test_the_folds_are_the_same_however_the_texts_are_read(
    splitter, corpus, corpus_path, scheduler, monkeypatch
):
    expected = splitter.plan(corpus, groups=NEAR).assign(corpus)
    assert is_whole(expected)
    monkeypatch.setattr("dasksplit._engine.buckets._BYTES_IN_MEMORY", 0)
    lazy = dd.read_parquet(corpus_path).sort_values("origin")
    found = splitter.plan(lazy, groups=NEAR).assign(lazy).compute().sort_values("row")
    assert found.fold.tolist() == expected.fold.tolist()


def test_a_hash_plan_holds_only_the_near_copies(corpus, corpus_path, tmp_path):
    with dask.config.set({"dasksplit.max-groups": 30}):
        ds.HashKFold(3).plan(corpus_path, groups=NEAR).save(tmp_path / "plan")
    with zipfile.ZipFile(tmp_path / "plan") as archive:
        assert (
            sorted(len(np.load(archive.open(n))) for n in archive.namelist() if ".npy" in n)[-1]
            == 40
        )
    assert is_whole(ds.load_plan(tmp_path / "plan").assign(corpus))


@pytest.mark.parametrize("key", [EXACT, NEAR], ids=repr)
def test_a_giant_cluster_is_shown(key, corpus):
    texts = [*corpus.body, *["Page not found"] * 5000]
    with pytest.warns(ds.SplitWarning, match=r"5,000 of the .*'Page not found'"):
        groups_of(texts, key)


def test_many_near_copies_of_one_text_are_one_group():
    text = " ".join(words(np.random.default_rng(0), 100))
    with pytest.warns(ds.SplitWarning, match="giant"):
        assert len(set(groups_of([f"{text} {number}" for number in range(2000)]))) == 1


def test_text_or_author(corpus, tmp_path):
    frame = corpus.assign(author=corpus.row.where(corpus.row > 5, 0))
    frame.to_json(path := tmp_path / "corpus.jsonl", orient="records", lines=True)
    cli(
        "split", path, tmp_path / "out", "--text", "body", "--similarity", 0.8, "--linked", "author"
    )
    assert cli("audit", tmp_path / "out").startswith("OK")
    marked = ds.load_plan(tmp_path / "out").assign(frame)
    assert is_whole(marked) and marked[marked.author == 0].fold.nunique() == 1


@pytest.mark.parametrize("key", [NEAR, ds.linked(NEAR, "row")], ids=["alone", "linked"])
def test_models_keep_near_copies_whole(key, corpus):
    frame = corpus.assign(x=corpus.origin * 1.0, y=corpus.origin % 2)
    options = {"features": ["x"], "groups": key}
    assert len(ds.cross_val_score(GaussianNB(), frame, "y", cv=2, **options)) == 2
    by_exact_copies = ds.GroupKFold(2).plan(frame, groups=EXACT)
    with pytest.raises(ds.SplitError, match="in both train and test"):
        ds.cross_val_score(GaussianNB(), frame, "y", cv=by_exact_copies, **options)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: ds.text("body", similarity=80), "between 0.3 and 1"),
        (lambda: ds.text("body", overlap=0), "number of words"),
        (lambda: ds.text("body", similarity=0.8, overlap=13), "not both"),
        (lambda: ds.text("body", overlap=13), "form no groups"),
        (lambda: ds.text("row"), "not text"),
    ],
)
def test_bad_keys_are_refused(make, said, corpus):
    with pytest.raises(ds.SplitError, match=said):
        ds.GroupKFold(2).plan(corpus, groups=make())


@pytest.mark.filterwarnings("ignore:One linked group")
def test_linked_ignores_a_placeholder_text():
    frame = pd.DataFrame({"body": ["Not  found", "not found", "a", "a"], "author": range(4)})
    key = ds.linked(EXACT, "author", ignore=["Not found"])
    assert ds.LeaveOneGroupOut().get_n_splits(frame, groups=key) == 3

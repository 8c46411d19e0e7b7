"""The audit finds what two sides share, and `drop_shared` removes it."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dasksplit as ds
from tests.helpers import cli
from tests.text.corpus import normalized, shingles, words

EXACT, NEAR = ds.text("body"), ds.text("body", similarity=0.8)
PASSAGES = ds.text("body", overlap=13)


@pytest.fixture
def sides(corpus):
    return corpus[:70], corpus[70:]


@pytest.mark.parametrize("key", [EXACT, NEAR, PASSAGES], ids=repr)
def test_copies_are_counted_and_dropped(key, sides, scheduler):
    train, test = sides
    ours, theirs = (s.body.map(normalized) if key == EXACT else s.origin for s in sides)
    lazy = dd.from_pandas(train, 3)
    report = ds.audit((lazy, test), groups=key)
    assert report.failed == ["CopiedTexts"]
    expected = {"train": ours.isin(theirs).sum(), "test": theirs.isin(ours).sum()}
    assert report.rows_with_copies == expected
    example = json.loads(report.to_json())["text_examples"][0]
    assert normalized(example["train"])[:5] == normalized(example["test"])[:5]
    clean = ds.drop_shared(lazy, test, groups=key).compute()
    assert clean.row.tolist() == train.row[~ours.isin(theirs)].tolist()
    assert ds.audit((clean, test), groups=key)


def test_passages_match_from_their_length_on():
    rng = np.random.default_rng(0)
    question = words(rng, 30)
    pages = [
        " ".join(words(rng, 5) + question[3 : 3 + n] + words(rng, n % 2)) for n in range(10, 16)
    ]
    test = pd.DataFrame({"question": ["; ".join(question).title(), None]})
    kept = ds.drop_shared(pd.DataFrame({"body": pages}), test, groups=PASSAGES, on="question")
    asked = shingles(test.question[0], 13)
    assert kept.body.tolist() == [p for p in pages if not shingles(p, 13) & asked] == pages[:3]


def test_long_texts_are_checked_without_a_key(sides):
    report = ds.audit(sides)
    assert report.failed == ["CopiedTexts"] and "groups=text('body')" in report.warnings[0]
    assert ds.audit(sides, ignore="body")
    assert ds.audit(sides, groups="row")


def test_templates_and_placeholders_are_no_leak(corpus):
    frame = corpus.drop_duplicates("origin")
    frame = frame.assign(
        licence=np.resize(frame.body[:3], len(frame)),
        body=frame.body.where(frame.row % 5 > 0, "[deleted]"),
    )
    assert ds.audit((frame[:30], frame[30:]))


def test_an_output_is_audited_by_its_key(corpus_path, tmp_path):
    cli("split", corpus_path, out := tmp_path / "out", "--text", "body")
    assert "Texts with a copy on another side: 0" in cli("audit", out)
    assert "Rows that have one" in cli(
        "audit", out, "--text", "body", "--similarity", 0.8, status=1
    )


def test_any_key_or_whole_rows():
    train = pd.DataFrame({"user": ["a", "B", "c", None, "e"], "device": [1, 2, 3, 4, 5]})
    test = pd.DataFrame({"user": ["a", "b", None, "x"], "device": [1.0, 9, 4, 5]})

    def kept(**options):
        return ds.drop_shared(train, test, **options).device.tolist()

    assert kept() == [2, 3, 5]
    assert kept(ignore="user") == [2, 3]
    assert kept(groups="user") == [3, 4, 5]
    assert kept(groups="user", exact_keys=True) == [2, 3, 4, 5]
    assert kept(groups=["user", "device"]) == [2, 3, 4, 5]
    assert kept(groups=ds.linked("user", "device")) == [3]
    assert len(ds.drop_shared(train, test[:0], groups="user")) == 5


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_the_command_keeps_the_format(suffix, sides, tmp_path):
    train, test = sides
    source, out = tmp_path / f"train.{suffix}", tmp_path / "clean"
    options = {"orient": "records", "lines": True} if suffix == "jsonl" else {"index": False}
    getattr(train, f"to_{suffix.removesuffix('l')}")(source, **options)
    test.to_parquet(tmp_path / "test.parquet")
    command = "drop-shared", source, tmp_path / "test.parquet", out, "--text", "body"
    expected = train.row[~train.origin.isin(test.origin)].tolist()
    assert f"Dropped {70 - len(expected)} of 70 rows" in cli(*command, "--similarity", 0.8)
    assert {file.suffix for file in out.iterdir()} == {f".{suffix}"}
    assert (
        ds.drop_shared(out, test[:0], groups=EXACT).row.astype(int).compute().tolist() == expected
    )
    assert "already holds files" in cli(*command, status=2)


def test_fields_are_checked_and_matched(sides):
    train, test = (pa.table({"id": s.row, "meta": [{"body": t} for t in s.body]}) for s in sides)
    assert ds.audit((train, test)).failed == ["CopiedTexts"]
    kept = ds.drop_shared(sides[0], test, groups=EXACT, on="meta.body")
    assert kept.equals(ds.drop_shared(*sides, groups=EXACT))


def test_questions_shorter_than_the_overlap_get_a_warning(sides):
    test = pd.DataFrame({"body": ["What is the capital of Peru?"]})
    with pytest.warns(ds.SplitWarning, match="1 of the test texts have fewer than 13 words"):
        ds.drop_shared(sides[0], test, groups=PASSAGES)

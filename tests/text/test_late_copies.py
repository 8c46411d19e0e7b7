"""Near copies that arrive after planning join their originals."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDRegressor

import dasksplit as ds
from tests.text.corpus import is_whole, words

NEAR = ds.text("body", similarity=0.8)
PLANS = {
    "groups": (ds.GroupKFold(3), NEAR),
    "hash": (ds.HashKFold(3), NEAR),
    "linked": (ds.GroupKFold(3), ds.linked(NEAR, "row")),
}


def late(corpus, number=1):
    originals = corpus.drop_duplicates("origin")
    return originals.assign(
        body=originals.body + " more" * number, row=originals.row + 1000 * number
    )


@pytest.mark.parametrize("case", PLANS)
def test_an_append_finds_the_originals(case, corpus, tmp_path):
    (splitter, key), out = PLANS[case], tmp_path / "out"
    plan = splitter.plan(corpus, groups=key)
    plan.write(corpus, out)
    for number in (1, 2):
        plan.write(late(corpus, number), out, append=True)
    written = pd.read_parquet(out).astype({"fold": int})
    assert len(written) == len(corpus) + 120 and is_whole(written)
    assert ds.load_plan(out).assign(written, "again").eval("fold == again").all()


@pytest.mark.parametrize("case", ["groups", "linked"])
def test_extend_needs_the_originals(case, corpus):
    splitter, key = PLANS[case]
    plan, everything = splitter.plan(corpus, groups=key), pd.concat([corpus, late(corpus)])
    marked = plan.extend(everything).assign(everything)
    assert is_whole(marked)
    assert marked.fold[: len(corpus)].tolist() == plan.assign(corpus).fold.tolist()
    with pytest.raises(ds.SplitError, match="lacks 60 of the planned texts"):
        plan.extend(late(corpus))


def test_a_hash_plan_takes_only_the_texts_that_it_has_searched(corpus, tmp_path):
    plan, everything = ds.HashKFold(3).plan(corpus, groups=NEAR), pd.concat([corpus, late(corpus)])
    assert is_whole(plan.assign(dd.from_pandas(corpus[::-1], 5, sort=False)).compute())
    for other in (everything, late(corpus), corpus[:50]):
        for call in (
            plan.assign,
            lambda df: plan.write(df, tmp_path / "out"),
            lambda df: ds.cross_val_score(SGDRegressor(), df, "row", features="origin", cv=plan),
        ):
            with pytest.raises(ds.SplitError, match="exactly the planned texts"):
                call(other)
    with pytest.raises(ds.SplitError, match="cannot be extended"):
        plan.extend(everything)

    corpus.to_parquet(path := tmp_path / "corpus.parquet")
    plan = ds.HashKFold(3).plan(frame := dd.read_parquet(path), groups=NEAR)
    everything.to_parquet(path, index=False)
    with pytest.raises(ds.SplitError, match="exactly the planned texts"):
        plan.assign(frame)


@pytest.mark.parametrize("case", ["groups", "linked"])
def test_messages_show_texts_and_not_digests(case, corpus):
    (splitter, key), new = PLANS[case], corpus[:1].assign(body="Quite new")
    with pytest.raises(ds.SplitError, match="such as 'Quite new'"):
        splitter.plan(corpus, groups=key).assign(new)
    assert "'Quite new'" in str(ds.audit((new, new.assign(row=-1)), groups=key))


@pytest.mark.parametrize("case", PLANS)
def test_a_text_between_two_folds_is_a_conflict(case, tmp_path):
    (splitter, key), out, rng = PLANS[case], tmp_path / "out", np.random.default_rng(0)
    texts = [words(rng, 250) for _ in range(20)]
    ends, middles = (
        pd.DataFrame({"body": [" ".join(t[at : at + 200]) for t in texts for at in starts]})
        for starts in ((0, 50), (15, 25, 35))
    )
    ends, middles = ends.assign(row=range(40)), middles.assign(row=range(40, 100))
    plan = splitter.plan(ends, groups=key)
    plan.write(ends, out)
    with pytest.raises(ds.SplitError, match="near copy of texts in different folds"):
        plan.write(middles, out, append=True)
    folds = plan.assign(ends).fold.to_numpy()
    with pytest.warns(
        ds.SplitWarning, match=f"Left out {3 * (folds[::2] != folds[1::2]).sum()} rows"
    ):
        plan.write(middles, out, append=True, conflicts="drop")
    assert ds.audit_output(out)
    with pytest.raises(ds.SplitError, match="conflicts="):
        ds.load_plan(out).assign(pd.concat([ends, middles]))


def test_a_planned_text_that_is_written_after_its_copy_is_a_conflict(corpus, tmp_path):
    plan, out = ds.GroupKFold(3).plan(corpus, groups=NEAR), tmp_path / "out"
    held_back = corpus[corpus.origin < 30]
    plan.write(corpus[corpus.origin >= 30], out)
    plan.write(late(held_back), out, append=True)
    with pytest.raises(ds.SplitError, match="near copy of texts in different folds"):
        plan.write(held_back, out, append=True)

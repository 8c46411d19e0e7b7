"""The recipe's split by near copies runs on a cluster; in `make cluster-test`, on Compose."""

import dask.config
import dask.dataframe as dd
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli
from tests.text.corpus import is_whole, make_corpus


@pytest.mark.slow
def test_a_near_copy_holdout(address, tmp_path):
    corpus, out = make_corpus(600), tmp_path / "parts"
    corpus.to_json(path := tmp_path / "corpus.jsonl", orient="records", lines=True)
    how = "--method holdout --sizes train=0.9,test=0.1 --stable --text body --similarity 0.8"
    with dask.config.set({"dasksplit.block-size": "100KiB"}):
        cli("split", path, out, *how.split(), "--scheduler", address)
        cli("audit", out, "--scheduler", address)
    marked = ds.load_plan(out).assign(corpus)
    assert is_whole(marked) and 0.05 < (marked.fold == "test").mean() < 0.15


@pytest.mark.slow
def test_late_copies_and_shared_passages(client, address, tmp_path):
    corpus, out, key = make_corpus(300), tmp_path / "folds", ds.text("body", similarity=0.8)
    late = corpus.drop_duplicates("origin").assign(body=lambda df: df.body + " more", row=-1)
    frame = dd.from_pandas(corpus, npartitions=20)
    plan = ds.GroupKFold(3).plan(frame, groups=key)
    plan.write(frame, out, format="jsonl")
    plan.write(dd.from_pandas(late, npartitions=5), out, format="jsonl", append=True)
    written = ds.open_dataset(out).to_dask().compute()
    assert len(written) == len(corpus) + len(late) and is_whole(written)
    everything = dd.concat([frame, dd.from_pandas(late, npartitions=5)])
    assert is_whole(plan.extend(everything).assign(everything).compute())

    frame.to_parquet(train := tmp_path / "train")
    late[late.origin < 100].to_parquet(test := tmp_path / "test.parquet")
    how = "--text", "body", "--overlap", "13", "--scheduler", address
    cli("drop-shared", train, test, tmp_path / "clean", *how)
    assert set(pd.read_parquet(tmp_path / "clean").row) == set(corpus.row[corpus.origin >= 100])

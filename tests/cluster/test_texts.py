"""The recipe's split by near copies runs on a cluster; in `make cluster-test`, on Compose."""

import dask.config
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

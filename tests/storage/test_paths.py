"""Paths and listings on filesystems other than the local one."""

import functools
import http.server
import ntpath
import os
import threading
from types import SimpleNamespace

import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._storage import paths
from dasksplit._storage.paths import FsPath, version_of
from tests.helpers import cli


@pytest.mark.parametrize(
    "start", ["sftp://", "ssh://", "ftp://", "simplecache::http://", "zip://a::filecache::http://"]
)
def test_protocols_that_would_hang_are_refused_before_connecting(start, events_path, monkeypatch):
    monkeypatch.delattr(paths.fsspec.core, "url_to_fs")
    url = f"{start}127.0.0.1/data"
    assert "is not supported" in cli("split", events_path, url, status=2)
    with pytest.raises(ds.SplitError, match="is not supported"):
        ds.open_dataset(url)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_a_folder_on_a_web_server(events, tmp_path):
    pytest.importorskip("aiohttp")
    (tmp_path / "data").mkdir()
    for at in (0, 300):
        events[at : at + 300].to_csv(tmp_path / f"data/{at}.csv", index=False)
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            cli("split", f"{url}/data/", tmp_path / "out", "--groups", "user")
            assert "cannot be written" in cli("split", tmp_path / "data", f"{url}/out", status=2)
        finally:
            server.shutdown()
    written = pd.concat(map(pd.read_csv, (tmp_path / "out").glob("*/*.csv")))
    assert sorted(written["row"]) == events["row"].tolist()


def test_azure_versions_go_by_the_etag_however_it_is_quoted():
    listed, asked, later = ({"size": 9, "etag": tag} for tag in ("0x1", '"0x1"', '"0x2"'))
    assert version_of(listed) == version_of(asked) != version_of(later)


def test_windows_paths(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(**vars(os) | {"path": ntpath, "sep": "\\"}))
    source, out = FsPath.of(r"C:\data"), FsPath.of(r"C:\data\folds")
    assert (out.name, out.parent, source.parent.path) == ("folds", source, "C:/")
    assert source.holds(out)
    assert FsPath.of(r"\\server\share\data").parent.path == "//server/share"


@pytest.mark.parametrize("wrong", [3, None, b"events", ["a.parquet", "b.parquet"]])
def test_what_is_no_path_is_named(wrong, events_path):
    data = ds.open_dataset(events_path)
    plan = ds.KFold().plan(data)
    for call in (ds.open_dataset, ds.load_plan, plan.save, lambda out: plan.write(data, out)):
        with pytest.raises(TypeError, match=f"The path must be .* this {type(wrong).__name__}"):
            call(wrong)

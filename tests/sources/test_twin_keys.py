"""Keys that are probably one are told of."""

import pytest

import dasksplit as ds


@pytest.mark.parametrize("twin", ["Caf\u00e9 ", "cafe\u0301", "\uff12"])
def test_a_twin_is_named(twin, tmp_path):
    (tmp_path / "a.csv").write_text(f"key,x\n2,a\ncaf\u00e9,b\n{twin},c\n", "utf-8")
    with pytest.warns(ds.SplitWarning, match=f"probably one.*'{twin}'"):
        ds.GroupKFold(2).plan(ds.open_dataset(tmp_path / "a.csv"), groups="key")

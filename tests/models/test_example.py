"""The flights example, from nested group folds to a paired interval."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tuning.py"


@pytest.mark.slow
def test_xgboost_beats_the_linear_model(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    *_, linear, _, gain = capsys.readouterr().out.splitlines()
    score, low, high = map(float, linear.split()[-3:])
    assert 0.66 < low < score < high < 0.70
    assert gain.startswith("xgboost - logistic") and float(gain.split()[-2]) > 0.02

"""The flights example, from a grouped hold-out to a test score."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tuning.py"


@pytest.mark.slow
def test_the_tuned_model_beats_the_plain_one(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    *_, tuned, gain = capsys.readouterr().out.splitlines()
    score, low, high = map(float, tuned.split()[-3:])
    assert 0.66 < low < score < high < 0.70
    assert gain.startswith("tuned - by hour") and float(gain.split()[-2]) > 0.02

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(path, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path))
    assert float(re.findall(r"(?:accuracy|F1): ([\d.]+)", capsys.readouterr().out)[-1]) > 0.8


def test_demo(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["demo"])
    runpy.run_module("nuclei_features.demo", run_name="__main__")
    output = capsys.readouterr().out
    assert "synthetic" in output and float(re.search(r"accuracy: ([\d.]+)%", output)[1]) > 80
    # Even an untrained encoder tells these nuclei apart, so the accuracy alone does not show that it learned.
    first, last = map(float, re.search(r"from (\S+) in the first epoch to (\S+)", output).groups())
    assert last < 0.6 * first

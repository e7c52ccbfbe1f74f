import re
import subprocess
import sys

import pandas as pd
import pytest

import nuclei_features as nf
from nuclei_features.cli import main

from .helpers import make_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return make_lab(tmp_path_factory.mktemp("lab"), size=200)


def run(command, lab, *options):
    return main([command, *map(str, (*lab[:2], *options))])


def test_help_imports_no_library():
    program = "import sys\nfrom nuclei_features.cli import main\n"
    program += "try: main(['encode', '--help'])\nfinally: print('numpy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "--scheduler" in output and output.endswith("False\n")


def test_fit_encode_and_report(lab, tmp_path):
    encoder = tmp_path / "new" / "bt.safetensors"
    assert run("fit", lab, "--out", encoder, "--set", "max_epochs=1", "--set", "depth=[1,2,1]", "--neighbors", 3) == 0
    assert run("encode", lab, "--encoder", encoder, "--out", tmp_path / "out", "--format", "csv") == 0
    expected = nf.load(encoder).transform(nf.read_nuclei(lab[0] / "001.png", lab[1]))
    assert pd.read_csv(tmp_path / "out" / "001.csv").iloc[:, 4:].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert run("report", lab, "--encoder", encoder, "--labels", lab[2], "--out", tmp_path / "r.html") == 0
    titles = re.findall("<h2>(.*)</h2>", (tmp_path / "r.html").read_text())
    assert titles == ["Classes", "Clusters", "Embedding", "Neighbours", "Tissue", "Confusion", "Filters", "Training"]


@pytest.mark.parametrize("classifier", ["linear", "knn"])
def test_classify_goes_back_to_qupath(lab, tmp_path, classifier, capsys):
    options = "--labels", lab[2], "--out", tmp_path, "--classifier", classifier
    assert run("classify", lab, *options) == 0
    nuclei = nf.label_nuclei(nf.read_nuclei(lab[0] / "000.png", tmp_path / "000.geojson"), lab[2] / "000.geojson")
    assert nuclei["type"].tolist() == pd.read_parquet(tmp_path / "000.parquet")["class"].tolist()
    assert (nuclei["type"] == nuclei["label"])[::2].mean() > 0.85
    assert run("classify", lab, *options) == 0 and "3 skipped" in capsys.readouterr().out


def test_search_and_evaluate(lab, tmp_path):
    options = "--labels", lab[2], "--encoders", "manual", "supervised", "--max-time", 0.5
    assert run("search", lab, *options, "--trials", 2, "--out", tmp_path / "best") == 0
    assert run("report", lab, "--encoder", tmp_path / "best", "--out", tmp_path / "r.html") == 0
    assert "<h2>Search</h2>" in (tmp_path / "r.html").read_text()
    assert run("evaluate", lab, *options, "--out", tmp_path / "table.csv") == 0
    assert pd.read_csv(tmp_path / "table.csv", index_col=0).loc["manual", "linear_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("encode", ["--encoder", "bt"], "neither 'manual' nor a file"),
        ("encode", ["--mpp", "-1"], "mpp is -1"),
        ("classify", [], "--labels"),
        ("fit", ["--set", "colour=red"], "'colour'"),
        ("fit", ["--labels", "absent"], "absent does not exist"),
    ],
)
def test_errors_take_one_line(lab, tmp_path, capsys, command, options, message):
    assert run(command, lab, *options, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_a_bad_slide_gives_a_failing_status(tmp_path, capsys):
    lab = make_lab(tmp_path)
    (lab[1] / "001.geojson").write_text('{"features": [')
    for command, options in (("encode", []), ("fit", ["--encoder", "manual"])):
        assert run(command, lab, *options, "--out", tmp_path / command) == 1
        assert "001.geojson: it is truncated" in capsys.readouterr().err and (tmp_path / command).exists()

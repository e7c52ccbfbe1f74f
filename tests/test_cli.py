import re
import subprocess
import sys

import pandas as pd
import pytest

import nuclei_features as nf
from nuclei_features import _cache
from nuclei_features.cli import main
from nuclei_features.table import FileSource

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
    assert titles[:2] == ["Scores", "Slide effect"] and titles[-2:] == ["Filters", "Training"]


@pytest.mark.parametrize("classifier", ["linear", "knn"])
def test_classify_goes_back_to_qupath(lab, tmp_path, classifier, capsys):
    options = "--labels", lab[2], "--encoder", "manual", "--out", tmp_path, "--classifier", classifier
    assert run("classify", lab, *options) == 0
    nuclei = nf.label_nuclei(nf.read_nuclei(lab[0] / "000.png", tmp_path / "000.geojson"), lab[2] / "000.geojson")
    assert nuclei["type"].tolist() == pd.read_parquet(tmp_path / "000.parquet")["class"].tolist()
    assert (pd.read_parquet(tmp_path / "000.parquet")["predicted_class"] == nuclei["label"].array)[::2].mean() > 0.85
    assert run("classify", lab, *options) == 0 and "3 skipped" in capsys.readouterr().out


def test_search_and_evaluate(lab, tmp_path):
    options = "--labels", lab[2], "--encoders", "manual"
    assert run("search", lab, *options, "--trials", 2, "--out", tmp_path / "best") == 0
    assert run("report", lab, "--encoder", tmp_path / "best", "--out", tmp_path / "r.html") == 0
    assert "<h2>Search</h2>" in (tmp_path / "r.html").read_text()
    assert run("evaluate", lab, *options, "--out", tmp_path / "table.csv") == 0
    assert pd.read_csv(tmp_path / "table.csv", index_col=0).loc["manual", "linear_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("encode", ["--encoder", "bt"], "must be trained first"),
        ("encode", ["--encoder", "missing"], "neither 'manual' nor a file"),
        ("encode", ["--mpp", "-1"], "mpp is -1"),
        ("encode", ["--mpp", "40"], "mpp is 40"),
        ("classify", [], "--labels"),
        ("fit", ["--set", "colour=red"], "'colour'"),
        ("fit", ["--labels", "absent"], "absent does not exist"),
    ],
)
def test_errors_take_one_line(lab, tmp_path, capsys, command, options, message):
    assert run(command, lab, *options, "--out", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_segmentations_may_follow_the_options(lab, tmp_path):
    assert main(["encode", str(lab[0]), "--out", str(tmp_path), str(lab[1])]) == 0
    assert len(pd.read_parquet(tmp_path)) == len(nf.read_nuclei(*lab[:2]))


@pytest.mark.parametrize(
    ("command", "options"), [("classify", ["--encoder", "manual"]), ("evaluate", ["--encoders", "manual"])]
)
def test_no_segmentation_is_parsed_twice(lab, tmp_path, monkeypatch, command, options):
    parsed, segment = [], FileSource.segment
    monkeypatch.setattr(FileSource, "segment", lambda source: parsed.append(source.name) or segment(source))
    monkeypatch.setattr(_cache.MASKS, "max_bytes", 0)  # as with slides too large to stay in memory
    _cache.clear()
    assert run(command, lab, "--labels", lab[2], *options, "--out", tmp_path / "out") == 0
    assert parsed == ["000", "001", "002"]


@pytest.mark.parametrize(
    "line",
    [
        "fit images outlines --encoder manual --out images/000.png",
        "fit images outlines --encoder manual --labels labels --out labels/001.geojson",
        "fit images/000.png outlines --encoder manual --out link",
        "report images outlines --encoder saved --out saved",
        "search images outlines --labels labels --encoders manual --out outlines/002.geojson",
        "search images outlines --labels labels --encoders manual --storage saved --out saved",
        "search images outlines --labels labels --encoders manual --out other",
        "evaluate images/000.png outlines --labels labels --test images/001.png outlines --out images/001.png",
        "mitosis fit images points.csv --out points.csv",
        "classify images outlines --labels labels --out labels",
        "fit images outlines --encoder manual --out saved/below",
        "report images outlines --out images",
    ],
)
def test_no_output_replaces_an_input_or_waits_to_be_refused(tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(tmp_path)
    nf.ManualEncoder().fit(nf.read_nuclei(*make_lab(tmp_path, size=64)[:2])).save("saved")
    (tmp_path / "link").symlink_to(tmp_path / "outlines" / "000.geojson")
    for name in ("points.csv", "other.trials.csv"):
        (tmp_path / name).write_text("image,x,y\n000,1,1\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    monkeypatch.setattr(FileSource, "segment", lambda source: pytest.fail("the work began"))
    assert main(line.split()) == 1 and "--out" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_trials_do_not_outlive_their_encoder(lab, tmp_path):
    from nuclei_features.cli._trials import read_trials

    search = "--labels", lab[2], "--encoders", "manual", "--trials", 1, "--out", tmp_path / "best"
    assert run("search", lab, *search) == 0 and len(read_trials(tmp_path / "best")) == 1
    nf.ManualEncoder(standardize=False).fit(nf.read_nuclei(*lab[:2])).save(tmp_path / "best")
    assert read_trials(tmp_path / "best") is None
    assert run("fit", lab, "--encoder", "manual", "--out", tmp_path / "best") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["best"]


def test_a_bad_slide_gives_a_failing_status(tmp_path, capsys):
    lab = make_lab(tmp_path)
    (lab[1] / "001.geojson").write_text('{"features": [')
    for command, options in (("encode", []), ("fit", ["--encoder", "manual"])):
        assert run(command, lab, *options, "--out", tmp_path / command) == 1
        assert "001.geojson: it is truncated" in capsys.readouterr().err and (tmp_path / command).exists()

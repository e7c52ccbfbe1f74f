"""The manual's code blocks run, in order, in a folder with the files that they assume."""

import importlib
import re
import runpy
import shlex
from pathlib import Path

import pytest

import nuclei_features as nf
from nuclei_features.cli import main

from .helpers import make_lab, make_mitosis_lab

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_code_blocks(page, tmp_path, monkeypatch, resnet_file):
    for folder, name in zip(make_lab(tmp_path, size=200), ("slides", "stardist", "labels"), strict=True):
        folder.rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nf.BTEncoder, "_usual_steps", 5)
    make_mitosis_lab(tmp_path)
    monkeypatch.setattr("nuclei_features.mitosis._training.USUAL_STEPS", 4)
    monkeypatch.setattr("nuclei_features.nn._weights._locate", lambda model: Path(resnet_file))
    if page.stem == "foundation":  # a folder of that name stands in for the repository
        importlib.import_module(".test_foundation", __package__).saved(tmp_path / "owkin" / "phikon-v2")
    namespace = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(code, namespace)
        for arguments in re.findall(r"^nuclei-features (.*)", code, re.M):
            assert main(shlex.split(arguments)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    assert all((page.parent / target).exists() for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()))


def test_the_api_reference_is_up_to_date():
    made = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == made, "run python docs/make_api.py"

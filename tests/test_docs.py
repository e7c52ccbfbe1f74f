"""The manual's code blocks run, in order, in a folder with the files that they assume."""

import re
import shlex
from pathlib import Path

import pytest

import nuclei_features as nf
from nuclei_features.cli import main

from .helpers import make_lab

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_code_blocks(page, tmp_path, monkeypatch):
    for folder, name in zip(make_lab(tmp_path, size=200), ("slides", "stardist", "labels"), strict=True):
        folder.rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nf.BTEncoder, "_auto_steps", 5)
    namespace = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(code, namespace)
        for arguments in re.findall(r"^nuclei-features (.*)", code, re.M):
            assert main(shlex.split(arguments)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    assert all((page.parent / target).exists() for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()))

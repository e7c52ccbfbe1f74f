"""How the package behaves as installed software."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest

import nuclei_features as nf
from nuclei_features._jit import kernel

PACKAGE = Path(nf.__file__).parent
FLOW = [
    "files",
    "images",
    "masks",
    "table",
    "views",
    "features",
    "nn",
    "training",
    "encoders",
    "detection",
    "selection",
    "phenotypes",
    "datasets",
    "export",
    "cohort",
    "mitosis",
    "runs",
    "plot",
    "cli",
]


def imported(source, package):
    """What a module of this package imports from the project, each as the parts of a dotted name below its top."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join([PACKAGE.name, *package]))
            names = [f"{module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1:] for name in names if name.split(".")[0] == PACKAGE.name)


def breaches(source, package):
    """The imports that go against the flow, or into another package's private names."""
    found = []
    for parts in imported(source, package):
        if not parts:
            backwards, private = package not in ((), ("cli",)), False
        elif package[:1] == (parts[0],):
            continue
        else:
            home = HOMES.get(parts[0], parts[0])
            backwards = bool(package) and home in FLOW[FLOW.index(package[0]) :]
            private = parts[0] in FLOW and any(part.startswith("_") for part in parts[1:])
        if backwards or private:
            found.append(".".join(parts))
    return found


# The package behind each public name, such as `BTEncoder`.
HOMES = {parts[-1]: parts[0] for parts in imported((PACKAGE / "__init__.pyi").read_bytes(), ())}


def test_imports_flow_one_way_and_respect_underscores():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(FLOW)
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]:
        assert not breaches(path.read_bytes(), path.parent.relative_to(PACKAGE).parts), path


@pytest.mark.parametrize(
    "line",
    [
        "from ..encoders import BTEncoder",
        "from .. import encoders",
        "from .. import BTEncoder",
        "import nuclei_features",
        "import nuclei_features.encoders",
        "from nuclei_features.encoders import BTEncoder",
        "from ..masks._masks import Masks",
        "from ..masks import _masks",
        "import nuclei_features.masks._masks",
    ],
)
def test_each_kind_of_breach_is_caught(line):
    assert breaches(line, ("table",))


def test_the_metric_and_the_pictures_need_no_torch():
    program = "import sys, nuclei_features as nf; nf.mitosis.score_points, nf.mitosis.write_submission, nf.plot.gallery"
    assert subprocess.check_output([sys.executable, "-c", f"{program}; print('torch' in sys.modules)"]) == b"False\n"


def test_kernels_run_where_nothing_can_be_cached(monkeypatch):
    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", lambda self: Path("/dev/null/x").mkdir())
    doubled = kernel(lambda x: 2 * x)
    assert doubled(np.arange(3)).tolist() == [0, 2, 4] and doubled.stats.cache_path is None


def test_two_jobs_share_the_cores(monkeypatch):
    def threads():
        import torch

        from nuclei_features._threads import n_threads

        return n_threads(-1), torch.get_num_threads()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert np.max(joblib.Parallel(2)(joblib.delayed(threads)() for _ in range(2))) <= max(joblib.cpu_count() // 2, 1)

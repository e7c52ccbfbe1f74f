"""How the package behaves as installed software."""

import ast
import subprocess
import sys
from pathlib import Path

import joblib
import numba
import numpy as np

import nuclei_features as nf
from nuclei_features._jit import kernel

PACKAGE = Path(nf.__file__).parent
FLOW = [
    "masks",
    "files",
    "table",
    "views",
    "manual",
    "nn",
    "training",
    "encoders",
    "selection",
    "datasets",
    "export",
    "mitosis",
    "slides",
    "plot",
    "cli",
]


def test_imports_flow_one_way():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(FLOW)
    for path in PACKAGE.glob("*/*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        used = {(node.module or "").split(".")[0] for node in nodes if node.level == 2}
        assert not used & set(FLOW[FLOW.index(path.parent.name) :]), path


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

"""Writes `old_folders.zip`. Run it with release 0.1.0 first on the path, and the archive's name as its argument."""

import contextlib
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

import nuclei_features as nf
from nuclei_features.cli import main
from nuclei_features.datasets._synthetic import draw_image

COMMANDS = """
fit plain outlines --encoder manual --neighbors 3 --out near.safetensors
fit sized outlines --encoder manual --out sized.safetensors
encode plain outlines --out raw
encode plain outlines --encoder near.safetensors --format csv --out near
encode sized outlines --mpp 0.25 --out overridden
encode sized outlines --encoder sized.safetensors --out fitted
classify plain outlines --out classified
"""


def write_inputs():
    for name in ("plain", "sized", "outlines", "mitoses"):
        Path(name).mkdir()
    random = np.random.default_rng(0)
    for name, mpp in (("a", 0.25), ("b", 0.5)):
        image, labels, types = draw_image(96, random)
        image &= 0xF0  # compresses better
        Image.fromarray(image).save(f"plain/{name}.png")
        tifffile.imwrite(f"sized/{name}.tif", image, resolution=(1e4 / mpp,) * 2, resolutionunit=3, compression="zlib")
        nf.write_geojson(nf.extract_nuclei(image, labels, types=types), f"outlines/{name}.geojson", classes="type")


def write_mitoses():
    """As `mitosis detect` does, without the cost of a detector."""
    from nuclei_features.cli._mitosis import COUNTS, _write
    from nuclei_features.export._table import write_csv

    found = pd.DataFrame({"x": [10.0], "y": [20.0], "probability": [0.9]})
    found.attrs = {"mpp": 0.25, "tissue_mm2": 0.5}
    counts = {name: _write(found, 0.5, Path("mitoses"), name) for name in "ab"}
    table = pd.DataFrame.from_dict(counts, "index", columns=COUNTS).reset_index(names="image")
    write_csv(table, Path("mitoses/mitoses.counts.csv"))


if __name__ == "__main__":
    assert not hasattr(nf, "find_nuclei"), "this must run on release 0.1.0"
    archive = Path(sys.argv[1]).absolute().with_suffix("")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        write_mitoses()
        for line in COMMANDS.strip().splitlines():
            assert main(shlex.split(line)) == 0
        shutil.make_archive(str(archive), "zip")

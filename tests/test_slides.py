import errno
import os
import signal

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

import nuclei_features as nf

from .helpers import make_lab, raw, write_features


@pytest.fixture
def lab(tmp_path):
    return make_lab(tmp_path)[:2]


def statuses(*args, **kwargs):
    return nf.encode_slides(*args, **kwargs)["status"].tolist()


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def test_output_is_the_raw_features_and_reads_as_one_table(lab, tmp_path):
    write_features(lab[1] / "000.geojson")
    assert statuses(*lab, "manual", tmp_path / "out") == ["written"] * 3
    expected = raw(nf.read_nuclei(*lab))
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out").set_index(["image", "id"])[expected.columns], expected
    )


def test_a_rerun_does_only_what_changed(lab, tmp_path):
    out = tmp_path / "out"
    statuses(*lab, "manual", out)
    assert statuses(*lab, "manual", out) == ["skipped"] * 3
    write_features(lab[1] / "000.geojson")
    (out / "002.parquet").write_bytes(b"cut")
    assert statuses(*lab, "manual", out) == ["written", "skipped", "written"]


def test_a_folder_takes_one_encoder(lab, tmp_path, nuclei):
    first, second = (nf.BTEncoder(max_epochs=1, random_state=seed).fit(nuclei) for seed in (0, 1))
    statuses(*lab, first, tmp_path / "out")
    first.set_params(verbose=False).save(tmp_path / "encoder")
    assert statuses(*lab, nf.load(tmp_path / "encoder"), tmp_path / "out") == ["skipped"] * 3
    for other in (second, "manual"):
        with pytest.raises(ValueError, match="another encoder"):
            statuses(*lab, other, tmp_path / "out")
    with pytest.raises(ValueError, match="did not write"):
        statuses(*lab, first, lab[1])


def test_slides_are_measured_at_one_pixel_size(tmp_path, image, squares):
    def add(name, factor, **options):
        tifffile.imwrite(tmp_path / f"{name}.tif", image.repeat(factor, 0).repeat(factor, 1), **options)
        np.save(tmp_path / f"{name}.npy", squares.repeat(factor, 0).repeat(factor, 1))

    add("a", 1, resolution=(2e4, 2e4), resolutionunit=3)
    statuses(tmp_path, tmp_path, "manual", tmp_path / "out")
    for name in "bc":
        add(name, 2, resolution=(4e4, 4e4), resolutionunit=3)
    add("d", 1)
    with pytest.warns(UserWarning, match="d failed.*no pixel size"):
        assert statuses(tmp_path, tmp_path, "manual", tmp_path / "out") == ["skipped", "written", "written", "failed"]
    assert pd.read_parquet(tmp_path / "out")["nucleus_area"].tolist() == [36, 16, 64] * 3


def test_one_bad_slide_stops_no_other_and_leaves_no_stale_output(lab, tmp_path):
    statuses(*lab, "manual", tmp_path / "out")
    (lab[0] / "001.png").write_bytes(b"broken")
    with pytest.warns(UserWarning, match=r"001\.png"):
        assert statuses(*lab, "manual", tmp_path / "out") == ["skipped", "failed", "skipped"]
    assert visible(tmp_path / "out") == ["000.parquet", "002.parquet"]


def test_a_full_disk_leaves_nothing_partial(lab, tmp_path, monkeypatch):
    def fill(parts, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("nuclei_features.export._table._write_parquet", fill)
    with pytest.warns(UserWarning, match=r"cannot write .*\.parquet: No space left"):
        assert statuses(*lab, "manual", tmp_path / "out") == ["failed"] * 3
    assert not list((tmp_path / "out").iterdir())


def test_dask_survives_a_killed_worker(tmp_path):
    from distributed import LocalCluster

    lab, marker, out = make_lab(tmp_path, 6)[:2], tmp_path / "killed", tmp_path / "dask"
    encoder = nf.ManualEncoder().fit(nf.read_nuclei(*lab))

    def transform_or_die(nuclei):
        if "003" in nuclei.index.get_level_values("image") and not marker.exists():
            marker.touch()
            (out / ".003.parquet.0a0a0a0a.partial").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return encoder.transform(nuclei)

    deadly = FunctionTransformer(transform_or_die, feature_names_out=lambda *_: encoder.get_feature_names_out())
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert "failed" not in statuses(*lab, deadly, out, scheduler=cluster.scheduler_address)
    statuses(*lab, encoder, tmp_path / "local")
    assert marker.exists() and visible(out) == visible(tmp_path / "local")
    pd.testing.assert_frame_equal(pd.read_parquet(out), pd.read_parquet(tmp_path / "local"))


def test_names_that_look_like_our_records(tmp_path, image, squares):
    Image.fromarray(image).save(tmp_path / "model.png")
    np.save(tmp_path / "model.npy", squares)
    assert [statuses(tmp_path, tmp_path, "manual", tmp_path / "out") for _ in range(2)] == [["written"], ["skipped"]]

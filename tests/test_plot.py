import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import nuclei_features as nf
from nuclei_features import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_gallery_shows_each_class_in_its_row(squares):
    image = np.zeros((64, 64, 3), np.uint8)
    image[squares == 2], image[squares == 7], image[squares == 300] = (200, 0, 0), (0, 200, 0), (0, 0, 200)
    (axes,) = plot.gallery(nf.extract_nuclei(image, squares), ["z", "x", "y"], n=1).axes
    shown = axes.images[0].get_array()
    assert [label.get_text() for label in axes.get_yticklabels()] == ["x\nn = 1", "y\nn = 1", "z\nn = 1"]
    assert shown[shown.shape[1] // 2 :: shown.shape[1], shown.shape[1] // 2].argmax(axis=1).tolist() == [1, 2, 0]


def test_outlines_lie_on_the_pixel_edges(image, squares):
    (axes,) = plot.outlines(nf.extract_nuclei(image, squares), region=(0, 0, 30, 30)).axes
    assert [(ring.min(), ring.max()) for ring in axes.collections[0].get_segments()] == [(20, 26), (4, 8)]


def test_confusion_equals_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 50))
    counts = [int(text.get_text()) for text in plot.confusion(truth, predicted + 1).axes[0].texts]
    assert counts == confusion_matrix(truth, predicted + 1).ravel().tolist()


def test_confusion_matches_rows_by_index(nuclei):
    assert plot.confusion(nuclei["type"], nuclei["type"].sort_values()).axes[0].get_title() == "accuracy 100.0%"


def test_a_report_does_not_replace_its_image(image, squares, tmp_path):
    np.save(tmp_path / "a.npy", image)
    np.save(tmp_path / "b.npy", squares)
    table = nf.read_nuclei(tmp_path / "a.npy", tmp_path / "b.npy")
    for name in ("a.npy", "b.npy"):
        with pytest.raises(ValueError, match="also an input"):
            plot.write_report(table, nf.ManualEncoder().fit(table), tmp_path / name)


def test_filters_need_a_network(nuclei):
    with pytest.raises(ValueError, match="has no network_"):
        plot.filters(nf.ManualEncoder().fit(nuclei))


@pytest.mark.filterwarnings("ignore:with .* labelled nuclei")
def test_report_is_self_contained_and_text_stays_text(image, squares, nuclei, tmp_path):
    table = nf.extract_nuclei(image, squares, name="<script>x</script>", types={2: r"$\bad{$", 7: "_b", 300: None})
    plot.write_report(table, nf.ManualEncoder().fit(nuclei), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;x" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_the_report_of_a_large_table_says_that_it_is_a_sample(nuclei, tmp_path, monkeypatch):
    monkeypatch.setattr("nuclei_features.plot._report.QUOTAS", (10, 20))
    table = nuclei.assign(label=nuclei["type"].where(np.arange(len(nuclei)) % 2 == 0))
    nf.plot.write_report(table, nf.ManualEncoder().fit(nuclei), tmp_path / "a.html")
    assert f"A sample of 30 of {len(nuclei)} nuclei" in (tmp_path / "a.html").read_text()

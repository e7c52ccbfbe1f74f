import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab
from sklearn.metrics import confusion_matrix

import nuclei_features as nf
from nuclei_features import plot
from nuclei_features.plot import _report
from nuclei_features.plot._colours import palette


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


def test_report_is_self_contained_and_text_stays_text(image, squares, nuclei, tmp_path):
    table = nf.extract_nuclei(image, squares, name="<script>x</script>", types={2: r"$\bad{$", 7: "_b", 300: None})
    plot.write_report(table, nf.ManualEncoder().fit(nuclei), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;x" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_the_report_of_a_sample_says_so_and_outlines_every_nucleus(nuclei, tmp_path, monkeypatch):
    fields = []
    monkeypatch.setattr("nuclei_features.phenotypes._sample.POOL", 32)
    monkeypatch.setattr(_report, "outlines", lambda field, *a, **k: fields.append(len(field)) or plt.figure())
    model = nf.NucleiClassifier(nf.ManualEncoder(), verbose=False).fit(nuclei, nuclei["type"])
    nf.plot.write_report(nuclei[::2], model, tmp_path / "a.html", total=len(nuclei))
    page = (tmp_path / "a.html").read_text()
    assert f"A sample of 32 of {len(nuclei)} nuclei" in page and sum(fields) == len(nuclei)
    assert model.describe().splitlines()[0] in page and f"<td>{model.scores_['f1'].iloc[0]:.2f}</td>" in page


def test_no_colour_repeats_or_is_black_or_grey():
    lab = rgb2lab(np.array([to_rgb(colour) for colour in palette(30)]))
    assert pdist(lab).min() > 20 and lab[:, 0].min() > 30 and np.hypot(*lab[:, 1:].T).min() > 20
    assert len(set(palette(200))) == 200 and palette(200)[:30] == palette(30)


def test_pictures_by_image(nuclei):
    names = list(nuclei.index.unique("image"))
    assert [text.get_text() for text in plot.embedding(nuclei, nuclei[["x", "y"]], "image").legends[0].texts] == names
    (axes,) = plot.composition(nuclei, "type").axes
    order = [label.get_text() for label in axes.get_yticklabels()]
    shares = nuclei.groupby("image")["type"].value_counts(normalize=True).unstack(fill_value=0).loc[order]
    np.testing.assert_allclose([[bar.get_width() for bar in bars] for bars in axes.containers], shares.T)


@pytest.mark.parametrize(("mpp", "text", "pixels"), [(0.25, "2 µm", 8), (None, "10 px", 10)])
def test_a_scale_bar_is_as_long_as_it_says(image, squares, mpp, text, pixels):
    (box,) = plot.outlines(nf.extract_nuclei(image, squares, mpp=mpp)).axes[0].artists
    label, bar = box.get_child().get_children()
    assert label.get_text() == text and np.ptp(bar.get_children()[0].get_xdata()) == pixels

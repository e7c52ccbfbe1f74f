import json

import numpy as np
from PIL import Image

from nuclei_features import ManualEncoder, extract_nuclei, write_geojson
from nuclei_features.datasets import make_mitoses
from nuclei_features.datasets._synthetic import draw_image


def raw(nuclei):
    return ManualEncoder(standardize=False).set_output(transform="pandas").fit_transform(nuclei)


def areas(nuclei):
    return raw(nuclei)["nucleus_area"].tolist()


def full_masks(nuclei):
    """Each row's mask, at the size of its image."""
    array, found = nuclei["nucleus"].array, []
    for row in range(len(array)):
        source, position = array[[row]].sources[0], array.positions[row]
        top, left, bottom, right = source.masks.boxes[position]
        found.append(np.zeros(source.shape, bool))
        found[-1][top:bottom, left:right] = source.masks.dense(position)
    return np.array(found)


def blobs(seed, size=64):
    """Instance ids of random shapes with holes, thin parts and contact with the edges."""
    from scipy.ndimage import gaussian_filter
    from skimage.measure import label

    random = np.random.default_rng(seed)
    noise = gaussian_filter(random.normal(size=(size, size)), random.uniform(0.6, 3))
    return label(noise > np.quantile(noise, random.uniform(0.5, 0.8)))


def box(left, top, right, bottom):
    return {
        "type": "Polygon",
        "coordinates": [[[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]],
    }


def feature(geometry, label=None, kind="detection", **members):
    properties = {"objectType": kind} | ({"classification": {"name": label}} if label else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties, **members}


def write_features(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def make_lab(folder, n_images=3, size=140):
    """Folders of images, of their outlines without classes, and of point labels on half of the nuclei."""
    folders = [folder / name for name in ("images", "outlines", "labels")]
    for path in folders:
        path.mkdir()
    random = np.random.default_rng(0)
    for i in range(n_images):
        image, labels, types = draw_image(size, random)
        table = extract_nuclei(image, labels, types=types)
        Image.fromarray(image).save(folders[0] / f"{i:03}.png")
        write_geojson(table, folders[1] / f"{i:03}.geojson")
        marked = table[["x", "y", "type"]].to_numpy()[::2]
        points = [feature({"type": "Point", "coordinates": [x + 0.5, y + 0.5]}, t, "annotation") for x, y, t in marked]
        write_features(folders[2] / f"{i:03}.geojson", *points)
    return folders


def make_mitosis_lab(folder):
    """A folder of images, and a table of their mitoses."""
    table, frames = make_mitoses(8, size=128, random_state=0), folder / "frames"
    frames.mkdir()
    for name, pixels in table["pixels"].items():
        Image.fromarray(pixels).save(frames / f"{name}.png")
    rows = [f"{name},{row.slide},{x},{y}\n" for name, row in table.iterrows() for x, y in row.points]
    (folder / "mitoses.csv").write_text("image,slide,x,y\n" + "".join(rows))
    return frames, folder / "mitoses.csv"


def own_values(model, nuclei, **params):
    """A borrowed network's values, as they are."""
    from nuclei_features import PretrainedEncoder

    return PretrainedEncoder(model, standardize=False, inject_size=False, n_components=None, **params).fit_transform(
        nuclei
    )


def pooled(tokens, labels):
    """The mean under each mask, of a square image's tokens of shape (n_tokens, n_features)."""
    across = round(len(tokens) ** 0.5)
    cells = np.arange(len(labels)) * across // len(labels)
    tokens = tokens.reshape(across, across, -1)
    return [
        tokens[cells[y], cells[x]].mean(axis=0) for y, x in (np.nonzero(labels == i) for i in np.unique(labels)[1:])
    ]

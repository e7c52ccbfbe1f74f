import json

import numpy as np
import pandas as pd
import pytest
import shapely

from nuclei_features.mitosis import find_hotspot, write_qupath_hotspot

MPP = 4.0
PINK = (200, 140, 190)


def tissue(height, width):
    return np.full((height, width, 3), PINK, np.uint8)


def table(points, probability=1.0):
    return pd.DataFrame(np.reshape(points, (-1, 2)), columns=["x", "y"]).assign(probability=probability)


def box_of(hotspot):
    return shapely.box(hotspot.left, hotspot.top, hotspot.right, hotspot.bottom)


@pytest.mark.parametrize("seed", range(8))
def test_no_square_of_that_area_holds_more(seed):
    random, side = np.random.default_rng(seed), np.sqrt(2) * 1000 / MPP
    points = np.vstack([random.uniform(400, 1100, (60, 2)), random.normal(750, 90, (15, 2))])
    hotspot = find_hotspot(tissue(1500, 1500), table(points), mpp=MPP)
    # Some best square has a point on its left edge, and one on its top edge.
    across, down = (((v >= v[:, None]) & (v <= v[:, None] + side - 1)).astype(int) for v in points.T)
    assert hotspot.mitoses >= (across @ down.T).max()
    assert hotspot.mitoses == shapely.intersects_xy(box_of(hotspot), points + 0.5).sum()
    assert box_of(hotspot).area * (MPP / 1000) ** 2 == pytest.approx(2, rel=1e-4) and hotspot.tissue_mm2 == 2


def test_glass_does_not_count_in_a_narrow_biopsy():
    image = np.full((1000, 2000, 3), 245, np.uint8)
    image[400:600] = PINK  # 0.8 mm wide, so 2 mm² are 2.5 mm of it
    points = np.c_[np.r_[1100:1701:100, 100, 150], np.full(9, 500)]
    hotspot = find_hotspot(image, table(points), mpp=MPP)
    assert hotspot.mitoses == 7 and (hotspot.right - hotspot.left) * MPP == pytest.approx(2500, rel=0.02)


def test_it_stays_inside_the_image():
    hotspot = find_hotspot(tissue(200, 900), table([[0, 0], [5, 199], [880, 100]]), mpp=MPP)
    assert hotspot[:1] + hotspot[2:6] == pytest.approx((2, 0, 0, 625, 200), abs=0.5)


def test_a_small_image_is_its_own_hotspot_and_none_needs_a_mitosis():
    assert find_hotspot(tissue(100, 150), table([[3, 4]]), mpp=MPP)[:6] == pytest.approx((1, 0.24, 0, 0, 150, 100))
    assert find_hotspot(tissue(500, 500), table([]), mpp=MPP)[:2] == (0, 2)
    assert find_hotspot(np.full((50, 50, 3), 255, np.uint8), table([]), mpp=MPP)[:2] == (0, 0)


def test_only_detections_above_the_threshold_count():
    found, image = table([[10, 10], [20, 20], [30, 30]], [0.9, 0.5, 0.1]), tissue(50, 50)
    found.attrs = {"mpp": MPP, "threshold": 0.5}
    assert find_hotspot(image, found).mitoses == 2 and find_hotspot(image, found, threshold=0).mitoses == 3
    assert find_hotspot(image, found[["x", "y"]]).mitoses == 3


def test_bad_input():
    with pytest.raises(ValueError, match="states no pixel size"):
        find_hotspot(tissue(50, 50), table([]))
    with pytest.raises(ValueError, match="outside image"):
        find_hotspot(tissue(50, 50), table([[80, 3]]), mpp=MPP)
    with pytest.raises(ValueError, match="mm2"):
        find_hotspot(tissue(50, 50), table([]), mpp=MPP, mm2=0)


def test_qupath_gets_it_from_the_slides_bounds(tmp_path):
    hotspot = find_hotspot(tissue(100, 150), table([[3, 4]]), mpp=MPP)._replace(corner=(10, 20))
    write_qupath_hotspot(hotspot, tmp_path / "a.geojson")
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert shapely.geometry.shape(feature["geometry"]).bounds == (-10, -20, 140, 80)
    assert feature["properties"]["measurements"] == pytest.approx({"mitoses": 1, "tissue_mm2": 0.24})

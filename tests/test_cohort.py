import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import nuclei_features as nf
from nuclei_features.cohort._mixing import mixing


def half_tissue(name, mpp, n=6):
    """An image of 256 × 512 px whose left half is tissue, with a row of nuclei 40 px apart."""
    image, ids = np.full((256, 512, 3), 245, np.uint8), np.zeros((256, 512), int)
    image[:, :256] = 200, 120, 190
    for i in range(n):
        ids[100:110, 10 + 40 * i : 20 + 40 * i] = i + 2
    return nf.extract_nuclei(image, ids, name=name, mpp=mpp)


def test_describe_images():
    found = nf.describe_images(pd.concat([half_tissue("z", 0.5), half_tissue("é", None, 2)]))
    assert found.loc["z"].tolist() == pytest.approx([512, 256, 0.5, 0.128**2, 6], rel=0.01)
    assert found.index.tolist() == ["z", "é"] and found.loc["é"].isna().tolist() == [False, False, True, True, False]
    assert list(nf.describe_images(half_tissue("z", 0.5)[:0])) == list(found)


def test_counts_shares_densities_and_mixing_by_hand():
    table = pd.concat([half_tissue("blocks", 0.5), half_tissue("turns", 0.5)])
    classes = pd.Series([*"aaabb", None, *"ababab"], table.index)
    found = nf.summarize(table.sample(frac=1, random_state=0), classes, distance=25)
    blocks, turns = found.loc["blocks"], found.loc["turns"]
    assert blocks[["nuclei", "count_a", "count_b", "share_a"]].tolist() == [6, 3, 2, 0.6]
    assert blocks[["density_per_mm2", "density_b_per_mm2"]].tolist() == pytest.approx(
        [6 / 0.128**2, 2 / 0.128**2], 0.01
    )
    # Of the four pairs of neighbours one is mixed, where shuffling gives 6 in 10.
    assert blocks["mixing_a_with_b"] == pytest.approx(0.25 / 0.6) and blocks["mixing_distance_um"] == 25
    assert turns[["mixing_a_with_a", "mixing_a_with_b"]].tolist() == pytest.approx([0, 1 / 0.6])
    assert list(nf.summarize(table)) == ["nuclei", "tissue_mm2", "density_per_mm2"]
    assert list(nf.summarize(table[:0], pd.Categorical([], ["a", "b"]))) == list(found)


@pytest.mark.parametrize("seed", range(4))
def test_mixing_equals_its_definition(seed):
    random = np.random.default_rng(seed)
    points, codes = random.integers(0, 60, (300, 2)).astype(float), random.integers(3, size=300)
    near = squareform(pdist(points) <= 5).astype(float)
    members, others = np.eye(4)[codes], 1 - np.eye(300)
    with np.errstate(invalid="ignore"):
        expected = (members.T @ near @ members / near.sum()) / (members.T @ others @ members / others.sum())
    np.testing.assert_allclose(mixing(points, codes, 4, 5.0), expected)


def test_what_needs_a_pixel_size_is_missing_without_one():
    with pytest.warns(UserWarning, match="no densities or mixing for a"):
        found = nf.summarize(half_tissue("a", None), [1, 1, 2, 2, np.nan, 2]).loc["a"]
    assert found["count_2"] == 3 and found.filter(regex="density|with").isna().all()
    with pytest.raises(ValueError, match="distance is 0"):
        nf.summarize(half_tissue("a", 0.5), distance=0)

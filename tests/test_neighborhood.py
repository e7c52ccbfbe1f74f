import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator

import nuclei_features as nf


@pytest.mark.parametrize("group_size", [1, 10**6])
def test_equals_brute_force_over_all_nuclei_of_the_image(nuclei, group_size, monkeypatch):
    monkeypatch.setattr("nuclei_features.encoders._neighbour_groups.GROUP_SIZE", group_size)
    inner = nf.ManualEncoder().fit(nuclei)
    own, images = inner.transform(nuclei), nuclei.index.get_level_values("image").to_numpy()
    distances = np.where(images[:, None] == images, cdist(*[nuclei[["x", "y"]]] * 2), np.inf)
    expected = np.hstack([own, 0.5 * own[distances.argsort(axis=1)[:, 1:5]].mean(axis=1)])
    encoder = nf.NeighborhoodEncoder(FrozenEstimator(inner), 4, weight=0.5)
    np.testing.assert_allclose(encoder.fit_transform(nuclei[::7]), expected[::7], atol=1e-5)


def test_only_the_needed_nuclei_are_encoded(nuclei, monkeypatch):
    encoder, sizes = nf.NeighborhoodEncoder(nf.ManualEncoder(), 3).fit(nuclei), []
    transform = encoder.encoder_.transform
    monkeypatch.setattr(encoder.encoder_, "transform", lambda X: sizes.append(len(X)) or transform(X))
    encoder.transform(nuclei[:1])
    assert sizes == [4]


def test_a_lone_nucleus_is_its_own_neighbour(nuclei, image):
    features = nf.NeighborhoodEncoder(nf.ManualEncoder()).fit(nuclei).transform([image])
    np.testing.assert_array_equal(features[:, :68], features[:, 68:])


def test_wrappers_within_wrappers_give_each_column_its_own_name(nuclei):
    near = nf.NeighborhoodEncoder(nf.NeighborhoodEncoder(nf.ManualEncoder()))
    names = nf.JoinedEncoder(nf.JoinedEncoder(near, near), near).fit(nuclei).get_feature_names_out()
    assert len(set(names)) == len(names) == 3 * 4 * 68

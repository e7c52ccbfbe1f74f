import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import nuclei_features as nf

QUICK = {"max_epochs": 1, "batch_size": 16, "width": 8, "random_state": 0, "verbose": False}


def images_of(nuclei):
    return nuclei.index.get_level_values("image")


@pytest.mark.parametrize("kind", [nf.BTEncoder, nf.MoCoEncoder, nf.SupervisedEncoder])
def test_domains_train_rpdac_and_drop_the_colours(kind, nuclei, tmp_path):
    domains = np.c_[images_of(nuclei), images_of(nuclei) < "synthetic_2"]
    y = nuclei["type"].where(np.arange(len(nuclei)) % 5 > 0)
    adapted, unweighted = (kind(**QUICK, domain_weight=w).fit(nuclei, y, domains=domains) for w in (1, 0))
    assert adapted.spread_.shape == (2,) and not [name for name in adapted.get_feature_names_out() if "hue" in name]
    assert np.abs(adapted.transform(nuclei) - unweighted.transform(nuclei)).max() > 1e-3
    adapted.save(tmp_path / "file")
    np.testing.assert_array_equal(nf.load(tmp_path / "file").transform(nuclei), adapted.transform(nuclei))


def test_every_way_to_give_them_is_the_same(nuclei):
    expected, y = nf.BTEncoder(**QUICK).fit_transform(nuclei, domains=images_of(nuclei)), nuclei["type"]
    table = nuclei.assign(slide=images_of(nuclei))
    for domains in ("image", "slide", table[["slide"]]):
        model = make_pipeline(nf.BTEncoder(**QUICK), LogisticRegression()).fit(table, y, btencoder__domains=domains)
        np.testing.assert_array_equal(model[0].transform(nuclei), expected)
    around = nf.NeighborhoodEncoder(nf.BTEncoder(**QUICK)).fit(table, domains="slide")
    np.testing.assert_array_equal(around.encoder_.transform(nuclei), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(nf.BTEncoder(**QUICK).set_fit_request(domains=True), LogisticRegression())
        np.testing.assert_array_equal(model.fit(nuclei, y, domains=table["slide"])[0].transform(nuclei), expected)
        assert cross_val_score(model, nuclei, y, cv=nf.ImageKFold(2), params={"domains": table["slide"]}).min() > 0


def test_one_domain_changes_nothing(nuclei):
    plain, single = (nf.BTEncoder(**QUICK).fit_transform(nuclei, domains=d) for d in (None, ["a"] * len(nuclei)))
    np.testing.assert_array_equal(plain, single)


def test_bad_domains(nuclei, monkeypatch):
    monkeypatch.setattr("nuclei_features.training._adaptation.MAX_DOMAINS", 3)
    with pytest.raises(ValueError, match="has 4 values"):
        nf.BTEncoder().fit(nuclei, domains="image")
    for domains, message in (("lab", "neither 'image' nor a column"), ([1, 2], "domains has shape")):
        with pytest.raises(ValueError, match=message):
            nf.BTEncoder().fit(nuclei, domains=domains)
    for encoder in (nf.ManualEncoder(), nf.NeighborhoodEncoder(nf.ManualEncoder())):
        with pytest.raises(TypeError, match="domains"):
            encoder.fit_transform(nuclei, domains="image")

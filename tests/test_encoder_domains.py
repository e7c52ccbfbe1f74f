import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import nuclei_features as nf

QUICK = {"context": False, "max_epochs": 1, "batch_size": 16, "width": 8, "random_state": 0, "verbose": False}


def images_of(nuclei):
    return nuclei.index.get_level_values("image")


@pytest.mark.parametrize("kind", [nf.BTEncoder, nf.MoCoEncoder, nf.SupervisedEncoder])
def test_domains_train_rpdac(kind, nuclei, tmp_path):
    domains = np.c_[images_of(nuclei), images_of(nuclei) < "synthetic_2"]
    y = nuclei["type"].where(np.arange(len(nuclei)) % 5 > 0)
    adapted, unweighted = (
        kind(**QUICK | {"context": True}, domain_weight=w).fit(nuclei, y, domains=domains) for w in (1, 0)
    )
    assert adapted.spread_.shape == (2,)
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


@pytest.mark.parametrize("wrap", [lambda encoder: encoder, nf.NeighborhoodEncoder])
def test_labels_and_domains_are_matched_by_their_index(wrap, nuclei):
    table = nuclei.assign(slide=images_of(nuclei))[::3]
    encoder, shuffled = wrap(nf.SupervisedEncoder(**QUICK)), table.sample(frac=1, random_state=0)
    expected = encoder.fit_transform(table, table["type"].to_numpy(), domains=table["slide"].to_numpy())
    np.testing.assert_array_equal(encoder.fit_transform(table, shuffled["type"], domains=shuffled[["slide"]]), expected)
    with pytest.raises(ValueError, match="the index of y"):
        encoder.fit(table, nuclei["type"][1 : len(table) + 1])


def test_domains_are_routed_through_the_neighbourhood(nuclei):
    def asking(name=True):
        return nf.BTEncoder(**QUICK).set_fit_request(domains=name)

    table = nuclei[::4]
    expected = nf.NeighborhoodEncoder(nf.BTEncoder(**QUICK)).fit_transform(table, domains="image")
    with sklearn.config_context(enable_metadata_routing=True):
        for name, around in (
            ("domains", nf.NeighborhoodEncoder(asking())),
            ("slides", nf.NeighborhoodEncoder(asking("slides"))),
            ("domains", nf.NeighborhoodEncoder(make_pipeline(asking()))),
            ("domains", nf.NeighborhoodEncoder(nf.BTEncoder(**QUICK)).set_fit_request(domains=True)),
        ):
            model = make_pipeline(around, LogisticRegression()).fit(table, table["type"], **{name: images_of(table)})
            np.testing.assert_array_equal(model[0].transform(table), expected)
        unasked = make_pipeline(nf.NeighborhoodEncoder(asking(False)), LogisticRegression())
        with pytest.raises(TypeError, match="not routed"):
            unasked.fit(table, table["type"], domains=images_of(table))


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


def test_a_join_gives_domains_to_the_part_that_uses_them(nuclei):
    table, plain = nuclei[::4], nf.NeighborhoodEncoder(nf.ManualEncoder())
    assert nf.JoinedEncoder(plain, nf.BTEncoder(**QUICK)).fit(table, domains="image").other_.spread_ is not None
    with pytest.raises(TypeError, match="neither encoder"):
        nf.JoinedEncoder(plain, plain).fit(table, domains="image")
    with sklearn.config_context(enable_metadata_routing=True):
        asking = make_pipeline(nf.BTEncoder(**QUICK).set_fit_request(domains=True))
        assert nf.JoinedEncoder(plain, asking).fit(table, domains="image").other_[0].spread_ is not None

"""A ten-minute search beside the defaults of its encoders. Run `accuracy.py` on manual and bt-no-sdcl first."""

import numpy as np
from accuracy import accuracy
from combinations import kept_features
from common import parser, report, timed
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf

tables = train, test = nf.datasets.load_consep(parser(__doc__).parse_args().data)
search = nf.EncoderSearch([nf.ManualEncoder(), nf.BTEncoder()], n_trials=None, timeout=600, random_state=0)
report("seconds", timed(search.fit, train, train["type"])[1], at_most=600)
print(search.results_.to_string(), search.best_encoder_, sep="\n")
knn = KNeighborsClassifier(50)
defaults = [
    np.mean([accuracy(knn, tables, kept_features(name, seed)) for seed in range(3)])
    for name in ("manual", "bt-no-sdcl")
]
report("kNN, %", accuracy(knn, tables, list(map(search.transform, tables))), at_least=round(max(defaults) - 1, 1))

"""A ten-minute search beside the defaults of its encoders."""

from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf

from .accuracy import accuracy
from .common import parser, report, timed

tables = train, test = nf.datasets.load_consep(parser(__doc__).parse_args().data)
search = nf.EncoderSearch([nf.ManualEncoder(), nf.BTEncoder()], n_trials=None, timeout=600, random_state=0)
report("seconds", timed(search.fit, train, train["type"])[1], at_most=600)
print(search.results_.to_string(), search.best_encoder_, sep="\n")
knn = KNeighborsClassifier(50)
given = [encoder.fit(train) for encoder in (nf.ManualEncoder(), nf.BTEncoder(random_state=0))]
defaults = [accuracy(knn, tables, list(map(encoder.transform, tables))) for encoder in given]
report("kNN, %", accuracy(knn, tables, list(map(search.transform, tables))), at_least=round(max(defaults) - 1, 1))

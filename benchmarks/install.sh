#!/usr/bin/env bash
# Install as a new user would, from a wheel and from a git URL, with no extras and with all, and run the main jobs
# without a network, which needs Linux's `unshare`. The last commit is what gets installed. It downloads torch, and
# takes some minutes.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
git clone -q "$project" clone
python3 -m pip wheel -q --no-deps ./clone
wheel=$(ls "$work"/*.whl)

cat > job.py <<'PYTHON'
import sys

from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nuclei_features as nf

train, test = nf.datasets.make_nuclei(4, mpp=0.5, random_state=0), nf.datasets.make_nuclei(2, mpp=0.5, random_state=1)
for encoder in (nf.MorphologyEncoder(), nf.PretrainedEncoder(), nf.BTEncoder(sdcl=True, max_epochs=5, verbose=False)):
    accuracy = make_pipeline(encoder, KNeighborsClassifier(20)).fit(train, train["type"]).score(test, test["type"])
    assert accuracy > 0.8, accuracy
assert nf.NucleiClassifier(verbose=False).fit(train, train["type"]).score(test, test["type"]) > 0.8
table = nf.datasets.make_mitoses(4, size=128, random_state=0)
assert len(nf.find_nuclei(table["pixels"].iloc[0], mpp=0.45))
detector = nf.MitosisDetector(mpp=0.45, max_epochs=1, verbose=False).fit(table["pixels"], table["points"])
nf.mitosis.write_qupath_points(detector.predict(table["pixels"])[0], "points.geojson")
if sys.argv[1:]:
    nf.write_table(test, "nuclei.parquet")
    nf.plot.gallery(test).savefig("gallery.png")
PYTHON

for origin in "file://$wheel" "git+file://localhost$work/clone"; do
    for extras in "" "[all]"; do
        python3 -m venv env
        env/bin/pip install -q "nuclei_features$extras @ $origin"
        chmod -R a-w env
        env/bin/nuclei-features --version
        HF_HOME="$work/no-models" unshare --map-root-user --net env/bin/python job.py $extras
        echo "works: nuclei_features$extras from ${origin%%:*}"
        chmod -R u+w env && rm -rf env
    done
done

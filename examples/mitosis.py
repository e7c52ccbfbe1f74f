"""Train a mitosis detector and look at its mistakes.

Pass a folder of images, their annotations and their µm per pixel; or nothing, for synthetic images.
"""

import sys

from sklearn.model_selection import GroupShuffleSplit

import nuclei_features as nf

if sys.argv[1:]:
    table = nf.mitosis.read_annotations(sys.argv[2], sys.argv[1]).rename(columns={"path": "pixels"})
    detector = nf.MitosisDetector(mpp=float(sys.argv[3]), random_state=0)
else:
    table = nf.datasets.make_mitoses(10, n_slides=5, random_state=0)
    detector = nf.MitosisDetector(mpp=0.45, max_epochs=8, batch_size=16, random_state=0)

slides = table.get("slide", table.index.to_series()).fillna("unknown")
train, test = next(GroupShuffleSplit(test_size=0.2, random_state=0).split(table, groups=slides))
detector.fit(table["pixels"].iloc[train], table["points"].iloc[train], slides.iloc[train])

images, points = table["pixels"].iloc[test], table["points"].iloc[test]
found = detector.predict(images)
nf.plot.hits_and_misses(images, points, found).savefig("hits_and_misses.png")
print(f"F1: {nf.mitosis.score_points(points, found)['f1']:.3f}")

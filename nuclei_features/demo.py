"""The headline pipeline: `python -m nuclei_features.demo [CoNSeP folder]`."""

import argparse
import time

from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from . import BTEncoder, ImageKFold
from .datasets import load_consep, make_nuclei


def main() -> None:
    parser = argparse.ArgumentParser(description="Train an encoder without labels, and score kNN on its features.")
    parser.add_argument("data", nargs="?", help="the CoNSeP folder; without it, the nuclei are synthetic")
    if folder := parser.parse_args().data:
        try:
            train, test = load_consep(folder)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{error}; give the folder that holds CoNSeP's Train and Test\n")
        print(f"CoNSeP: {len(train):,} training and {len(test):,} test nuclei.")
        print("The weights in the package have seen the labels of 22 of its training images, and no test image.")
    else:
        nuclei = make_nuclei(mpp=0.5, random_state=0)
        train, test = (nuclei.iloc[rows] for rows in next(ImageKFold(4).split(nuclei)))
        print(f"The data is synthetic ({len(train)} training and {len(test)} test nuclei), so the score says nothing")
        print("about real tissue. For that, run: make demo DATA=<CoNSeP folder>")
    started = time.monotonic()
    model = make_pipeline(BTEncoder(sdcl=True, random_state=0), KNeighborsClassifier(50)).fit(train, train["type"])
    losses = model[0].history_.groupby("epoch")["loss"].mean()
    print(f"The loss went from {losses.iloc[0]:.3g} in the first epoch to {losses.iloc[-1]:.3g} in the last.")
    print(f"Test accuracy: {model.score(test, test['type']):.1%}, after {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()

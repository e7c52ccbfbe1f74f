"""Many images at a time, into a folder that a rerun completes."""

from ._classify import classify_slides
from ._encode import READY_ENCODERS, encode_slides
from ._mitoses import detect_mitoses
from ._phenotypes import TO_LABEL, PhenotypeRun
from ._segment import segment_slides
from ._slides import Slide, check_apart, list_slides
from ._store import kept_in
from ._study import Study, no_labels
from ._tables import four_nuclei, run_here
from ._workspace import scratch_folder

__all__ = [
    "READY_ENCODERS",
    "TO_LABEL",
    "PhenotypeRun",
    "Slide",
    "Study",
    "check_apart",
    "classify_slides",
    "detect_mitoses",
    "encode_slides",
    "four_nuclei",
    "kept_in",
    "list_slides",
    "no_labels",
    "run_here",
    "scratch_folder",
    "segment_slides",
]

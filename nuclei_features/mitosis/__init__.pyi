from ._annotations import read_annotations as read_annotations
from ._detector import MitosisDetector as MitosisDetector
from ._detector import paper_detector as paper_detector
from ._metric import match_points as match_points
from ._metric import score_points as score_points
from ._results import mitoses_per_2mm2 as mitoses_per_2mm2
from ._results import write_qupath_points as write_qupath_points
from ._results import write_submission as write_submission

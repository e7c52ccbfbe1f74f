"""A row for each image of a study."""

from ._images import describe_images, tissue_or_nan
from ._summary import MIXING_DISTANCE, check_distance, summarize, summary_row

__all__ = ["MIXING_DISTANCE", "check_distance", "describe_images", "summarize", "summary_row", "tissue_or_nan"]

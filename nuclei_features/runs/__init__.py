"""Many slides at a time, into a folder that a rerun completes."""

from ._jobs import classify_slides, encode_slides

__all__ = ["classify_slides", "encode_slides"]

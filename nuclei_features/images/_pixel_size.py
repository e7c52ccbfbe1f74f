"""µm per pixel: which sizes can be true, and which of a stated and a given one counts."""

from collections.abc import Sequence
from numbers import Real

# From beyond what a 100× objective resolves, to where a nucleus is hardly two pixels across.
FINEST, COARSEST = 0.04, 4.5
# Scanners of one make differ by a percent or so, and resampling for that would only blur the texture.
TOLERANCE = 0.02


def plausible(mpp: float | None) -> float | None:
    """The size if an image of nuclei can have it, which one of 72 dpi cannot; else None."""
    return float(mpp) if mpp is not None and FINEST <= mpp <= COARSEST else None


def check_mpp(mpp: float | None) -> float | None:
    """Refuse a size that a user gave and that cannot be true."""
    if mpp is not None and not (isinstance(mpp, Real) and plausible(mpp)):
        raise ValueError(
            f"mpp is {mpp!r}, but must be a positive number of µm per pixel from {FINEST} to {COARSEST}, or None. "
            "It is the pixel size, not the magnification: about 0.25 at 40×, and 0.5 at 20×"
        )
    return plausible(mpp)


def agree(first: float, second: float, tolerance: float = TOLERANCE) -> bool:
    return abs(first / second - 1) <= tolerance


def settle_sizes(
    names: Sequence[str], stated: Sequence[float | None], given: Sequence[float | None], override: bool = False
) -> list[float | None]:
    """Each image's size: the one that it states, else the one given for it; or the other way round."""
    if override:
        if given and not any(given):
            raise ValueError("override_mpp=True (--override-mpp) needs mpp, the size to use in place of the stated one")
        return [size or own for own, size in zip(stated, given, strict=True)]
    meant = [(name, own, size) for name, own, size in zip(names, stated, given, strict=True) if size]
    # One size for all is meant for those that state none, if there are any. Sizes that vary are each meant.
    if all(own for _, own, _ in meant) or len(set(given)) > 1:
        for name, own, size in meant:
            if own and not agree(own, size):
                raise ValueError(
                    f"mpp is {size:g}, but image {name} states {own:g} µm per pixel. mpp is the size of images "
                    "that state none: leave it out, or pass override_mpp=True (--override-mpp) if the image is wrong"
                )
    return [own or size for own, size in zip(stated, given, strict=True)]


def scale_between(own: float | None, wanted: float | None, tolerance: float = TOLERANCE) -> float:
    """New pixels per old pixel; 1 if either size is unknown, or if they agree."""
    return 1.0 if own is None or wanted is None or agree(own, wanted, tolerance) else own / wanted

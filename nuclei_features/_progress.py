"""Progress bars."""

from typing import Any

from tqdm.auto import tqdm


def counting(total: int | None, title: str, verbose: bool, unit: str = "nuclei") -> Any:
    """A bar on standard error, which appears only once the work has taken two seconds."""
    return tqdm(total=total, desc=title, unit=f" {unit}", disable=not verbose, delay=2, mininterval=1)

"""Progress bars."""

from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm


def counting(total: int | None, title: str, verbose: bool, unit: str = "nuclei", *, delay: float = 2) -> Any:
    """A bar on standard error, which appears once the work has taken `delay` seconds."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}" if unit == "%" else None
    return tqdm(
        total=total, desc=title, unit=f" {unit}", bar_format=layout, disable=not verbose, delay=delay, mininterval=1
    )


def counted(chunks: Iterable[tuple[Any, Any]], total: int, title: str, verbose: bool) -> Iterator[tuple[Any, Any]]:
    """Pass on pairs of rows and their values, with a bar that counts the rows."""
    with counting(total, title, verbose) as bar:
        for rows, values in chunks:
            bar.update(len(rows))
            yield rows, values

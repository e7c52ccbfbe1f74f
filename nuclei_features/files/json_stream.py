"""Walking a JSON file that may be larger than memory, with the standard decoder.

That decoder takes the bare NaN of QuPath's measurements, which streaming libraries refuse.
"""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

CHUNK = 2**20
MAX_VALUE = 2**26
NOT_SPACE = re.compile(r"[^\s\x1e]")


class JsonStream:
    """A cursor. After `members` or `items` yields, read that value with any of the three methods."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self._decode = json.JSONDecoder().raw_decode

    def _read_more(self) -> bool:
        more = self._file.read(max(CHUNK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while not (match := NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self._at = match.start()
        return match[0]

    def _take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise ValueError(f"it is truncated or not valid JSON: expected one of {allowed} but found {found!r}")
        self._at += 1
        return found

    def value(self) -> Any:
        """Decode the next value whole."""
        self.peek()
        if len(self._text) - self._at < CHUNK // 16:  # so that no number is cut in two
            self._read_more()
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) > MAX_VALUE or not self._read_more():
                    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
                    raise ValueError(f"it is truncated or not valid JSON: {error.msg} near {near!r}") from None
            else:
                return value

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        separator = self._take(closing) if self.peek() == closing else ","
        while separator == ",":
            yield
            separator = self._take("," + closing)

    def items(self) -> Iterator[None]:
        """Stop before each element of an array."""
        return self._entries("[", "]")

    def members(self) -> Iterator[str]:
        """Stop before each value of an object, and give its key."""
        for _ in self._entries("{", "}"):
            key = self.value()
            self._take(":")
            yield key


@contextmanager
def open_json(path: Path) -> Iterator[JsonStream]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        yield JsonStream(file)

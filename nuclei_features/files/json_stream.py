"""Walking a JSON file that may be larger than memory, with the standard decoder.

That decoder takes the bare NaN of QuPath's measurements, which streaming libraries refuse.
"""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from .archives import max_unpacked, members_of
from .errors import TooLarge

CHUNK = 2**20
MAX_VALUE = 2**21  # characters decoded at once, which can take 30 times as many bytes
NOT_SPACE = re.compile(r"[^ \t\r\n\x1e]")
NEAR_THE_END = 16  # a cut within a number or a word is reported at its start


class JsonStream:
    """A cursor. After `members` or `items` yields, read that value with any of the three methods."""

    def __init__(self, file: TextIO, max_length: int) -> None:
        self._file, self._text, self._at, self._left = file, "", 0, max_length
        self._decode = json.JSONDecoder().raw_decode

    def _read_more(self) -> bool:
        more = self._file.read(max(CHUNK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        self._left -= len(more)
        if self._left < 0:
            raise ValueError("it unpacks to hundreds of times its size, as no outlines do; if it is sound, unpack it")
        return bool(more)

    def head(self) -> str:
        """The text from the cursor on, as far as one read goes, without moving the cursor."""
        self.peek()
        return self._text[self._at :]

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        if (next_one := self._text[self._at : self._at + 1]) > " ":
            return next_one
        while not (match := NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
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

    def value(self, limit: int = MAX_VALUE) -> Any:
        """Decode the next value whole; if it is longer than about `limit`, raise `TooLarge` and stay before it."""
        self.peek()
        if len(self._text) - self._at < CHUNK // 16:  # so that no number is cut in two
            self._read_more()
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(self._text) - NEAR_THE_END or error.msg.startswith("Unterminated")
                if is_cut and len(self._text) - self._at > limit:
                    raise TooLarge(f"it has a value of over {limit:,} characters, which is the limit") from None
                if not is_cut or not self._read_more():
                    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
                    raise ValueError(f"it is truncated or not valid JSON: {error.msg} near {near!r}") from None
            else:
                return value

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """A comma may follow the last entry, as InstanSeg's does."""
        self._take(opening)
        while self.peek() != closing:
            yield
            if self._take("," + closing) == closing:
                return
        self._take(closing)

    def items(self) -> Iterator[None]:
        """Stop before each element of an array."""
        return self._entries("[", "]")

    def members(self) -> Iterator[str]:
        """Stop before each value of an object, and give its key."""
        for _ in self._entries("{", "}"):
            key = self.value()
            self._take(":")
            yield key


def json_streams(path: Path) -> Iterator[JsonStream]:
    """The one text of a plain or gzipped file, or each JSON file of a zip archive."""
    suffix, max_length = path.suffix.lower(), max_unpacked(path)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in members_of(archive, (".geojson", ".json")):
                with io.TextIOWrapper(archive.open(name), encoding="utf-8-sig") as text:
                    yield JsonStream(text, max_length)
        return
    opener: Any = gzip.open if suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        yield JsonStream(file, max_length)


def json_head(path: Path) -> str:
    """The start of a file's JSON, undecoded."""
    return next((stream.head() for stream in json_streams(path)), "")

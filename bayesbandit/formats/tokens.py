"""A .pomdp file as an array of word numbers, so that it can be parsed by array operations.

Each distinct word is converted once, however often it occurs. Lines are not tracked: an error
reads the file again to find its line.
"""

import collections
import functools
import itertools
import math
import re
from typing import IO

import numpy as np

from bayesbandit.formats.errors import MAX_LINE, Fault, check_length, quoted
from bayesbandit.formats.reading import open_model
from bayesbandit.models.arrays import Floats, Ints

COLON, STAR, END = 0, 1, 2

_COMMENT = re.compile(r"#[^\n]*")
_CHUNK = 2**18  # characters
_PADDING = 10  # ENDs, so that the parser may look past the last statement's longest head
_UNDECODED = "\ufffd"


class Tokens:
    """`words[ids[place]]` is the word at a place, for `place < len(tokens)`; END follows."""

    def __init__(self, path: str) -> None:
        self.path = path
        number = collections.defaultdict(itertools.count(3).__next__, {":": 0, "*": 1, "": 2})
        chunks, length = [], 0
        with self._open() as file:
            self.first_line = text = _rest_of_line(file)
            while text:
                check_length(length := length + len(text))
                words = _split(text)
                chunks.append(np.fromiter(map(number.__getitem__, words), np.int32, len(words)))
                text = file.read(_CHUNK) + _rest_of_line(file)
        self.ids = np.concatenate([*chunks, np.full(_PADDING, END, np.int32)])
        self.id_of: dict[str, int] = dict(number)
        self.words = list(number)
        self._values = np.fromiter(map(to_number, self.words), np.float64, len(self.words))

    def __len__(self) -> int:
        return len(self.ids) - _PADDING

    def __getitem__(self, place: int) -> str:
        return self.words[self.ids[place]]

    @functools.cached_property
    def whole_numbers(self) -> tuple[Ints, Floats]:
        """The ids of the words that are all digits, and their values."""
        ids = np.flatnonzero(np.fromiter(map(str.isdecimal, self.words), np.bool_, len(self.words)))
        return ids, self._values[ids]

    def between(self, first: int, end: int) -> list[str]:
        return [self.words[i] for i in self.ids[first:end].tolist()]

    def equal(self, places: Ints, word: str) -> np.ndarray:
        return self.ids[places] == self.id_of.get(word, -1)

    def values(self, places: Ints) -> Floats:
        """The numbers at these places, with NaN for other words."""
        return self._values[self.ids[places]]

    def numbers(self, places: Ints) -> Floats:
        values = self.values(places)
        if len(wrong := places[np.isnan(values)]):
            raise Fault(wrong[0], f"expected a number, found {self.show(wrong[0])}")
        return values

    def show(self, place: int) -> str:
        return quoted(self[place]) if place < len(self) else "the end of the file"

    def check_encoding(self) -> None:
        """Comments may be in any encoding, since they are gone by now."""
        for mark in ("\0", _UNDECODED):
            if mark in "".join(self.words):
                first = next(i for i, word in enumerate(self.words) if mark in word)
                place = int(np.argmax(self.ids == first))
                raise Fault(place, "this is not UTF-8 text: save it as UTF-8, or as .gz if gzipped")

    def line(self, place: int) -> int:
        """The line of the word at `place`, or else that of the last word."""
        last = 1
        with self._open() as file:
            for number, line in enumerate(file, start=1):
                if count := len(_split(line)):
                    last, place = number, place - count
                    if place < 0:
                        break
        return last

    def _open(self) -> IO[str]:
        return open_model(self.path, "rt", encoding="utf-8-sig", errors="replace")


def _rest_of_line(file: IO[str]) -> str:
    if len(line := file.readline(MAX_LINE + 1)) > MAX_LINE:
        raise ValueError(f"a line is past the limit of {MAX_LINE:,} characters")
    return line


def _split(text: str) -> list[str]:
    return _COMMENT.sub("", text).replace(":", " : ").split()


def to_number(word: str) -> float:
    """NaN unless the word is a finite number. Python alone would read 1_0 and 'infinity'."""
    try:
        value = float(word)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) and "_" not in word else math.nan

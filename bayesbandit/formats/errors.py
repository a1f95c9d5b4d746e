"""How a file is refused, and the sizes past which it is."""

MAX_BYTES = 2**30
MAX_LINE = 2**27
MAX_COUNTS = {"states": 5_000_000, "actions": 10_000, "observations": 1_000_000}
MAX_ENTRIES = 50_000_000


class FormatError(ValueError):
    """A malformed or oversized model file. The message gives the file, the line and the cause."""

    def __init__(self, path: str, line: int, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.cause}"


class Fault(Exception):
    """A `FormatError` in the making: only the reader can turn its `place` into a line."""

    def __init__(self, place: int, cause: str) -> None:
        self.place, self.cause = int(place), cause


def check_count(count: float, what: str, place: int) -> None:
    if count < 1:
        raise Fault(place, f"there must be at least one of the {what}")
    if count > MAX_COUNTS[what]:
        raise Fault(place, f"these {what} are past the limit of {MAX_COUNTS[what]:,}")


def check_entries(count: float, what: str, place: int) -> None:
    if count > MAX_ENTRIES:
        raise Fault(place, f"{count:,.0f} {what} are past the limit of {MAX_ENTRIES:,}")


def check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")


def quoted(word: str) -> str:
    """A word of the file, fit for a message."""
    return repr(word if len(word) <= 40 else word[:40] + "...")

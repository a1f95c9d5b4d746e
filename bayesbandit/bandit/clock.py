"""The time of each row, and how much of a row is left at a given age."""

import datetime
import time as system
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesbandit.inference.values import as_array, number, numbers, shown
from bayesbandit.models.arrays import Floats

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_SPANS = datetime.timedelta, np.timedelta64


def duration(given: Any, name: str) -> float:
    """A positive number as it is, or a timedelta in seconds."""
    length = given
    if isinstance(given, np.timedelta64):
        length = given / np.timedelta64(1, "s")
    elif isinstance(given, datetime.timedelta):
        length = given.total_seconds()
    if (length := number(length, f"{name}, unless it is a timedelta,")) <= 0:
        raise ValueError(f"{name} must be positive, not {given}")
    return length


@dataclass(slots=True)
class Clock:
    """Times are seconds since 1970, unless the half-life is a plain number.

    Then they are steps: a row without a time comes one step after the latest.
    """

    half_life: float | None = None
    in_steps: bool = False
    now: float | None = None
    """Ages count from here: the latest time so far."""
    live: bool = False
    """Whether the latest rows took the system's time, so that choices follow it too."""

    @classmethod
    def of(cls, half_life: Any) -> Self:
        if half_life is None:
            return cls()
        return cls(duration(half_life, "half_life"), in_steps=not isinstance(half_life, _SPANS))

    @property
    def follows_time(self) -> bool:
        """Whether rows fade with the seconds, and so even while no new ones come."""
        return self.half_life is not None and not self.in_steps

    def stamp(self, time: Any, name: str = "time") -> float:
        if time is None:
            return (self.now or 0.0) + 1.0 if self.in_steps else system.time()
        if not isinstance(time, (str, datetime.date, np.datetime64)):
            return number(time, name)
        if self.in_steps:
            raise ValueError("times that are dates need a timedelta as the half_life")
        try:
            # Without a zone a time is taken as UTC, so that no clock change bends an age.
            moment = datetime.datetime.fromisoformat(str(time))
        except ValueError:
            raise ValueError(f"{name} must be an ISO date or a number, not {shown(time)}") from None
        return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()

    def stamps(self, times: Any, count: int) -> Floats:
        if times is None or np.ndim(times) == 0:
            step = 1.0 if times is None and self.in_steps else 0.0
            return self.stamp(times) + step * np.arange(count)
        if hasattr(times, "dt") and getattr(times.dt, "tz", None) is not None:
            times = times.dt.tz_convert(None)
        values = as_array(times)
        if values.dtype.kind == "M" and not self.in_steps:
            values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        elif values.dtype.kind not in "biuf":
            values = np.array(
                [
                    self.stamp(np.nan if time is None else time, f"time in row {row}")
                    for row, time in enumerate(values)
                ]
            )
        return numbers(values, "time", count)

    def left(self, age: Any) -> Any:
        """The share of its weight that a row of this age keeps."""
        return 1.0 if self.half_life is None else 2.0 ** (-age / self.half_life)

"""A policy's estimated reward, or the reason why a log cannot tell."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """The mean reward a decision, with its interval. All three are None if it is `declined`."""

    method: str
    rows: int
    effective_size: float
    """How many rows of the policy's own the log is worth."""
    level: float
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    declined: str | None = None

    @property
    def ok(self) -> bool:
        return self.declined is None

    def __str__(self) -> str:
        size = f"effective sample size {self.effective_size:,.0f} of {self.rows:,} rows"
        if self.declined:
            return f"{self.method}: no estimate ({size}): {self.declined}"
        interval = f"{100 * self.level:g}% interval {self.lower:.4g} to {self.upper:.4g}"
        return f"{self.method}: {self.value:.4g} ({interval}; {size})"

"""A policy's estimated reward, or the reason why a log cannot tell."""

from dataclasses import dataclass

from bayesbandit.text import figure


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

    def figures(self) -> list[str]:
        """The value and the ends of its interval, with enough digits to tell them apart."""
        value, lower, upper = (x or 0.0 for x in (self.value, self.lower, self.upper))
        return [figure(x, 4, upper - lower) for x in (value, lower, upper)]

    def __str__(self) -> str:
        size = f"effective sample size {self.effective_size:,.0f} of {self.rows:,} rows"
        if self.declined:
            return f"{self.method}: no estimate ({size}): {self.declined}"
        value, lower, upper = self.figures()
        interval = f"{100 * self.level:g}% interval {lower} to {upper}"
        return f"{self.method}: {value} ({interval}; {size})"

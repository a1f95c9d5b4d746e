"""Verdicts in plain words, with the figures behind them."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str
    remedy: str = ""
    """Empty unless the check failed."""
    figures: Mapping[str, float] = field(default_factory=dict)
    skipped: bool = False
    """The check could not be made; `finding` says why."""

    @property
    def status(self) -> str:
        return "not checked" if self.skipped else "ok" if self.ok else "problem"

    def __str__(self) -> str:
        paragraphs = [f"{self.name}: {self.status}. {self.finding}"]
        paragraphs += [f"  Remedy: {self.remedy}"] if self.remedy else []
        return "\n".join(textwrap.fill(text, 96, subsequent_indent="  ") for text in paragraphs)


def skipped(name: str, reason: str) -> Check:
    return Check(name, True, reason, skipped=True)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Prints as a short report; `diagnosis["sampler"]` is one of its checks."""

    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def problems(self) -> list[Check]:
        return [check for check in self.checks if not check.ok]

    @property
    def headline(self) -> str:
        if self.ok:
            return "No problems found."
        names = " and the ".join(check.name for check in self.problems)
        return f"Do not rely on this posterior yet: see the {names}."

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *map(str, self.checks)])

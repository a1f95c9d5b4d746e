"""The results of a regret study, as tidy tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.studies.measures import MEASURES

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Tally(NamedTuple):
    """A block of runs, reduced where it was played so that little has to be sent or kept."""

    means: Floats
    """[steps, measures]."""
    variances: Floats
    finals: Floats
    """[runs, measures]."""

    @classmethod
    def of(cls, records: Floats) -> Self:
        """From the measures at the recorded steps, [steps, measures, runs]."""
        return cls(records.mean(axis=2), records.var(axis=2), records[-1].T.copy())


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Regret and reward are cumulative, and count the true mean of each arm played, not its luck.

    Simple regret is what would be lost per step by settling on the best posterior mean.
    """

    curves: pd.DataFrame
    """By policy and step, at up to 200 steps: each measure's mean over runs, and its "_se"."""
    runs: pd.DataFrame
    """By policy and run: each measure at the last step."""
    discount: float
    lai_robbins: float | None
    """The c of the asymptotic lower bound c ln t on regret, where the environment has one."""

    @classmethod
    def of(
        cls,
        tallies: Mapping[str, list[Tally]],
        steps: Ints,
        discount: float,
        lai_robbins: float | None,
    ) -> Self:
        curves, runs = [], []
        for policy, blocks in tallies.items():
            curves.append(pd.DataFrame({"policy": policy, "step": steps, **_pooled(blocks)}))
            finals = np.concatenate([block.finals for block in blocks])
            columns = dict(zip(MEASURES, finals.T, strict=True))
            runs.append(pd.DataFrame({"policy": policy, "run": range(len(finals)), **columns}))
        return cls(
            pd.concat(curves, ignore_index=True),
            pd.concat(runs, ignore_index=True),
            discount,
            lai_robbins,
        )

    def summary(self) -> pd.DataFrame:
        """`curves` at the last step, by policy."""
        last = self.curves[self.curves["step"] == self.curves["step"].max()]
        return last.drop(columns="step").set_index("policy")

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """See `bayesbandit.plots.plot_regret`."""
        from bayesbandit.plots.regret import plot_regret

        return plot_regret(self, ax, **options)

    def __repr__(self) -> str:
        title = (
            f"{self.runs['run'].max() + 1:,} runs of {self.curves['step'].max():,} steps, "
            f"discount {self.discount:g}"
        )
        shown = self.summary().iloc[:, :4].rename_axis(None)
        return f"{title}\n{shown.to_string(float_format='{:.5g}'.format)}"


def _pooled(blocks: list[Tally]) -> dict[str, Floats]:
    sizes = np.array([len(block.finals) for block in blocks])
    means = np.array([block.means for block in blocks])
    mean = np.average(means, axis=0, weights=sizes)
    spreads = np.array([block.variances for block in blocks]) + (means - mean) ** 2
    error = np.sqrt(np.average(spreads, axis=0, weights=sizes) / (sizes.sum() - 1 or np.nan))
    columns = {}
    for at, measure in enumerate(MEASURES):
        columns[measure], columns[f"{measure}_se"] = mean[:, at], error[:, at]
    return columns

"""A stopping rule that stays valid however often one looks.

A 95% interval misses the truth sooner or later if it is looked at again and again. The intervals
here are a confidence sequence (Robbins 1970; Howard et al. 2021), which holds at all times at
once. They are posterior intervals of the difference between two arms' values, about 3.4 sds wide
on each side in place of 1.96. The width is where a mixture of likelihood ratios reaches
arms / error_rate, which by Ville's inequality it all but never does. For normal rewards the
difference is a Brownian motion in the time mn / (m + n), even when the tries m and n follow the
rewards (Robbins and Siegmund 1974); other models come close as their posteriors become normal.

A wrong answer needs some arm's lead over the best of the others to be overstated, so the error
rate is shared among the arms, not among all pairs. A look costs draws x arms.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import ndtr

from bayesbandit.inference.values import listed, number
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.situation import read_values
from bayesbandit.text import figure

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

_DRAWS, _NUMBERS = 10_000, 10_000_000
_TAIL = 0.01
_SCALES = 2 * 10.0 ** np.arange(7)
"""The mixture looks for differences that would take about this many tries to show."""
_SHARES = np.array([12, 16, 14, 10, 5, 2, 1]) / 60
_WIDTHS = np.arange(1.0, 12.0, 0.125)


@dataclass(frozen=True)
class Verdict:
    """True if the experiment may stop."""

    outcome: Literal["winner", "no difference", "keep going"]
    arm: Any
    """The arm to take if it stops now: the one with the least expected loss."""
    expected_loss: float
    """The value per decision that taking `arm` is expected to forgo."""
    worst_loss: float
    """A bound on what it forgoes, which holds at all looks."""
    contenders: tuple[Any, ...]
    """`arm`, and those that it has not beaten, best first."""
    rival: Any
    """The best of the other contenders; for a winner, the runner-up."""
    lead: float
    lower: float
    upper: float
    """Its lead over `rival`, and bounds on that which hold at all looks."""
    tolerance: float

    @property
    def stop(self) -> bool:
        return self.outcome != "keep going"

    @property
    def is_bounded(self) -> bool:
        """False while `arm` or `rival` has too few tries for `lower` and `upper` to be finite."""
        return math.isfinite(self.lower)

    def __bool__(self) -> bool:
        return self.stop

    @property
    def headline(self) -> str:
        if self.outcome == "winner":
            return f"Stop: {self.arm!r} wins."
        if self.outcome == "no difference":
            return (
                f"Stop: no difference that matters between {listed(self.contenders, 5)}, at a "
                f"tolerance of {self.tolerance:g}."
            )
        return f"Keep going: {listed(self.contenders, 5)} could each be the best."

    def __str__(self) -> str:
        lead, lower, upper = (
            figure(x, 3, self.upper - self.lower) for x in (self.lead, self.lower, self.upper)
        )
        bounds = f"between {lower} and {upper}"
        bounds = bounds if self.is_bounded else "with too few tries to bound that"
        loss = figure(self.expected_loss, 2)
        worst = f", and loses at most {figure(self.worst_loss, 2)}" * (
            0 < self.worst_loss < math.inf
        )
        return (
            f"{self.headline} {self.arm!r} leads {self.rival!r} by {lead} ({bounds}). "
            f"Taking it now has an expected loss of {loss} a decision{worst}."
        )


def should_stop(
    bandit: "Bandit", tolerance: float = 0.0, features: Any = None, *, error_rate: float = 0.05
) -> Verdict:
    """Whether an arm has won, or those still in the running are within `tolerance` of each other.

    `error_rate` bounds the chance that any look, of however many, stops with a wrong answer.
    """
    if number(tolerance, "the tolerance") < 0:
        raise ValueError(f"the tolerance must be 0 or more, not {tolerance!r}")
    if not 1e-6 <= number(error_rate, "error_rate") <= 0.5:
        raise ValueError(f"error_rate must be from 1e-6 to 0.5, as 0.05 is, not {error_rate!r}")
    if bandit.clock.half_life is not None:
        raise ValueError("a bandit with a half_life expects its arms to change, so none can win")
    if len(names := bandit.active_arms) < 2:
        raise ValueError("a stopping rule needs two arms or more that are not retired")
    posterior, context, in_play = (
        bandit.posterior,
        bandit.context(features),
        set(names),
    )
    if posterior.contextual and context is None:
        raise ValueError("the model is contextual: give the features for which an arm is to win")
    active = [name in in_play for name in bandit.arms]
    count = max(min(_DRAWS, _NUMBERS // len(active)), _DRAWS // 10)
    values = read_values(posterior, count, context, np.random.default_rng(0)).T[active]
    # Retired arms had their chance of a wrong answer too.
    return _decide(values, bandit.tries[active], names, tolerance, error_rate / len(active))


def _decide(
    values: Floats, tries: Floats, names: list[Any], tolerance: float, error: float
) -> Verdict:
    """`values` are draws [arms, draws]; `error` is each arm's share of the error rate."""

    def least_leads(arm: int, others: np.ndarray, sign: float = 1.0) -> Floats:
        information = tries[arm] * tries[others] / np.maximum(tries[arm] + tries[others], 1e-300)
        return _lower_bounds(sign * (values[arm] - values[others]), widths(information, error))

    def is_close_to_all(arm: int) -> bool:
        return bool((least_leads(arm, contenders[contenders != arm]) > -tolerance).all())

    means = values.mean(axis=1)
    ranking = np.argsort(-means)
    leader, others = int(ranking[0]), ranking[1:]
    lower = least_leads(leader, others)
    contenders = np.append(leader, others[lower <= 0])
    outcome: Any = "winner" if len(contenders) == 1 else "keep going"
    if len(contenders) > 1 and tolerance > 0 and all(map(is_close_to_all, contenders)):
        outcome = "no difference"
    place = (lower <= 0).argmax()
    rival = others[[place]]
    return Verdict(
        outcome,
        names[leader],
        float((values.max(axis=0) - values[leader]).mean()),
        max(0.0, -float(lower.min())),
        tuple(names[arm] for arm in contenders),
        names[rival[0]],
        float(means[leader] - means[rival[0]]),
        float(lower[place]),
        float(-least_leads(leader, rival, -1.0)[0]),
        float(tolerance),
    )


def widths(information: Floats, error: float) -> Floats:
    """How many sds a mean of so many normal rows ever overshoots by, with chance `error`.

    The likelihood ratio is mixed over half-normal effects of several scales.
    """
    learnt = (information[:, None] / (information[:, None] + _SCALES))[:, None]
    scores = np.sqrt(learnt) * _WIDTHS[:, None]
    log_ratios = np.log(2 * np.sqrt(1 - learnt) * np.exp(scores**2 / 2) * ndtr(scores) @ _SHARES)
    return np.array(
        [np.interp(-math.log(error), each, _WIDTHS, right=np.inf) for each in log_ratios]
    )


def _lower_bounds(draws: Floats, sds: Floats) -> Floats:
    """For each line of `draws`, the quantile that `sds` below the mean would be if it were normal.

    That is too far out to count, so the lowest draws are extended by an exponential tail: a
    little too long for a normal, and right for the skewed posterior of an arm with few successes.
    """
    count = round(_TAIL * draws.shape[1])
    lowest = np.partition(draws, count, axis=1)
    edge = lowest[:, count]
    scale = edge - lowest[:, :count].mean(axis=1)
    with np.errstate(all="ignore"):
        bounds = edge - scale * np.log(_TAIL / ndtr(-sds))
    return np.where(np.isfinite(sds), bounds, -np.inf)

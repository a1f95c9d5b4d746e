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
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import ndtr

from bayesbandit.inference.values import listed, number
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.policies.situation import read_values
from bayesbandit.text import figure

if TYPE_CHECKING:
    from bayesbandit.bandit.bandit import Bandit

Outcome = Literal["winner", "no difference", "keep going"]

_DRAWS, _FEWEST_DRAWS, _NUMBERS = 10_000, 1000, 10_000_000
"""Of each arm; with many arms fewer, to keep to so many numbers."""
_TAIL_DRAWS = 100
"""A tail's length is then known to a tenth. With fewer draws it starts sooner, and errs long."""
_ARMS_AT_ONCE = 16
"""So that their draws stay in the processor's cache."""
_SCALES = 2 * 10.0 ** np.arange(7)
"""The mixture looks for differences that would take about this many tries to show."""
_SHARES = np.array([12, 16, 14, 10, 5, 2, 1]) / 60
_WIDTHS = np.arange(1.0, 12.0, 0.125)
_LOPSIDED = 5
"""At this ratio of two arms' tries, half as many shared evenly would tell about as much."""
_EARLY = 200
"""Until an arm has so many tries, nobody has waited long."""


@dataclass(frozen=True)
class Verdict:
    """True if the experiment may stop."""

    outcome: Outcome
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
    advice: str = ""
    """If more of the same is unlikely to end the experiment soon: why, and what would."""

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
            f"Taking it now has an expected loss of {loss} a decision{worst}. {self.advice}"
        ).rstrip()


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
    context, in_play = bandit.context(features), set(names)
    if bandit.posterior.contextual and context is None:
        raise ValueError("the model is contextual: give the features for which an arm is to win")
    active = [name in in_play for name in bandit.arms]
    count = int(np.clip(_NUMBERS // len(active), _FEWEST_DRAWS, _DRAWS))
    rng = bandit.state.view(
        features
    ).rng  # the summary's, so that particles are drawn once for both
    values = read_values(bandit.posterior, count, context, rng).T
    # Retired arms had their chance of a wrong answer too.
    error = error_rate / len(active)
    leads = _Leads(values if all(active) else values[active], bandit.tries[active], error)
    return _decide(leads, names, float(tolerance))


@dataclass(frozen=True)
class _Leads:
    """Bounds, which hold at all looks, on how far one arm is ahead of another."""

    values: Floats
    """Draws, [arms, draws]."""
    tries: Floats
    error: float
    """Each arm's share of the error rate."""

    def least(self, arm: int, others: Ints) -> Floats:
        tries = self.tries
        information = tries[arm] * tries[others] / np.maximum(tries[arm] + tries[others], 1e-300)
        distinct, which = np.unique(information, return_inverse=True)
        sds = widths(distinct, self.error)[which]
        blocks = [slice(at, at + _ARMS_AT_ONCE) for at in range(0, len(others), _ARMS_AT_ONCE)]
        bounds = [_lower_bounds(self.values[arm] - self.values[others[b]], sds[b]) for b in blocks]
        return np.concatenate([np.empty(0), *bounds])

    def all_within(self, arms: Ints, tolerance: float) -> bool:
        """Bounds on each arm alone are wider, but settle most of the pairs at no further cost."""
        tries = self.tries[arms]
        sds = widths(np.array([tries.min(), tries.max()]) / 2, self.error).max()
        lows, highs = _lower_bounds(self.values[arms], sds), -_lower_bounds(-self.values[arms], sds)
        for place in np.argsort(lows):
            is_doubtful = (highs - lows[place] >= tolerance) & (arms != arms[place])
            if (self.least(arms[place], arms[is_doubtful]) <= -tolerance).any():
                return False
        return True


def _decide(leads: _Leads, names: list[Any], tolerance: float) -> Verdict:
    means = leads.values.mean(axis=1)
    ranking = np.argsort(-means)
    leader, others = int(ranking[0]), ranking[1:]
    lower = leads.least(leader, np.arange(len(names)))[others]  # in memory's order, for speed
    contenders, worst_loss = np.append(leader, others[lower <= 0]), max(0.0, -float(lower.min()))
    outcome: Outcome = "keep going"
    if len(contenders) == 1:
        outcome = "winner"
    elif worst_loss < tolerance and leads.all_within(contenders, tolerance):
        outcome = "no difference"
    rival = others[place := (lower <= 0).argmax()]
    verdict = Verdict(
        outcome=outcome,
        arm=names[leader],
        expected_loss=float((leads.values.max(axis=0) - leads.values[leader]).mean()),
        worst_loss=worst_loss,
        contenders=tuple(names[arm] for arm in contenders),
        rival=names[rival],
        lead=float(means[leader] - means[rival]),
        lower=float(lower[place]),
        upper=-float(leads.least(rival, ranking[:1])[0]),
        tolerance=tolerance,
    )
    return replace(verdict, advice=_advice(verdict, leads.tries[contenders]))


def _advice(verdict: Verdict, tries: Floats) -> str:
    """`tries` are the contenders'."""
    if verdict.stop or tries.max() < _EARLY:
        return ""
    if tries.max() > _LOPSIDED * tries.min():
        return (
            f"One arm in the running has had only {tries.min():,.0f} tries and another "
            f"{tries.max():,.0f}, and a verdict waits on the less tried. Thompson sampling starves "
            "the arms that are behind, so it may all but never get there. Share the tries evenly, "
            "use top-two Thompson sampling, or stop now if you can bear the worst loss."
        )
    if not verdict.tolerance and verdict.is_bounded and verdict.lead < -verdict.lower / 2:
        return (
            "The lead is well within chance, and a test between equal arms never ends: give a "
            "tolerance, the largest difference that would not matter."
        )
    return ""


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
    lowest = np.partition(draws, _TAIL_DRAWS, axis=1)
    edge = lowest[:, _TAIL_DRAWS]
    scale = edge - lowest[:, :_TAIL_DRAWS].mean(axis=1)
    with np.errstate(all="ignore"):
        bounds = edge - scale * np.log(_TAIL_DRAWS / draws.shape[1] / ndtr(-sds))
    return np.where(np.isfinite(sds), bounds, -np.inf)

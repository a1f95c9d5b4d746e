"""Tables that stand in for finite states with continuous or very many observations.

An observation matters only through its likelihoods over the states (Hoey and Poupart 2005). So
observations are drawn, and those with nearly proportional likelihoods share a bin. Seeing only the
bin is less informative than seeing the observation, so the binned table's value is a lower bound.
A second table splits each observation over the corners of a simplex around its bin. That is more
informative, so its value is an upper bound (Blackwell 1953).

Both rest on the bins' chances, which are estimated. Cost: draws x states likelihoods per action.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesbandit.inference.pomdp.programs.simulator import ProgramSimulator
from bayesbandit.inference.pomdp.states import distinct_rows
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.sampled.partition import grow, principal

FOLDS = 8
BINS = 64, 12
"""The most bins of an action: fine ones, and few for a search that runs out of time."""
_MAX_CORNERS = 640


class Sensor(NamedTuple):
    """One action's observations. Each array ends in the axes [states, bins]."""

    coarse: Floats
    folds: Floats
    """`coarse` again from each of `FOLDS` separate parts of the draws."""
    informative: Floats
    """Signals from which the observation could be drawn without knowing the state."""


def sensors(
    programs: ProgramSimulator, blind: Any, action: int, likelihoods: int, rng: np.random.Generator
) -> list[Sensor]:
    """One for each of `BINS`, from about `likelihoods` evaluations of the density."""
    reached = np.bincount(blind.transitions[action].indices, None, blind.n_states) > 0
    reached &= ~blind.terminal

    def on_all_states(part: Floats) -> Floats:
        whole = np.zeros((*part.shape[:-2], blind.n_states, part.shape[-1]))
        whole[..., reached, :], whole[..., ~reached, 0] = part, 1.0
        return whole

    found = [Sensor(np.ones((0, 1)), np.ones((FOLDS, 0, 1)), np.ones((0, 1)))] * len(BINS)
    if reached.any():
        found = _sensors(programs, blind.states.rows[reached], action, likelihoods, rng)
    return [Sensor(*map(on_all_states, each)) for each in found]


def _sensors(
    programs: ProgramSimulator, states: Floats, action: int, budget: int, rng: np.random.Generator
) -> list[Sensor]:
    each = int(np.clip(budget // len(states) ** 2 // FOLDS, 2, 20_000))
    sources = np.tile(states, (FOLDS * each, 1))
    values, drawn = distinct_rows(programs.observe(sources, action, sources, rng))
    scores = programs.likelihood_matrix(values, states, action)
    peaks = scores.max(axis=1, keepdims=True)
    usable = np.isfinite(peaks[:, 0])  # a draw can be rounded onto the edge of its support
    shares = np.exp(
        scores - np.where(usable[:, None], peaks, 0),
        where=usable[:, None],
        out=np.zeros_like(scores),
    )
    totals = np.maximum(shares.sum(axis=1), 1)
    shares /= totals[:, None]
    density = np.where(usable, np.exp(np.minimum(peaks[:, 0], 700)) * totals, 0)

    rule = next(
        r for r in _RULES if r is _by_count or _sums_to_one(r(values, density, drawn) @ shares)
    )
    weights = [rule(values, density, part) for part in (drawn, *np.split(drawn, FOLDS))]
    roots, sample = np.sqrt(shares).round(9), drawn[:40_000]
    traits = roots @ principal(roots[sample], 8)
    trees = (grow(traits[sample], traits[sample], count, noisy=False) for count in BINS)
    return [_binned(tree(traits), shares, weights) for tree in trees]


def _binned(bins: Ints, shares: Floats, weights: list[Floats]) -> Sensor:
    """`shares` [values, states] are the likelihoods, scaled to sum to 1 where they are usable."""
    usable = shares.any(axis=1)
    sums = np.array([_bin_sums(bins, weight) @ shares for weight in weights])
    common = np.ones_like(sums[0])
    np.minimum.at(common, bins[usable], shares[usable])
    tables = sums[0].T, sums[1:].swapaxes(1, 2), _corners(sums[0], common)
    return Sensor(*(table / table.sum(axis=-1, keepdims=True) for table in tables))


def _corners(sums: Floats, common: Floats) -> Floats:
    """[states, signals], from each bin's summed likelihoods and the least share of each state.

    Corner (z, s) is `common[z]` with all the rest put on s. If those are too many, the signals are
    `common[z]` itself and the states.
    """
    shared = common * sums.sum(axis=1, keepdims=True)
    own = np.maximum(sums - shared, 0) + 1e-15 * sums
    if sums.size > _MAX_CORNERS:
        return np.hstack([shared.T, np.diag(own.sum(axis=0))])
    portions = own / (own.sum(axis=1, keepdims=True) + 1e-300)
    corners = portions[:, :, None] * shared[:, None] + own[:, :, None] * np.eye(sums.shape[1])
    return corners.reshape(-1, sums.shape[1]).T


# A rule weighs each distinct value by the chance of its neighbourhood, summed over the states.
# The first two are far more accurate than counting, and are used where their sums come out right.


def _by_mass(values: Floats, density: Floats, drawn: Ints) -> Floats:
    """For discrete values, nearly all of which were drawn."""
    return density * (np.bincount(drawn, None, len(values)) > 0)


def _by_trapezoid(values: Floats, density: Floats, drawn: Ints) -> Floats:
    """For one real number."""
    widths, line = np.zeros(len(values)), values[:, np.ptp(values, axis=0) > 0]
    if line.shape[1] == 1:
        present = np.flatnonzero(np.bincount(drawn))
        order = present[np.argsort(line[present, 0])]
        halves = np.diff(line[order, 0]) / 2
        widths[order] = np.r_[halves, 0] + np.r_[0, halves]
    return density * widths


def _by_count(values: Floats, density: Floats, drawn: Ints) -> Floats:
    return np.bincount(drawn, None, len(values)) / len(drawn)


_RULES = _by_mass, _by_trapezoid, _by_count


def _sums_to_one(totals: Floats) -> bool:
    return bool(np.abs(totals - 1).max() < 1e-3)


def _bin_sums(bins: Ints, weights: Floats) -> sparse.csr_array:
    return sparse.csr_array((weights, (bins, np.arange(len(bins)))))


def with_emissions(blind: TabularPOMDP, emissions: list[Floats]) -> TabularPOMDP:
    width = max(matrix.shape[1] for matrix in emissions)
    return TabularPOMDP(
        blind.transitions,
        [np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])]) for matrix in emissions],
        blind.rewards,
        discount=blind.discount,
        initial=blind.initial,
        states=blind.states,
        actions=blind.actions,
        terminal=blind.terminal,
    )

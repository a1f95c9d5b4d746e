"""Simulate rewards from a program, also where its sites observe only functions of the reward.

A program may observe `reward > 0` at one site and the logarithm, masked, at another. Its sites can
be simulated, but its likelihood takes a reward. So what each site observes is tabulated over a wide
grid of rewards and inverted, and of the candidates the one that reproduces all sites is kept.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyro.distributions as dist
import torch

from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import sites
from bayesbandit.inference.programs.contract import Contract, same
from bayesbandit.inference.programs.density import runs
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.models.arrays import Bools, Floats

# Where several rewards look alike to a site, the first here stands for them.
_SIZES = np.r_[np.arange(1025.0), 10 ** np.linspace(-12, 15, 2701)]
_GRID = np.r_[_SIZES, -_SIZES]
_MISFIT, _MOST_MISFITS = 0.01, 0.1
"""A relative error that the grid does not explain, and the share of draws that may have one."""
_REMEDY = 'write the likelihood as one site "reward" with obs=reward (see Hurdle and Censored)'
_inverses: WeakKeyDictionary[RewardProgram, dict[str, tuple[Floats, Floats]]] = WeakKeyDictionary()


def check_columns(columns: tuple[str, ...]) -> None:
    """A future row is one trial; about other columns without a default, nothing is known."""
    if unknown := [name for name in columns if name != "trials"]:
        raise ValueError(
            f"the model does not say what the column {unknown[0]!r} will be in future rows, so "
            "they cannot be simulated"
        )


def draw_rewards(
    program: RewardProgram, position: Floats, arms: Any, rng: np.random.Generator
) -> Floats:
    """A reward of each of `arms` from each particle, [particles, arms]."""
    contract, lines = program.contract, program.arguments.lines(arms, {})
    drawn = program.simulate(position, lines, rng)
    shape = (position.shape[1], len(lines))
    if not drawn or any(values.size != np.prod(shape) for values in drawn.values()):
        raise ValueError(f"the model's rewards cannot be simulated from its sites: {_REMEDY}")
    if contract.observes_reward:
        return drawn["reward"].reshape(shape)
    flat = {name: values.ravel() for name, values in drawn.items()}
    with isolated(), np.errstate(all="ignore"):
        return _inverted(program, flat).reshape(shape)


def _inverted(program: RewardProgram, drawn: dict[str, Floats]) -> Floats:
    if program not in _inverses:
        _inverses[program] = _tabulate(program.contract)
    guesses = [np.interp(drawn[name], *table) for name, table in _inverses[program].items()]
    # Rounding to 13 digits restores a payout that a discrete site must see exactly.
    digits = 10 ** (12 - np.floor(np.log10(np.abs(guesses))).clip(-12, 12))
    candidates = np.rint(guesses * digits) / digits
    candidates = np.vstack([candidates, -candidates])
    misfit = np.zeros(candidates.shape)
    for name, site in _likelihood_sites(program.contract, candidates.ravel()).items():
        if name in drawn:
            seen, counts = (x.reshape(candidates.shape) for x in _observed(site, candidates.size))
            apart = np.abs(seen - drawn[name]) / (np.abs(seen) + np.abs(drawn[name]) + 1e-300)
            misfit += np.where(counts, np.fmin(apart, 1.0), 0.0)
    if np.mean(misfit.min(axis=0) > _MISFIT) > _MOST_MISFITS:
        raise ValueError(f"no reward gives what the model's sites simulate together: {_REMEDY}")
    return candidates[misfit.argmin(axis=0), np.arange(len(guesses[0]))]


def _tabulate(contract: Contract) -> dict[str, tuple[Floats, Floats]]:
    """For each site, what it may observe, ascending, and a reward at which it does."""
    tables, elsewhere = {}, _likelihood_sites(contract, _GRID, at=-0.4)
    for name, site in _likelihood_sites(contract, _GRID).items():
        if isinstance(site.distribution, dist.Unit):
            if not same(site.log_prob(), elsewhere[name].log_prob()):
                raise ValueError(f"the factor {name!r} cannot be simulated: {_REMEDY}")
            continue
        seen, counts = _observed(site, len(_GRID))
        if contract.row_latents and site.masked:
            raise ValueError(f"the masked site {name!r} cannot be simulated: {_REMEDY}")
        usable = counts & np.isfinite(seen)
        values, first = np.unique(seen[usable], return_index=True)
        if len(values):
            tables[name] = values, _GRID[usable][first]
    return tables


def _likelihood_sites(
    contract: Contract, rewards: Floats, at: float = 0.3
) -> dict[str, sites.Site]:
    """With every coordinate of the parameters `at` one number."""
    lines = contract.arguments.lines(np.zeros(len(rewards), int), {"reward": rewards})
    position = torch.full([sum(contract.sizes)], at)
    try:
        run, _ = next(runs(contract, position, torch.tensor(lines)))
    except (IndexError, RuntimeError) as error:
        raise ValueError(f"the model fails on some rewards ({error}): {_REMEDY}") from error
    return {
        name: site
        for name, site in run.items()
        if site.observed and not site.deterministic and name not in contract.prior_factors
    }


def _observed(site: sites.Site, rows: int) -> tuple[Floats, Bools]:
    """The site's value in each row, and whether it counts there."""
    return np.broadcast_to(site.value.double().numpy().ravel(), rows), site.counts(rows)

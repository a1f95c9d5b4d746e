"""The bandits' diagnostics and ArviZ export, for a posterior over POMDPs."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.inference.diagnostics import program_sites
from bayesbandit.inference.diagnostics.checks import Check, Diagnosis, skipped
from bayesbandit.inference.diagnostics.conflict import prior_conflict
from bayesbandit.inference.diagnostics.health import sampler_health
from bayesbandit.inference.diagnostics.predictive import Replicates, predictive_check
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.diagnostics.runs import Chain, chain_of, prior_draws
from bayesbandit.inference.pomdp.learning.stages import taken
from bayesbandit.inference.pomdp.learning.tables import NO_VALUE
from bayesbandit.inference.pomdp.learning.target import EpisodeTarget
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.smc.sampler import Sampler
from bayesbandit.models.arrays import Floats

if TYPE_CHECKING:
    from bayesbandit.inference.pomdp.learning.posterior import POMDPPosterior

_CHAINS, _DRAWS, _PRIOR_DRAWS = 4, 500, 4000
_REPLICATES, _MOST_STEPS, _FEWEST_STEPS = 200, 3000, 5
_REMEDY = (
    "Let more of the model be unknown, add hidden states, or give the observation another "
    "distribution; log_evidence compares the candidates."
)


def diagnose(posterior: "POMDPPosterior", rng: np.random.Generator) -> Diagnosis:
    if not posterior.n_steps:
        reason = "There are no episodes yet."
        return Diagnosis(tuple(skipped(name, reason) for name in ("sampler", "prior", "fit")))
    runs = _runs(posterior, _DRAWS, _CHAINS, rng)
    position = np.hstack([run.position for run in runs])
    fit = posterior.target.total_log_likelihood(position, *posterior.stream.current_table())
    sites = _in_chains(posterior.parameters.sites(position) | {"log likelihood": fit}, _CHAINS)
    health = sampler_health(sites, runs[0].particles, float(np.mean([run.memory for run in runs])))
    particle = position[:, rng.integers(_DRAWS)]
    return Diagnosis((health, _prior(posterior, position, rng), _fit(posterior, particle, rng)))


def to_arviz(posterior: "POMDPPosterior", draws: int, chains: int, rng: np.random.Generator) -> Any:
    from bayesbandit.inference.diagnostics.arviz_versions import inference_data

    target, sites = posterior.target, posterior.parameters.sites
    position = np.hstack([run.position for run in _runs(posterior, draws, chains, rng)])
    groups = {
        "posterior": _in_chains(sites(position), chains),
        "prior": _in_chains(sites(prior_draws(target, draws, rng)), 1),
    }
    if not posterior.n_steps:
        return inference_data(groups)
    distinct, which = np.unique(posterior.rows[:, 0], return_inverse=True)
    each = target.log_likelihood(position, distinct[:, None])[which].T
    groups["log_likelihood"] = _in_chains({"episodes": each}, chains)
    return inference_data(groups, {"episode": np.arange(len(which))}, {"episodes": ["episode"]})


def _runs(
    posterior: "POMDPPosterior", draws: int, chains: int, rng: np.random.Generator
) -> list[Chain]:
    """The posterior's own chain, and then runs that share nothing with it."""
    runs = [chain_of(posterior.generations(), draws, rng)]
    for _ in range(chains - 1):
        sampler = Sampler(posterior.target, rng, posterior.sampler.size)
        stream = taken(sampler, sampler.start(), posterior.rows, 0, rng)
        runs.append(chain_of(sampler.generations(stream, rng), draws, rng))
    return runs


def _in_chains(sites: dict[str, Floats], chains: int) -> dict[str, Floats]:
    return {name: draws.reshape(chains, -1, *draws.shape[1:]) for name, draws in sites.items()}


def _prior(posterior: "POMDPPosterior", position: Floats, rng: np.random.Generator) -> Check:
    contract = posterior.parameters.prior.contract
    if posterior.target.discrete.all():
        return skipped("prior", "The model has no continuous parameter.")
    both = prior_draws(posterior.target, _PRIOR_DRAWS, rng), position
    (names, before), (_, after) = (
        by_element(program_sites.coordinates_by_site(contract, draws), 1) for draws in both
    )
    densities = (program_sites.prior_densities(contract, draws[:, ::8]) for draws in both)
    usual, now = (np.nan_to_num(by_element(d, 1)[1]).clip(-1e6, 1e6).mean(0) for d in densities)
    return prior_conflict(names, before, after, usual - now)


def _fit(posterior: "POMDPPosterior", particle: Floats, rng: np.random.Generator) -> Check:
    """Each observation against the model's forecast from the steps before it. Whole simulated
    episodes would not do: the logged actions were chosen in view of the real observations."""
    target = posterior.target
    episodes = [target.episodes[int(row)] for row in rng.permutation(posterior.rows[:, 0])]
    episodes = episodes[: np.searchsorted(np.cumsum([*map(len, episodes)]), _MOST_STEPS) + 1]
    steps = np.concatenate(episodes)[:_MOST_STEPS]
    beliefs = np.vstack([joint[:-1] for joint, _ in target.filtered(particle, episodes)])
    sites = []
    for action, name in enumerate(target.tables.typical.actions):
        places = np.flatnonzero((steps[:, 0] == 2 * action) & (steps[:, 1] >= 0))
        if len(places) >= _FEWEST_STEPS:
            seen = target.tables.evidence("observation", action).values.rows[steps[places, 1]]
            drawn = _forecasts(target, particle, action, beliefs[places], rng)
            for column in range(seen.shape[1]):
                site = f"{name}[{column}]" if seen.shape[1] > 1 else str(name)
                groups = np.full(len(places), action)
                sites.append(Replicates(site, groups, seen[:, column], drawn[..., column]))
    if not sites:
        return skipped("fit", f"No action has {_FEWEST_STEPS} observations to compare with.")
    check = predictive_check(sites, [repr(name) for name in target.tables.typical.actions])
    finding = check.finding.replace("In the site", "After the action").replace("Arm", "Action")
    return dataclasses.replace(check, finding=finding, remedy="" if check.ok else _REMEDY)


def _forecasts(
    target: EpisodeTarget, particle: Floats, action: int, beliefs: Floats, rng: np.random.Generator
) -> Floats:
    """[replicates, beliefs, width] observations after `action`, given that the episode goes on."""
    tables, position = target.tables, np.ascontiguousarray(particle[:, None])
    cells, picks = tables.transitions(action, ending=False), []
    moves = tables.dynamics.logs(position, NO_VALUE)[cells, 0]
    for belief in beliefs:
        logs = belief[tables.sources[cells]] + moves
        chances = np.exp(logs - logs.max())
        picks.append(rng.choice(cells, _REPLICATES, p=chances / chances.sum()))
    made, rows = np.ravel(picks, "F"), tables.table.states.rows
    programs = simulator(tables.parameters.models(position)[0])
    drawn = programs.observe(
        rows[tables.chain.targets[made]], action, rows[tables.sources[made]], rng
    )
    return drawn.reshape(_REPLICATES, len(beliefs), -1)

"""The bandits' diagnostics and ArviZ export, for a posterior over POMDPs."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.inference.diagnostics.checks import Check, Diagnosis, skipped
from bayesbandit.inference.diagnostics.conflict import check_prior
from bayesbandit.inference.diagnostics.health import sampler_health
from bayesbandit.inference.diagnostics.predictive import Replicates, predictive_check
from bayesbandit.inference.diagnostics.quantities import in_chains
from bayesbandit.inference.diagnostics.runs import Chain, chain_of, prior_draws
from bayesbandit.inference.pomdp.learning.episodes import ROLES, by_evidence
from bayesbandit.inference.pomdp.learning.fit import Fit
from bayesbandit.inference.pomdp.learning.tables import NO_VALUE
from bayesbandit.inference.pomdp.learning.target import EpisodeTarget
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.models.arrays import Floats

if TYPE_CHECKING:
    from bayesbandit.inference.pomdp.learning.posterior import POMDPPosterior

_CHAINS, _DRAWS = 4, 500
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
    fit = posterior.target.total_log_likelihood(position, *posterior.fit.stream.current_table())
    sites = in_chains(posterior.parameters.sites(position) | {"log likelihood": fit}, _CHAINS)
    health = sampler_health(sites, runs[0].particles, float(np.mean([run.memory for run in runs])))
    particle = position[:, rng.integers(_DRAWS)]
    prior = check_prior(posterior.target, posterior.parameters.prior.contract, {"": position}, rng)
    return Diagnosis((health, prior, _fit(posterior, particle, rng)))


def to_arviz(posterior: "POMDPPosterior", draws: int, chains: int, rng: np.random.Generator) -> Any:
    from bayesbandit.inference.diagnostics.arviz_versions import inference_data

    target, sites = posterior.target, posterior.parameters.sites
    position = np.hstack([run.position for run in _runs(posterior, draws, chains, rng)])
    groups = {
        "posterior": in_chains(sites(position), chains),
        "prior": in_chains(sites(prior_draws(target, draws, rng)), 1),
    }
    if not posterior.n_steps:
        return inference_data(groups)
    distinct, which = np.unique(posterior.rows[:, 0], return_inverse=True)
    each = target.log_likelihood(position, distinct[:, None])[which].T
    groups["log_likelihood"] = in_chains({"episodes": each}, chains)
    groups["observed_data"], groups["constant_data"] = logged = _logged(target, posterior.rows)
    dims = {name: ["step"] for arrays in logged for name in arrays} | {"episodes": ["episode"]}
    return inference_data(groups, {"episode": np.arange(len(which))}, dims)


def _logged(target: EpisodeTarget, rows: Floats) -> tuple[dict[str, Any], dict[str, Any]]:
    """By step: what was seen, as numbers with NaN for none; and what was done."""
    steps = np.concatenate([target.episodes[int(row)] for row in rows[:, 0]])
    width = max((each.layout.width for each, _, _ in by_evidence(target.tables, steps)), default=1)
    seen = {role: np.full((len(steps), width), np.nan) for role in ROLES}
    for evidence, places, numbers in by_evidence(target.tables, steps):
        seen[evidence.role][places, : evidence.layout.width] = evidence.values.rows[numbers]
    observed = {
        "observation": seen["observation"] if width > 1 else seen["observation"][:, 0],
        "reward": seen["reward"][:, 0],
        "done": steps[:, 0] % 2 == 1,
    }
    return observed, {
        "action": np.array([str(name) for name in target.tables.typical.actions])[steps[:, 0] // 2],
        "step_episode": np.repeat(np.arange(len(rows)), target.lengths(rows)),
    }


def _runs(
    posterior: "POMDPPosterior", draws: int, chains: int, rng: np.random.Generator
) -> list[Chain]:
    """The posterior's own chain, and then runs that share nothing with it."""
    runs = [chain_of(posterior.generations(), draws, rng)]
    for _ in range(chains - 1):
        fit = Fit.of_prior(posterior.target, posterior.particles, rng).after(posterior.rows, rng)
        runs.append(chain_of(fit.generations(rng), draws, rng))
    return runs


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
        sums = np.exp(logs - logs.max()).cumsum()
        picks.append(cells[sums.searchsorted(sums[-1] * rng.random(_REPLICATES), side="right")])
    made, rows = np.ravel(picks, "F"), tables.table.states.rows
    programs = simulator(tables.parameters.models(position)[0])
    drawn = programs.observe(
        rows[tables.chain.targets[made]], action, rows[tables.sources[made]], rng
    )
    return drawn.reshape(_REPLICATES, len(beliefs), -1)

"""Carry a posterior over to the same program with one more arm."""

import numpy as np

from bayesbandit.inference.particles.groups import Groups
from bayesbandit.inference.programs import sampling
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.smc.stream import Stream


def grown(groups: Groups, arguments: Arguments) -> Groups:
    """The groups for `arguments`, which have one more arm: these, where arms know no others."""
    if not arguments.declared & {"arm", "n_arms", "arm_features"}:
        groups.program.arguments = arguments
        groups.grow(1)
        return groups
    program = RewardProgram(groups.program.contract.model, arguments)
    if arguments.joint:
        larger = groups.empty_for(program)
        rng = np.random.default_rng([groups.seed, 0, arguments.n_arms])
        if (stream := _extended(groups, larger, rng)) is not None:
            larger.put(0, stream)
            return larger
    return groups.refitted(program)


@np.errstate(invalid="ignore")
def _extended(smaller: Groups, larger: Groups, rng: np.random.Generator) -> Stream | None:
    """The old particles, each with the new arm's latents drawn from their prior given it.

    None unless that is the posterior, which it is not if the number of arms enters the old arms'
    priors or likelihood, or if the arms' latents are drawn as one correlated vector.
    """
    old, new = smaller.program, larger.program
    if smaller.sampler.size != larger.sampler.size:
        return None
    if old.contract.latents.keys() != new.contract.latents.keys():
        return None
    stream = smaller.streams[0]
    table, before = stream.current_table(), stream.population.reweighted(stream.at_present())
    try:
        position, log_added = sampling.extend_prior(
            new.contract, old.contract, before.position, rng
        )
    except (RuntimeError, ValueError):
        return None
    log_density = new.log_density(position, False, *table).log_density
    log_ratio = (log_density - log_added - before.log_density)[before.weights > 0]
    if not np.allclose(log_ratio, 0.0, atol=1e-6 + 1e-10 * abs(before.log_density.max())):
        return None
    population = before._replace(position=position, log_density=log_density)
    return larger.sampler.stream_of(population, table, stream.watch)

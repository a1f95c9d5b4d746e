"""A second opinion from Pyro's NUTS, on the plain program: no tape and no SMC."""

from collections.abc import Sequence

import numpy as np
import torch
from pyro.infer import MCMC, NUTS

from bayesbandit.inference.diagnostics.arviz_versions import convergence
from bayesbandit.inference.diagnostics.checks import Check, skipped
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.programs import density
from bayesbandit.inference.programs.reward_program import RewardProgram
from bayesbandit.inference.smc.population import subset
from bayesbandit.inference.smc.stream import Table
from bayesbandit.models.arrays import Floats

WARM_UP, DRAWS = 100, 400
_MIN_EFFECTIVE_DRAWS = 20
_MAX_TREE_DEPTH = 6
"""In the guide's units few steps cross the posterior."""
_SHRINKAGE = 0.01
"""Of the guide's covariance toward its diagonal, which keeps it positive definite."""
_ERRORS, _SPREAD_ERRORS = 4.0, 6.0
"""Standard errors that chance may explain. Spreads mix more slowly under NUTS than means do."""
_SHIFT, _RATIO = 0.15, 1.15
"""Smaller differences, of the means in sds and between the spreads, do not matter."""


def with_commonest_levels(program: RewardProgram, position: Floats) -> Floats:
    """The draws whose finite latents take their commonest values. NUTS cannot move those, so both
    samplers are compared given them."""
    finite = [name for name, latent in program.contract.latents.items() if latent.count]
    if not finite:
        return position
    sites = program.sites(position)
    levels = by_element({name: sites[name] for name in finite}, 1)[1]
    kinds = np.unique(levels, axis=0, return_inverse=True)[1]
    return subset(position, kinds == np.bincount(kinds).argmax())


def nuts_positions(program: RewardProgram, table: Table, guide: Floats, seed: int) -> Floats:
    """[dim, DRAWS] positions. The draws `guide` fix the finite latents; otherwise they set only
    the start and the units, which spares most of the warm-up and leaves the density as it is."""
    contract, free = program.contract, ~program.discrete
    covariance = np.atleast_2d(np.cov(guide[free]))
    covariance += np.diag(_SHRINKAGE * covariance.diagonal() + 1e-20)
    centre = torch.tensor(guide.mean(axis=1))
    units = torch.tensor(np.eye(len(free))[:, free] @ np.linalg.cholesky(covariance))
    lines, weights = torch.tensor(table.rows), torch.tensor(table.weights)

    def potential(state: dict[str, torch.Tensor]) -> torch.Tensor:
        position = centre + units @ state["z"]
        parts = density.log_density(contract, position, lines)
        rows = parts["rows"]
        if not rows.ndim:
            rows = torch.cat(
                [density.log_density(contract, position, x[None])["rows"] for x in lines]
            )
        return -(parts["latents"] + parts["factors"] + rows @ weights)

    with isolated(seed), torch.enable_grad():
        kernel = NUTS(
            potential_fn=potential, adapt_mass_matrix=False, max_tree_depth=_MAX_TREE_DEPTH
        )
        start = {"z": torch.zeros(units.shape[1])}
        chain = MCMC(kernel, DRAWS, WARM_UP, initial_params=start, disable_progbar=True)
        chain.run()
        return np.ascontiguousarray((centre + chain.get_samples()["z"] @ units.T).numpy().T)


def agreement(names: Sequence[str], ours: Floats, theirs: Floats) -> Check:
    """Whether our draws [draws, names] match a chain from NUTS, within its Monte Carlo error."""
    varies = (ours.std(axis=0) > 0) & (theirs.std(axis=0) > 0)
    names, ours, theirs = np.array(names)[varies], ours[:, varies], theirs[:, varies]
    if not varies.any():
        return skipped("audit", "NUTS could not move on this posterior.")
    chain = theirs.reshape(2, -1, len(names))
    sizes = np.minimum(convergence(chain)[1], len(theirs))
    if sizes.min() < _MIN_EFFECTIVE_DRAWS:
        return skipped("audit", f"NUTS mixed too slowly in {names[sizes.argmin()]} to be a judge.")
    shifts = np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
    our_spread, their_spread = (np.abs(x - np.median(x, 0)).mean(axis=0) for x in (ours, theirs))
    ratios = np.abs(np.log(our_spread / their_spread))
    error = np.sqrt(1 / sizes + 1 / len(ours))
    excess = np.maximum(
        shifts / np.maximum(_ERRORS * error, _SHIFT),
        ratios / np.maximum(_SPREAD_ERRORS * error, np.log(_RATIO)),
    )
    figures = {"shift": float(shifts.max()), "spread_ratio": float(np.exp(ratios.max()))}
    numbers = (
        f"Means differ by at most {figures['shift']:.2f} sd, and spreads by a factor of "
        f"{figures['spread_ratio']:.2f}."
    )
    if excess.max() <= 1:
        return Check(
            "audit", True, f"Pyro's NUTS agrees, within its own error. {numbers}", "", figures
        )
    finding = f"Pyro's NUTS disagrees on {names[excess.argmax()]}. {numbers}"
    remedy = "Look for separate modes or a funnel, and write the model in a form without them."
    return Check("audit", False, finding, remedy, figures)

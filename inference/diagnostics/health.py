"""Whether a sampler can be trusted: independent runs must agree.

The figures are the rank-normalised R-hat and effective sample size of Vehtari et al. (2021).
"""

from collections.abc import Mapping

import numpy as np

from bayesbandit.inference.diagnostics.checks import Check
from bayesbandit.inference.diagnostics.quantities import Labels, by_element
from bayesbandit.models.arrays import Floats

MAX_R_HAT = 1.02
MIN_EFFECTIVE_DRAWS = 200
MIN_PARTICLES = 100
MAX_MEMORY = 0.75
_RARE = 0.02
"""The chance of a finite site's value below which its R-hat is only noise."""


def sampler_health(
    chains: Mapping[str, Floats],
    particles: int | None = None,
    memory: float = 0.0,
    labels: Labels | None = None,
) -> Check:
    """`chains` has each site, and best the log likelihood too, as [runs, draws, ...].

    `particles` is the size of the population that decisions rest on, and `memory` the
    correlation that its moves leave.
    """
    from bayesbandit.inference.diagnostics.arviz_versions import convergence

    names, draws = by_element(chains, 2, labels)
    varies = np.ptp(np.quantile(draws, [_RARE, 1 - _RARE], axis=(0, 1)), axis=0) > 0
    r_hat, size = np.ones(len(names)), np.full(len(names), float(draws[..., 0].size))
    if varies.any():
        with np.errstate(all="ignore"):
            r_hat[varies], size[varies] = convergence(draws[..., varies])
    r_hat = np.nan_to_num(r_hat, nan=1.0, posinf=np.inf)
    figures = {"r_hat": float(r_hat.max()), "effective_draws": float(size.min()), "memory": memory}

    faults = []
    if r_hat.max() > MAX_R_HAT:
        faults.append(f"Independent runs disagree on {names[r_hat.argmax()]}.")
    elif size.min() < MIN_EFFECTIVE_DRAWS:
        faults.append(f"There are too few independent draws of {names[size.argmin()]}.")
    if memory > MAX_MEMORY:
        faults.append(f"Its moves mix slowly, and leave a correlation of {memory:.2f}.")
    if is_starved := particles is not None and particles < MIN_PARTICLES:
        faults.append(f"Decisions rest on only {particles} particles.")
    numbers = (
        f"R-hat is at most {r_hat.max():.3f}, with at least {size.min():,.0f} effective draws."
    )
    if not faults:
        return Check(
            "sampler", True, f"{len(draws)} independent runs agree. {numbers}", "", figures
        )
    remedy = (
        "Use more particles, or the default number."
        if is_starved
        else "Look for parameters that the data cannot tell apart, or for separate modes such as "
        "a mixture's swapped labels. Order or drop those parameters, or narrow their priors."
    )
    return Check("sampler", False, " ".join([*faults, numbers]), remedy, figures)

"""Hamiltonian moves, split around a fitted Gaussian (Shahbaba, Lan, Johnson and Neal 2014).

The Gaussian's part of the motion is an exact rotation, and only the rest of the gradient kicks.
Where the posterior is nearly Gaussian, one gradient thus gives a nearly independent particle.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.smc.gaussian import Gaussian
from bayesbandit.models.arrays import Floats

_ACCEPTANCE = 0.8
_QUARTER_TURN = math.pi / 2


class Pace(NamedTuple):
    step: float
    max_steps: int
    varied: bool
    """Whether some particles take much smaller steps, as those in a funnel's neck need to."""


def glide(
    gradient_at: Callable[[Floats], Floats],
    position: Floats,
    gradient: Floats,
    gaussian: Gaussian,
    pace: Pace,
    rng: np.random.Generator,
) -> Floats:
    """Follow a trajectory to the last call of `gradient_at`; the loss of kinetic energy."""
    step, max_steps, varied = pace
    duration = _QUARTER_TURN * min(gaussian.reach, 6.0)
    n_steps = min(max(round(duration / step), 1), max_steps)
    count = position.shape[1]
    angle: Floats = rng.uniform(0.8, 1.1, (count,)) * min(
        duration / n_steps, 1.3 * step, _QUARTER_TURN
    )
    if varied:
        angle *= np.where(rng.random(count) < 0.25, 10 ** rng.uniform(-2, 0, count), 1.0)
    cosine, sine = np.cos(angle), np.sin(angle)

    white = rng.standard_normal(position.shape)
    velocity, position = gaussian.colour(white), position.copy()
    for index in range(n_steps):
        force = gaussian.covariance_times(gradient)
        kick = angle if index else angle / 2
        _kick_and_turn(position, velocity, force, gaussian.mean[:, 0], kick, cosine, sine)
        gradient = gradient_at(position)
    velocity += angle / 2 * (gaussian.covariance_times(gradient) + position - gaussian.mean)
    final = gaussian.whiten(velocity)
    return (np.einsum("dn,dn->n", white, white) - np.einsum("dn,dn->n", final, final)) / 2


def adapted(step: float, acceptance: float) -> float:
    change = math.exp(1.5 * (acceptance - _ACCEPTANCE))
    return min(max(step * change, 1e-4), _QUARTER_TURN)


@kernel(fastmath={"contract"})
def _kick_and_turn(
    position: Floats,
    velocity: Floats,
    force: Floats,
    mean: Floats,
    kick: Floats,
    cosine: Floats,
    sine: Floats,
) -> None:
    for j in range(len(mean)):
        x, v, f, centre = position[j], velocity[j], force[j], mean[j]
        for i in range(len(kick)):
            offset = x[i] - centre
            speed = v[i] + kick[i] * (f[i] + offset)
            x[i] = centre + offset * cosine[i] + speed * sine[i]
            v[i] = speed * cosine[i] - offset * sine[i]

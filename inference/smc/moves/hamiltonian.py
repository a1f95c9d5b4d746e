"""Hamiltonian moves, split around a fitted Gaussian (Shahbaba, Lan, Johnson and Neal 2014).

The Gaussian's part of the motion is an exact rotation, and only the rest of the gradient kicks.
Where the posterior is nearly Gaussian, one gradient thus gives a nearly independent particle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.inference.smc.moves.gaussian import Gaussian
from bayesbandit.models.arrays import Floats

_ACCEPTANCE = (0.03, 0.3), (0.5, 0.8)
"""Steps, and the acceptance wanted at them. Short steps mean walls, where shorter gain little."""
_QUARTER_TURN = math.pi / 2
"""The angle that takes a particle of a Gaussian to an independent one."""
_MOST_STEPS, _MOST_TURNS, _LEAST_STEP = 96, 6.0, 1e-4


@dataclass
class Pace:
    """How trajectories are cut into steps, in one set of coordinates. It adapts as they run."""

    step: float
    allowance: float
    """These coordinates sit out while they need this many times the steps of their `rival`."""
    reach: float = 1.0
    """The particles' spread, in sds of the last Gaussian that was fitted to them."""
    rival: "Pace | None" = None
    """That of other coordinates, with which these take turns."""

    @property
    def is_hopeless(self) -> bool:
        rival = self.rival or self
        return self.allowance * self.step / self.reach < rival.step / rival.reach

    def angles(self, count: int, varied: bool, rng: np.random.Generator) -> tuple[int, Floats]:
        """The number of steps, and the angle of each particle's. If `varied`, some are much
        smaller, as those in a funnel's neck need to be."""
        duration = _QUARTER_TURN * min(_MOST_TURNS, self.reach)
        n_steps = min(max(round(duration / self.step), 1), _MOST_STEPS)
        usual = min(duration / n_steps, 1.3 * self.step, _QUARTER_TURN)
        angles = usual * rng.uniform(0.8, 1.1, count)  # equal ones could resonate
        if varied:
            angles *= np.where(rng.random(count) < 0.25, 10 ** rng.uniform(-2, 0, count), 1.0)
        return n_steps, angles

    def adapt(self, acceptance: float) -> None:
        wanted = np.interp(self.step, *_ACCEPTANCE)
        step = self.step * math.exp(1.5 * (acceptance - wanted))
        self.step = min(max(step, _LEAST_STEP), _QUARTER_TURN)


def glide(
    gradient_at: Callable[[Floats], Floats],
    position: Floats,
    gradient: Floats,
    gaussian: Gaussian,
    steps: tuple[int, Floats],
    rng: np.random.Generator,
) -> Floats:
    """Follow a trajectory to the last call of `gradient_at`; the loss of kinetic energy."""
    n_steps, angle = steps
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

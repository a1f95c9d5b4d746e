"""Resample, and run Metropolis moves until the particles have forgotten where they were.

Each move serves where the others fail: independent proposals cross between modes, Hamiltonian
ones scale to many dimensions, differences of particles (ter Braak 2006) need no gradient and no
shape, and redrawing one coordinate flips a finite variable.
"""

import numpy as np

from bayesbandit.inference.smc import hamiltonian
from bayesbandit.inference.smc.gaussian import Gaussian, fit_gaussian
from bayesbandit.inference.smc.mixture import fit_mixture
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn, subset
from bayesbandit.inference.smc.target import Density, Evaluation, Target
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats

_FORGOTTEN = 0.3
"""The correlation with the starting places, averaged over coordinates, at which moves stop."""


def rejuvenate(
    target: Target, population: Population, density: Density, rounds: int, rng: np.random.Generator
) -> Population:
    """Equally weighted particles for `density`, after at most `rounds` rounds of moves."""
    chains = _Chains(target, population, density, rng)
    origin = previous = chains.summary()
    memory = 1.0
    for index in range(rounds):
        chains.run_round(index)
        current = chains.summary()
        spread = np.maximum(current.std(1), 1e-300)
        if np.abs((current - previous).mean(1) / spread).max() > 0.4:
            origin = current  # still on their way, so what they have forgotten does not count
        previous = current
        likeness = 1 - np.mean(np.square(current - origin), 1) / (spread**2 + origin.var(1))
        noise = np.sqrt(2 * np.log(len(likeness)) / population.size)
        memory = float(np.nan_to_num(max(likeness.mean(), likeness.max() - noise - 0.1), nan=1.0))
        if memory < _FORGOTTEN:
            break
    return chains.population()._replace(memory=max(memory, 0.0))


class _Chains:
    def __init__(
        self, target: Target, population: Population, density: Density, rng: np.random.Generator
    ) -> None:
        self.target, self.density, self.rng = target, density, rng
        self.free = ~target.discrete
        self.smooth = target.has_gradient and bool(self.free.any())
        self.step, self.log_normaliser = population.step, population.log_normaliser
        self.gaussian: Gaussian | None = None
        self.gradient: Floats | None = None
        # First fits use the particles from before resampling, which are more varied.
        self.source: Population | None = population
        self.spread = population.position
        chosen = resample(population.weights, population.size, rng)
        if self.smooth and target.dim > LOW_DIMENSION:
            gradient = density(population.position, True).gradient
            self._fit(population.position, gradient, population.log_density)
            self.gradient = subset(gradient, chosen)
        self.position = subset(population.position, chosen)
        self.log_density = population.log_density[chosen]

    def population(self) -> Population:
        fresh = drawn(self.position, self.log_density)
        return fresh._replace(log_normaliser=self.log_normaliser, step=self.step)

    def summary(self) -> Floats:
        return np.vstack([self.position, self.log_density])

    def run_round(self, index: int) -> None:
        dim, count = self.position.shape
        low = dim <= LOW_DIMENSION
        acceptance = 0.0
        if low or ((index >= 3 or not self.smooth) and 8 * dim <= count):
            acceptance = self.jump()
        if self.smooth and acceptance < 0.4:
            self.glide(varied=index >= 2, refit=index % 3 == 2)
        if not self.smooth or (low and acceptance < 0.6):
            for _ in range(max(dim // 2, 2) if acceptance < 0.4 else 1):
                self.walk()
        if acceptance < 0.4:
            for coordinate in self.rng.permutation(np.flatnonzero(self.target.discrete))[:32]:
                self.flip(coordinate)
        self.source = None

    def jump(self) -> float:
        mixture = fit_mixture(self.source or self.population())
        if mixture is None:
            return 0.0
        proposal = mixture.draw(self.position.shape[1], self.rng)
        correction = mixture.log_density(self.position) - mixture.log_density(proposal)
        return self._accept(proposal, self.density(proposal, False), correction)

    def walk(self) -> None:
        dim, count = self.position.shape
        # Half the differences are of the particles as they came, in case few of them survived.
        pool = np.hstack([self.position, self.spread])
        first = self.rng.integers(2 * count, size=count)
        second = first - first % count + self.rng.integers(count, size=count)
        size = 2.4 / np.sqrt(2 * dim) * 10 ** (-3 * self.rng.random(count) ** 2)
        proposal = self.position + size * (subset(pool, first) - subset(pool, second))
        self._accept(proposal, self.density(proposal, False), 0.0)

    def flip(self, coordinate: int) -> None:
        proposal = self.position.copy()
        proposal[coordinate] = self.rng.standard_normal(proposal.shape[1])
        correction = (proposal[coordinate] ** 2 - self.position[coordinate] ** 2) / 2
        self._accept(proposal, self.density(proposal, False), correction)

    def glide(self, varied: bool, refit: bool) -> None:
        """A Hamiltonian move of the continuous coordinates."""
        if self.gradient is None:
            self.gradient = self.density(self.position, True).gradient
        if self.gaussian is None or refit:
            self._fit(self.position, self.gradient, self.log_density)
        assert self.gaussian is not None
        free = slice(None) if self.free.all() else self.free
        proposal, end = self.position.copy(), Evaluation(self.log_density, self.gradient)

        def density(part: Floats, gradient: bool) -> Evaluation:
            nonlocal end
            proposal[free] = part
            end = self.density(proposal, gradient)
            return Evaluation(end.log_density, end.gradient[free])

        start = Evaluation(self.log_density, self.gradient[free])
        energy_loss = hamiltonian.glide(
            density, self.position[free], start, self.gaussian, self.step, varied, self.rng
        )
        self.step = hamiltonian.adapted(self.step, self._accept(proposal, end, energy_loss))

    def _fit(self, position: Floats, gradient: Floats, log_density: Floats) -> None:
        # The gradient at a hopeless particle would swamp all the others.
        typical = log_density > log_density.max() - 30 - 10 * np.sqrt(len(position))
        if typical.sum() >= max(len(typical) // 4, 2) and not typical.all():
            position, gradient = subset(position, typical), subset(gradient, typical)
        self.gaussian = fit_gaussian(position[self.free], gradient[self.free])

    def _accept(self, proposal: Floats, found: Evaluation, correction: Floats | float) -> float:
        log_ratio = found.log_density - self.log_density + correction
        accepted = log_ratio > -self.rng.standard_exponential(len(log_ratio))
        self.position = np.where(accepted, proposal, self.position)
        self.log_density = np.where(accepted, found.log_density, self.log_density)
        if self.gradient is not None and len(found.gradient):
            self.gradient = np.where(accepted, found.gradient, self.gradient)
        else:
            self.gradient = None
        return float(accepted.mean())

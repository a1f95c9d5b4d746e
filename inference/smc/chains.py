"""Metropolis moves of many chains at once, with proposals fitted to a guide.

Each move serves where the others fail: independent proposals cross between modes, Hamiltonian
ones scale to many dimensions, differences of particles (ter Braak 2006) need no gradient and no
shape, and redrawing one coordinate flips a finite variable.
"""

import numpy as np

from bayesbandit.inference.smc import hamiltonian
from bayesbandit.inference.smc.gaussian import Gaussian, fit_gaussian
from bayesbandit.inference.smc.mixture import fit_mixture
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn, subset
from bayesbandit.inference.smc.target import Chart, Density, Evaluation, Target
from bayesbandit.inference.weights import normalise
from bayesbandit.models.arrays import Floats


class Chains:
    def __init__(self, target: Target, density: Density, population: Population) -> None:
        self.target, self.density, self.start = target, density, population
        self.position, self.log_density = population.position, population.log_density
        self._free = ~target.discrete
        self._gradient: Floats | None = None
        self._gaussian: Gaussian | None = None

    @property
    def gradient(self) -> Floats:
        if self._gradient is None:
            self._gradient = self.density(self.position, True).gradient
        return self._gradient

    def population(self) -> Population:
        if self.position is self.start.position:
            return self.start
        moved = drawn(self.position, self.log_density)
        return moved._replace(log_normaliser=self.start.log_normaliser)

    def select(self, which: np.ndarray, keep_weights: bool = False) -> "Chains":
        """Some of these chains, evenly weighted unless they keep their weights."""
        chosen = drawn(subset(self.position, which), self.log_density[which])
        if keep_weights:
            log_weights = self.start.log_weights[which]
            chosen = chosen._replace(log_weights=log_weights - normalise(log_weights)[1])
        chosen = chosen._replace(log_normaliser=self.start.log_normaliser)
        chains = Chains(self.target, self.density, chosen)
        chains._gradient = None if self._gradient is None else subset(self._gradient, which)
        return chains

    def in_chart(self, chart: Chart) -> "Chains":
        entered = chart.enter(self.position)
        seen = self.population()._replace(
            position=entered[1:], log_density=self.log_density + entered[0]
        )
        return Chains(self.target, chart.view(self.density), seen)

    def take_over(self, charted: "Chains", chart: Chart) -> None:
        """Continue from where the result of `in_chart` has gone."""
        left = chart.leave(charted.position)
        log_density = charted.log_density - left[0]
        moved = (charted.position != charted.start.position).any(0) & np.isfinite(log_density)
        self._move(moved, left[1:], Evaluation(log_density, left[:0]))

    def fit(self) -> Gaussian:
        """To the continuous coordinates."""
        position, gradient, log_density = self.position, self.gradient, self.log_density
        # The gradient at a hopeless particle would swamp all the others.
        typical = log_density > log_density.max() - 30 - 10 * np.sqrt(len(position))
        if typical.sum() >= max(len(typical) // 4, 2) and not typical.all():
            position, gradient = subset(position, typical), subset(gradient, typical)
        return fit_gaussian(position[self._free], gradient[self._free])

    def run_round(
        self, index: int, guide: "Chains", step: float, rng: np.random.Generator
    ) -> float:
        """The moves that suit this target. The Hamiltonian `step` is returned, adapted."""
        dim, low = len(self.position), len(self.position) <= LOW_DIMENSION
        smooth = self.target.has_gradient and self._free.any()
        acceptance = 0.0
        if low or ((index >= 3 or not smooth) and 8 * dim <= len(guide.log_density)):
            acceptance = self._jump(guide, rng)
        # Even beside good jumps: only the gradient can tell that all the particles lag behind.
        if smooth:
            if self._gaussian is None or index % 3 == 0:
                self._gaussian = guide.fit()
            pace = hamiltonian.Pace(step, 96 if acceptance < 0.4 else 4, varied=index >= 2)
            step = hamiltonian.adapted(step, self._glide(self._gaussian, pace, rng))
        if not smooth or (low and acceptance < 0.6):
            for _ in range(max(dim // 2, 2) if acceptance < 0.4 else 1):
                self._walk(guide, rng)
        if acceptance < 0.4:
            for coordinate in rng.permutation(np.flatnonzero(self.target.discrete))[:32]:
                self._flip(coordinate, rng)
        return step

    def _jump(self, guide: "Chains", rng: np.random.Generator) -> float:
        mixture = fit_mixture(guide.population())
        if mixture is None:
            return 0.0
        proposal = mixture.draw(len(self.log_density), rng)
        correction = mixture.log_density(self.position) - mixture.log_density(proposal)
        return self._accept(proposal, self.density(proposal, False), correction, rng)

    def _walk(self, guide: "Chains", rng: np.random.Generator) -> None:
        dim, count = self.position.shape
        first, second = (
            subset(guide.position, which)
            for which in rng.integers(len(guide.log_density), size=(2, count))
        )
        size = 2.4 / np.sqrt(2 * dim) * 10 ** (-3 * rng.random(count) ** 2)
        proposal = self.position + size * (first - second)
        self._accept(proposal, self.density(proposal, False), 0.0, rng)

    def _flip(self, coordinate: int, rng: np.random.Generator) -> None:
        proposal = self.position.copy()
        proposal[coordinate] = rng.standard_normal(proposal.shape[1])
        correction = (proposal[coordinate] ** 2 - self.position[coordinate] ** 2) / 2
        self._accept(proposal, self.density(proposal, False), correction, rng)

    def _glide(self, gaussian: Gaussian, pace: hamiltonian.Pace, rng: np.random.Generator) -> float:
        free = slice(None) if self._free.all() else self._free
        proposal, end = self.position.copy(), Evaluation(self.log_density, self.gradient)

        def gradient_at(part: Floats) -> Floats:
            nonlocal end
            proposal[free] = part
            end = self.density(proposal, True)
            return end.gradient[free]

        start = self.position[free], self.gradient[free]
        energy_loss = hamiltonian.glide(gradient_at, *start, gaussian, pace, rng)
        return self._accept(proposal, end, energy_loss, rng)

    def _accept(
        self,
        proposal: Floats,
        found: Evaluation,
        correction: Floats | float,
        rng: np.random.Generator,
    ) -> float:
        log_ratio = found.log_density - self.log_density + correction
        accepted = log_ratio > -rng.standard_exponential(len(log_ratio))
        self._move(accepted, proposal, found)
        return np.count_nonzero(accepted) / len(accepted)

    def _move(self, which: np.ndarray, position: Floats, found: Evaluation) -> None:
        self.position = np.where(which, position, self.position)
        self.log_density = np.where(which, found.log_density, self.log_density)
        if self._gradient is not None and len(found.gradient):
            self._gradient = np.where(which, found.gradient, self._gradient)
        else:
            self._gradient = None

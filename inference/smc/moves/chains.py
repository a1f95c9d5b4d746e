"""Metropolis moves of many chains at once, with proposals fitted to a guide.

Each move serves where the others fail: independent proposals cross between modes, Hamiltonian
ones scale to many dimensions, differences of particles (ter Braak 2006) need no gradient and no
shape, redrawing one coordinate flips a finite variable, and sliding a funnel's scales alone reaches
its neck, a tail longer than that of any fitted Gaussian.
"""

import functools

import numpy as np

from bayesbandit.inference.smc.funnel import Funnel
from bayesbandit.inference.smc.mixture import fit_mixture
from bayesbandit.inference.smc.moves.gaussian import Gaussian, fit_gaussian
from bayesbandit.inference.smc.moves.hamiltonian import Pace, glide
from bayesbandit.inference.smc.population import LOW_DIMENSION, Population, drawn, subset
from bayesbandit.inference.smc.target import Chart, Density, Evaluation, Target
from bayesbandit.inference.weights import normalise
from bayesbandit.models.arrays import Floats

_FAIR, _GOOD = 0.4, 0.6
"""Shares of accepted jumps, past which the other moves are cut short, and walks left out."""
_REFIT = 3
"""The rounds that one fitted Gaussian serves. If they were not enough, jumps are tried too."""
_GUIDES_A_COORDINATE = 8
"""Fewer cannot fit a mixture."""
_STRIDE = 2.4
"""In sds: the best step of a random walk in one dimension (Gelman, Roberts and Gilks 1996)."""
_STEPS_BESIDE_JUMPS, _MOST_FLIPS, _SLIDES = 4, 32, 4


class Chains:
    def __init__(self, target: Target, density: Density, population: Population) -> None:
        self.target, self.density, self.start = target, density, population
        self.position, self.log_density = population.position, population.log_density
        self._free = ~target.discrete
        self._gradient: Floats | None = None
        self._gaussian: Gaussian | None = None

    def gradient(self) -> Floats:
        if self._gradient is None:
            self._gradient = self.density(self.position, True).gradient
        return self._gradient

    def _population(self) -> Population:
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

    def run_round(
        self, index: int, guide: "Chains", chart: Chart | None, pace: Pace, rng: np.random.Generator
    ) -> None:
        """The moves that suit this target, in the coordinates of `chart`."""
        slides_only = isinstance(chart, Funnel) and chart.slides_only
        if chart is None or slides_only:
            self._run_moves(index, guide, pace, rng)
        if chart is None:
            return
        charted = self._in_chart(chart)
        if not slides_only:
            charted._run_moves(index, guide._in_chart(chart), pace, rng)
        if isinstance(chart, Funnel):
            for scale in np.tile(chart.scales, _SLIDES):
                charted._slide(scale, guide, rng)
        position, log_jacobian = chart.leave(charted.position)
        log_density = charted.log_density - log_jacobian
        moved = (charted.position != charted.start.position).any(0) & np.isfinite(log_density)
        self._move(moved, position, Evaluation(log_density, position[:0]))

    def _in_chart(self, chart: Chart) -> "Chains":
        coordinates, log_jacobian = chart.enter(self.position)
        seen = self._population()._replace(
            position=coordinates, log_density=self.log_density + log_jacobian
        )
        return Chains(self.target, functools.partial(chart.evaluate, self.density), seen)

    def _fit(self) -> Gaussian:
        """To the continuous coordinates."""
        position, gradient, log_density = self.position, self.gradient(), self.log_density
        # The gradient at a hopeless particle would swamp all the others.
        typical = log_density > log_density.max() - 30 - 10 * np.sqrt(len(position))
        if typical.sum() >= max(len(typical) // 4, 2) and not typical.all():
            position, gradient = subset(position, typical), subset(gradient, typical)
        return fit_gaussian(position[self._free], gradient[self._free])

    def _run_moves(self, index: int, guide: "Chains", pace: Pace, rng: np.random.Generator) -> None:
        dim, low = len(self.position), len(self.position) <= LOW_DIMENSION
        smooth = self.target.has_gradient and self._free.any()
        is_stuck = index >= _REFIT or not smooth
        can_jump = low or (is_stuck and _GUIDES_A_COORDINATE * dim <= len(guide.log_density))
        jumped = self._jump(guide, rng) if can_jump else 0.0
        # Even beside good jumps: only the gradient can tell that all the particles lag behind.
        if smooth and (self._gaussian is None or index % _REFIT == 0):
            self._gaussian = guide._fit()
            pace.reach = self._gaussian.reach
        if self._gaussian is not None and not pace.is_hopeless:
            n_steps, angles = pace.angles(len(self.log_density), index >= 2, rng)
            n_steps = n_steps if jumped < _FAIR else min(n_steps, _STEPS_BESIDE_JUMPS)
            pace.adapt(self._glide(self._gaussian, (n_steps, angles), rng))
        if not smooth or (low and jumped < _GOOD):
            for _ in range(max(dim // 2, 2) if jumped < _FAIR else 1):
                self._walk(guide, rng)
        if jumped < _FAIR:
            for coordinate in rng.permutation(np.flatnonzero(self.target.discrete))[:_MOST_FLIPS]:
                self._flip(coordinate, rng)

    def _jump(self, guide: "Chains", rng: np.random.Generator) -> float:
        mixture = fit_mixture(guide._population())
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
        size = _STRIDE / np.sqrt(2 * dim) * 10 ** (-3 * rng.random(count) ** 2)
        proposal = self.position + size * (first - second)
        self._accept(proposal, self.density(proposal, False), 0.0, rng)

    def _slide(self, scale: int, guide: "Chains", rng: np.random.Generator) -> None:
        proposal = self.position.copy()
        proposal[scale] += rng.normal(0, _STRIDE * guide.position[scale].std(), proposal.shape[1])
        self._accept(proposal, self.density(proposal, False), 0.0, rng)

    def _flip(self, coordinate: int, rng: np.random.Generator) -> None:
        proposal = self.position.copy()
        proposal[coordinate] = rng.standard_normal(proposal.shape[1])
        correction = (proposal[coordinate] ** 2 - self.position[coordinate] ** 2) / 2
        self._accept(proposal, self.density(proposal, False), correction, rng)

    def _glide(
        self, gaussian: Gaussian, steps: tuple[int, Floats], rng: np.random.Generator
    ) -> float:
        free = slice(None) if self._free.all() else self._free
        proposal, end = self.position.copy(), Evaluation(self.log_density, self.gradient())

        def gradient_at(part: Floats) -> Floats:
            nonlocal end
            proposal[free] = part
            end = self.density(proposal, True)
            return end.gradient[free]

        start = self.position[free], self.gradient()[free]
        energy_loss = glide(gradient_at, *start, gaussian, steps, rng)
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

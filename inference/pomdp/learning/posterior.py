"""`learn`: the posterior over a POMDP's parameters, kept up to date as episodes come."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from bayesbandit.inference.archive import PathLike, read_archive, replacing, write_archive
from bayesbandit.inference.diagnostics.checks import Diagnosis
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.isolation import isolated
from bayesbandit.inference.pomdp.learning import checks, storage
from bayesbandit.inference.pomdp.learning.episodes import encode
from bayesbandit.inference.pomdp.learning.fit import MANY_PARAMETERS, Fit
from bayesbandit.inference.pomdp.learning.parameters import Parameters
from bayesbandit.inference.pomdp.learning.tables import Tables
from bayesbandit.inference.pomdp.learning.target import EpisodeTarget
from bayesbandit.inference.smc.faults import RowError
from bayesbandit.inference.smc.population import Population, subset
from bayesbandit.inference.smc.sampler import warn_if_unmixed
from bayesbandit.inference.smc.stream import Table
from bayesbandit.inference.values import check_level, whole
from bayesbandit.inference.weights import resample
from bayesbandit.models.arrays import Floats
from bayesbandit.models.pomdp import POMDP

if TYPE_CHECKING:
    import pandas

_KIND, _VERSION = "POMDP posterior", 1
_COUNTERS = "n_episodes", "_entropy", "_changes", "_uses"
_FEW_PARTICLES = 256
"""Where there are many parameters: each particle costs a pass over all the steps."""
_SCREENING_PARTICLES, _SUSPECTS = 16, 8
_USES = 0.25
"""The share of the particles that may be acted on before they are renewed."""


def learn(
    program: Callable[[], POMDP],
    episodes: Any = (),
    *,
    particles: int | None = None,
    seed: int | None = 0,
) -> "POMDPPosterior":
    """The posterior over the parameters that `program` samples before it returns a `POMDP`.

    An episode is a list of steps: (action, observation), (action, observation, reward) or
    (action, observation, reward, done). None stands for what was not logged, except that where the
    POMDP has terminal states, an observation of None marks the end. The hidden states must be
    finitely many, and are summed out exactly. Without episodes, the result is the prior.
    """
    posterior = POMDPPosterior(program, particles, seed)
    posterior.update(episodes)
    return posterior


class POMDPPosterior:
    """What `learn` returns. Reads change nothing, and an `update` that raises loses nothing."""

    def __init__(
        self, program: Callable[[], POMDP], particles: int | None = None, seed: int | None = 0
    ) -> None:
        size = None if particles is None else whole(particles, "particles", 16, 10**6)
        self.parameters = Parameters(program)
        self.target = EpisodeTarget(Tables(self.parameters))
        self._entropy = int(np.random.default_rng(seed).integers(2**63))
        if size is None and self.target.dim > MANY_PARAMETERS and self.target.has_gradient:
            size = _FEW_PARTICLES
        self.rows = np.empty((0, 1))
        """The row of each episode that has steps, in the order given."""
        self.n_episodes = self._changes = self._uses = 0
        self._adopt(Fit.of_prior(self.target, size, self._rng(0)))

    def __repr__(self) -> str:
        return (
            f"POMDPPosterior({', '.join(self.parameters.names)}; {self.n_episodes:,} episodes, "
            f"{self.n_steps:,} steps)"
        )

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._entropy, *purpose])

    @property
    def n_steps(self) -> int:
        return self.fit.steps

    @property
    def particles(self) -> int:
        return self.fit.sampler.size

    def _adopt(self, fit: Fit) -> None:
        self._changes += 1
        self.fit, self._read = fit, list[Population]()
        self._generations: Iterator[Population] | None = None

    def update(self, episodes: Any) -> None:
        """Condition on further episodes. If one is refused, none of them is taken."""
        encoded = encode(self.target.tables, episodes)
        rows = self.target.rows_of(encoded)
        if len(new := rows[self.target.lengths(rows) > 0]):
            try:
                self._screen(new)
                fit = self.fit.after(new, self._rng(1, self._changes))
            except RowError as error:
                at_fault = (rows[:, 0] == error.row[0]).argmax()
                raise ValueError(f"episode {at_fault}, {error}") from None
            if fit.stream.population is not self.fit.stream.population:
                self._uses = 0
            self.rows = np.vstack([self.rows, new])
            self._adopt(fit)
        self.n_episodes += len(rows)

    def _screen(self, rows: Floats) -> None:
        """Refuse an impossible episode before the work on the others, and the first one first."""
        if len(rows) > 1:
            few = self.fit.particles(
                np.arange(0, self.particles, self.particles // _SCREENING_PARTICLES)
            )
            is_possible = np.isfinite(self.target.log_likelihood(few, rows)).any(axis=1)
            for row in rows[~is_possible][:_SUSPECTS]:
                self.fit.sampler.absorb(self.fit.stream, Table(row[None], np.ones(1)), 1.0)

    def generations(self) -> Iterator[Population]:
        """Ever new populations of particles; the same ones until the next update."""
        for index in itertools.count():
            if index == len(self._read):
                # Taken out while it runs: a generator that was interrupted cannot go on.
                source, self._generations = self._generations, None
                rng = self._rng(2, self._changes, index)
                source = source or self.fit.generations(rng)
                self._read.append(next(source))
                self._generations = source
            yield self._read[index]

    def positions(self, count: int, seed: Any = None) -> Floats:
        """[dim, count] draws in unconstrained coordinates."""
        count = whole(count, "the number of draws", 1, 10**7)
        rng = self._rng(3, self._changes) if seed is None else np.random.default_rng(seed)
        populations = list(itertools.islice(self.generations(), -(-count // self.particles)))
        warn_if_unmixed(populations)
        weights = np.concatenate([each.weights for each in populations])
        order = rng.permutation(len(weights))
        chosen = rng.permutation(order[resample(weights[order], count, rng)])
        return subset(np.hstack([each.position for each in populations]), chosen)

    def draws(self, count: int = 1000, seed: Any = None) -> dict[str, Floats]:
        """The program's sampled and deterministic sites, each [count, ...]."""
        return self.parameters.sites(self.positions(count, seed))

    def summary(self, draws: int = 1000, level: float = 0.95) -> "pandas.DataFrame":
        """Each parameter's mean, sd and central interval."""
        import pandas

        check_level(level)
        names, values = by_element(self.draws(draws), 1)
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        columns = {"mean": values.mean(axis=0), "sd": values.std(axis=0)}
        return pandas.DataFrame(columns | {"lower": lower, "upper": upper}, index=names)

    def models(self, count: int, seed: Any = None) -> list[POMDP]:
        """The POMDPs at `draws(count, seed)`."""
        return self.parameters.models(self.positions(count, seed))

    def mean_model(self) -> POMDP:
        """The POMDP at the posterior mean; a finite parameter takes its likeliest value.

        Where the sampler knows of separate modes, it is the mean of the heaviest.
        """
        position = self.positions(1000)
        if self.fit.warp:
            modes = self.fit.warp.mixture.distances(position).argmin(axis=0)
            position = subset(position, modes == np.bincount(modes).argmax())
        draws, values = self.parameters.sites(position), {}
        latents = self.parameters.prior.contract.latents.values()
        for name, latent in zip(self.parameters.names, latents, strict=True):
            distinct, counts = np.unique(draws[name], axis=0, return_counts=True)
            values[name] = distinct[counts.argmax()] if latent.count else draws[name].mean(axis=0)
        with isolated():
            return self.parameters.of({name: torch.tensor(x) for name, x in values.items()})

    def draw_model(self, rng: np.random.Generator) -> tuple[POMDP, Mapping[str, Floats]]:
        """One POMDP to act on, and its sites. Not a read: use renews the particles."""
        sampler, stream = self.fit.sampler, self.fit.stream
        if self._uses >= _USES * stream.effective_size:
            stream = sampler.settle(stream, self._rng(1, self._changes), used_up=True)
            self._adopt(replace(self.fit, stream=stream))
            self._uses = 0
        self._uses += 1
        position = self.fit.particles(stream.cumulative.searchsorted(rng.random(1), side="right"))
        sites = {name: values[0] for name, values in self.parameters.sites(position).items()}
        return self.parameters.models(position)[0], sites

    def log_evidence(self) -> float:
        """The log probability, or density, of all that the episodes show, given their actions."""
        if not self.n_steps:
            return 0.0
        estimates = [each.log_normaliser for each in itertools.islice(self.generations(), 4)]
        return float(np.mean(estimates)) - self.fit.sampler.prior.log_normaliser

    def diagnose(self, seed: Any = 0) -> Diagnosis:
        """Check the sampler by independent runs, the prior against the data, and the fit."""
        return checks.diagnose(self, np.random.default_rng(seed))

    def to_arviz(self, draws: int = 500, *, chains: int = 4, seed: Any = 0) -> Any:
        """Posterior, prior, the steps and each episode's log likelihood, for the installed ArviZ.

        The first chain is this posterior, and the others are independent runs on its episodes.
        """
        draws, chains = whole(draws, "the number of draws", 1, 10**7), whole(chains, "chains", 1)
        return checks.to_arviz(self, draws, chains, np.random.default_rng(seed))

    def save(self, path: PathLike) -> None:
        """Write the episodes and the particles, but not the program, to one file."""
        header = {name.lstrip("_"): getattr(self, name) for name in _COUNTERS}
        header |= {"shape": self._shape(), "particles": self.particles, "n_steps": self.n_steps}
        arrays = storage.to_arrays(self.fit) | {"rows": self.rows}
        with replacing(path) as file:
            write_archive(file, _KIND, _VERSION, header, arrays)

    @classmethod
    def load(cls, path: PathLike, program: Callable[[], POMDP]) -> Self:
        """What `save` wrote, for the same `program`. It goes on exactly as the original would."""
        header, arrays = read_archive(path, _KIND, _VERSION)
        self = cls(program, header["particles"])
        if header["shape"] != self._shape():
            raise ValueError(f"{path} is of a program with {header['shape']}, not {self._shape()}")
        for name in _COUNTERS:
            setattr(self, name, header[name.lstrip("_")])
        prior = Fit.of_prior(self.target, self.particles, self._rng(0))
        if not (fit := storage.from_arrays(prior, arrays, header["n_steps"])):
            raise ValueError(f"{path} is of a different program: the prior or the chances differ")
        self.fit, self.rows = fit, arrays["rows"]
        return self

    def _shape(self) -> str:
        names, actions = ", ".join(self.parameters.names), self.target.tables.typical.n_actions
        return f"{self.target.dim} parameters ({names}) and {actions} actions"

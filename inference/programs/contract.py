"""Find out which sites are prior and which are likelihood, by running a program on made-up rows."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from bayesbandit.inference.programs import sites
from bayesbandit.inference.programs.arguments import Arguments
from bayesbandit.inference.programs.latents import Latent
from bayesbandit.inference.programs.sites import Site
from bayesbandit.models.arrays import Floats

_MAX_ROW_ASSIGNMENTS = 256
_MOST_TYPED = 4
"""The columns for which types are tried; each one triples the runs of a failing program."""

Run = dict[str, Site]


@dataclass(frozen=True)
class Contract:
    model: Callable[..., Any]
    arguments: Arguments
    latents: dict[str, Latent]
    row_latents: dict[str, Latent]
    """Finite, shaped for a single row, and summed out."""
    row_plates: frozenset[str]
    prior_factors: frozenset[str]
    """Observed sites and factors that count once. All the others are the likelihood."""
    reported: tuple[str, ...]
    """Deterministic sites that do not depend on the rows."""
    value_by_arm: bool
    """Whether "value" lists all arms, instead of the rows' own."""
    observes_reward: bool
    """Whether the site "reward" is the whole likelihood and is observed at the reward itself."""

    @property
    def sizes(self) -> list[int]:
        """How many coordinates each of the `latents` has."""
        return [latent.shape.numel() for latent in self.latents.values()]


def probe_lines(arguments: Arguments) -> list[Floats]:
    """Tables of 1, 3, 5 and 5 rows. Zeros and ones suit most supports; fractions suit the rest."""
    rng = np.random.default_rng(0)
    tables: list[Floats] = []
    for rewards in ([1], [1, 0, 1], [0, 1, 1, 0, 1], [0.3, 0.9, 0.5, 0.2, 0.7]):
        count = len(rewards)
        columns: dict[str, Any] = dict.fromkeys(arguments.outcomes, np.ceil(rewards))
        features = rng.random((count, arguments.n_features))
        columns |= {"reward": rewards, "features": features if len(tables) == 3 else features < 0.7}
        tables.append(arguments.lines((np.arange(count) + len(tables)) % arguments.n_arms, columns))
    return tables


def analyse(model: Callable[..., Any], arguments: Arguments) -> Contract:
    """Call this under `isolated`. A program outside the contract raises a ValueError."""
    probes = _Probes(*_run_probes(model, arguments))
    runs, single = probes.runs, probes.runs[0]
    latents, row_latents = probes.latents()
    observed = {n for run in runs for n, s in run.items() if s.observed and not s.deterministic}
    prior_factors = {name for name in observed & single.keys() if probes.is_fixed(name)}
    likelihood = sorted(observed - prior_factors)
    if not likelihood:
        raise ValueError("no site of the model observes the rows: pass `obs=reward` to one")
    reported = [name for name, site in single.items() if site.deterministic and name != "value"]
    return Contract(
        model,
        probes.arguments,
        latents,
        row_latents,
        probes.row_plates,
        frozenset(prior_factors),
        reported=tuple(filter(probes.is_fixed, reported)),
        value_by_arm=_check_value(probes.arguments, runs, likelihood),
        observes_reward=likelihood == ["reward"] and probes.observe_reward(),
    )


class _Probes:
    """Runs at the same latents and different rows: what changes among them belongs to the rows."""

    def __init__(self, arguments: Arguments, runs: list[Run]) -> None:
        self.arguments, self.runs, self.row_plates = arguments, runs, _changing_plates(runs)

    def is_per_row(self, name: str) -> bool:
        in_plate = any(plate.name in self.row_plates for plate in self.runs[0][name].plates)
        shapes = {run[name].value.shape if name in run else None for run in self.runs}
        return in_plate or len(shapes) > 1

    def is_fixed(self, name: str) -> bool:
        if self.is_per_row(name):
            return False
        each = [run[name] for run in self.runs]
        first, *others = (site.value if site.deterministic else site.log_prob() for site in each)
        return all(same(other, first) for other in others)

    def latents(self) -> tuple[dict[str, Latent], dict[str, Latent]]:
        """The parameters, and the latents of a row."""
        latents, row_latents = {}, {}
        for name, site in self.runs[0].items():
            if not site.observed and self.is_per_row(name):
                row_latents[name] = _row_latent(site)
            elif not site.observed:
                latents[name] = Latent.of(site)
                if not self.is_fixed(name):
                    raise ValueError(f"the prior of {name!r} reads the rows; priors must not")
        _check_latents(latents, row_latents)
        return latents, row_latents

    def observe_reward(self) -> bool:
        return all(
            not run["reward"].masked and same(run["reward"].value, torch.tensor(lines[:, 0]))
            for run, lines in zip(self.runs, probe_lines(self.arguments), strict=True)
        )


def same(a: Any, b: Any) -> bool:
    """Equal but for rounding."""
    a, b = (torch.as_tensor(x).detach() for x in (a, b))
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-7, atol=1e-7, equal_nan=True)


def _run_probes(model: Callable[..., Any], arguments: Arguments) -> tuple[Arguments, list[Run]]:
    """Columns are floats, unless the program only runs with some as booleans or integers."""
    names = (*arguments.required[:_MOST_TYPED], "reward")
    failure: Exception | None = None
    for dtypes in itertools.product((None, torch.bool, torch.int64), repeat=len(names)):
        chosen = {name: dtype for name, dtype in zip(names, dtypes[::-1], strict=True) if dtype}
        attempt = replace(arguments, dtypes=chosen)
        try:
            return attempt, [_run_probe(model, attempt, lines) for lines in probe_lines(attempt)]
        except Exception as error:
            failure = failure or error
    if type(failure) is ValueError:
        raise failure
    given = f" with features of length {arguments.n_features}" if arguments.contextual else ""
    raise ValueError(f"the model fails{given}: {type(failure).__name__}: {failure}") from failure


def _run_probe(model: Callable[..., Any], arguments: Arguments, lines: Floats) -> Run:
    def supply(site: Site) -> torch.Tensor | None:
        if site.observed:
            return None
        latent = Latent.of(site)
        steps = torch.arange(1, latent.shape.numel() + 1).reshape(latent.shape)
        return latent.decode(site, 0.6 * torch.sin(steps + sum(site.name.encode())))[0]

    run = sites.run(model, arguments.keywords(torch.tensor(lines)), supply)
    for site in run.values():
        if not site.deterministic:
            site.log_prob()
    return run


def _changing_plates(runs: list[Run]) -> frozenset[str]:
    sizes = [{p.name: p.size for site in run.values() for p in site.plates} for run in runs]
    names = {name for found in sizes for name in found}
    return frozenset(
        name
        for name in names
        if len({found.get(name) for found in sizes}) > 1 or sizes[0][name] < 0  # no size given
    )


def _row_latent(site: Site) -> Latent:
    latent = Latent.of(site)
    if not latent.count:
        raise ValueError(
            f"the site {site.name!r} is a continuous latent for each row, which cannot be summed "
            "out: use the distribution that results, such as StudentT or NegativeBinomial"
        )
    return latent


def _check_latents(latents: dict[str, Latent], row_latents: dict[str, Latent]) -> None:
    if not latents:
        raise ValueError("the model has nothing to learn: no latent site outside the row plate")
    assignments = math.prod(latent.count ** latent.shape.numel() for latent in row_latents.values())
    if assignments > _MAX_ROW_ASSIGNMENTS:
        raise ValueError(
            f"the latents of a row, {', '.join(row_latents)}, take {assignments} values together; "
            f"the limit is {_MAX_ROW_ASSIGNMENTS}"
        )


def _check_value(arguments: Arguments, runs: list[Run], likelihood: list[str]) -> bool:
    """Whether "value" is listed by arm."""
    if "value" not in runs[0]:
        if likelihood != ["reward"]:
            reason = f'its likelihood is {", ".join(likelihood[:4])}, not the one site "reward"'
        elif any(run["reward"].masked for run in runs):
            reason = 'the site "reward" is masked'
        elif len(arguments.outcomes) > 1:
            reason = f"it has the further columns {', '.join(arguments.outcomes[1:])}"
        else:
            return False
        raise ValueError(
            f'the model must declare what to maximise, with pyro.deterministic("value", ...): '
            f"{reason}"
        )
    sizes = [run["value"].value.numel() for run in runs]
    by_arm = arguments.joint and set(sizes) == {arguments.n_arms}
    if not by_arm and set(sizes) != {1} and sizes != [len(t) for t in probe_lines(arguments)]:
        shape = tuple(runs[1]["value"].value.shape)
        raise ValueError(f'"value" must be a scalar or a number a row; for 3 rows it is {shape}')
    return by_arm

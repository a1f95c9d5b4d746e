"""Arms drawn anew for every run from a model's prior, which makes the regret Bayesian."""

from typing import Any

import numpy as np

from bayesbandit.inference.engines import CLOSED_FORMS
from bayesbandit.inference.values import whole
from bayesbandit.models.conjugate import BetaBernoulli, GammaPoisson, Normal
from bayesbandit.studies.environment import Environment, Model, World
from bayesbandit.studies.fixed_arms import SteadyWorld, bernoulli, normal, poisson

_SAMPLERS = {BetaBernoulli: bernoulli, GammaPoisson: poisson, Normal: normal}


class PriorArms(Environment):
    """The prior is that of the study's model, or else of `model`, which policies do not know."""

    def __init__(self, n_arms: int, model: Model | None = None) -> None:
        self.n_arms, self.model = whole(n_arms, "the number of arms", 1), model

    def default_model(self) -> Model:
        return BetaBernoulli() if self.model is None else self.model

    def start(self, model: Model, runs: int, rng: np.random.Generator) -> World:
        truth: Any = model if self.model is None else self.model
        if type(truth) not in _SAMPLERS:
            from bayesbandit.studies.program_world import ProgramWorld

            return ProgramWorld(truth, self.n_arms, runs, rng)
        sites = CLOSED_FORMS[type(truth)](truth, self.n_arms).sample(runs, None, rng)
        known_noise = np.full_like(sites["value"], getattr(truth, "noise_sd", None) or 1.0)
        sds = np.sqrt(sites.get("noise_variance", known_noise**2))
        return SteadyWorld(sites["value"], sds, _SAMPLERS[type(truth)], rng)

"""Programs with rewards, and a function that gives their true index and posterior sd."""

import math

import numpy as np
from scipy import special, stats

from bayesbandit import gittins_index
from bayesbandit.models import BetaBernoulli, GammaPoisson, Normal
from tests.gittins import oracles, programs

_NODES = np.linspace(-7, 7, 281)


def beta(alpha, beta, payout=1.0):
    def truth(rewards, discount):
        a, b = alpha + np.count_nonzero(rewards), beta + rewards.count(0)
        index = gittins_index(BetaBernoulli(a, b), discount=discount).value
        return payout * index, payout * stats.beta.std(a, b)

    return truth


def normal(rewards, discount):
    index = gittins_index(Normal(0, 1, 1), rewards, discount=discount).value
    return index, (1 + len(rewards)) ** -0.5


def closed_form(model, sd):
    return lambda rewards, discount: (
        gittins_index(model, rewards, discount=discount, tolerance=1e-3).value,
        sd,
    )


def quadrature(rates, prior):
    def truth(rewards, discount):
        weights = prior * rates ** sum(rewards) * (1 - rates) ** rewards.count(0)
        sd = math.sqrt(np.cov(rates, aweights=weights, bias=True))
        return oracles.quadrature_index(rates, weights, discount), sd

    return truth


def two_point_normal(_, discount):
    return oracles.two_point_normal_index(0.1, 0, 2, 1.5, discount), 0.6


_two_point = quadrature(np.array([0.05, 0.9]), np.array([0.9, 0.1]))
_logit_normal = quadrature(special.expit(-1 + 1.5 * _NODES), stats.norm.pdf(_NODES))

CASES = [
    (programs.beta_bernoulli, [], beta(1, 1)),
    (programs.beta_bernoulli, [1] * 3 + [0] * 30, beta(1, 1)),
    (programs.logit_normal, [], _logit_normal),
    (programs.logit_normal, [0, 1, 0, 0], _logit_normal),
    (programs.useless_or_excellent, [], _two_point),
    (programs.useless_or_excellent, [0], _two_point),
    (programs.fixed_payout, [0, 137.3], beta(0.5, 20, 137.3)),
    (programs.normal, [1, 2, 0.5] * 5, normal),
    (programs.two_point_normal, [], two_point_normal),
    (programs.jackpot, [0] * 5, beta(0.5, 20, 500)),
    (programs.log_scale, [math.e], lambda _, discount: normal([1], discount)),
]

HEAVY_TAILS = [
    (programs.unknown_noise, [1.0], closed_form(Normal(0, 2, noise_guess=1), 0.48**0.5)),
    (programs.rare_counts, [], closed_form(GammaPoisson(0.5, 0.25), 8**0.5)),
]

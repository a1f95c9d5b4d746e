"""Indices by brute force: plain backward induction inside a root search, sharing no code."""

import itertools

import numpy as np
from scipy import optimize, special, stats


def _root(gain, low, high):
    return optimize.brentq(gain, low, high, xtol=1e-10 * (high - low))


def _steps(discount, remaining=1e-5):
    return int(np.log(remaining) / np.log(discount)) + 1


def _binary(chances, values, discount):
    """From each level's chance of a success and mean value, by number of successes."""

    def gain(retirement):
        ahead = np.maximum(values[-1] - retirement, 0) / (1 - discount)
        for chance, value in zip(chances[-2::-1], values[-2::-1], strict=True):
            later = chance * ahead[1:] + (1 - chance) * ahead[:-1]
            ahead = np.maximum(here := value - retirement + discount * later, 0)
        return here[0]

    return _root(gain, values[-1].min(), values[-1].max())


def beta_index(alpha, beta, discount):
    means = [(alpha + np.arange(n + 1)) / (alpha + beta + n) for n in range(_steps(discount))]
    return _binary(means, means, discount)


def quadrature_index(rates, weights, discount, values=None):
    """Of a 0/1 reward whose rate has this prior; `values` are the rates unless given."""
    chances, means = [], []
    for n in range(_steps(discount, 1e-3)):
        wins = np.arange(n + 1)[:, None]
        logs = np.log(weights) + wins * np.log(rates) + (n - wins) * np.log1p(-rates)
        posterior = special.softmax(logs, axis=1)
        chances.append(posterior @ rates)
        means.append(posterior @ (rates if values is None else values))
    return _binary(chances, means, discount)


def gamma_index(shape, rate, discount, most):
    """Exact as long as totals past `most` are out of reach or never retired."""
    totals, steps = np.arange(most + 1), _steps(discount)
    jumps = totals - totals[:, None]
    moves = [
        stats.nbinom.pmf(jumps, shape + totals[:, None], (rate + n) / (rate + n + 1))
        for n in range(steps)
    ]

    def gain(retirement):
        # What the right to retire adds to pulling for ever.
        option = np.maximum(retirement - (shape + totals) / (rate + steps), 0) / (1 - discount)
        for n in reversed(range(steps)):
            forever = ((shape + totals) / (rate + n) - retirement) / (1 - discount)
            option = np.maximum(held := discount * moves[n] @ option, -forever)
        return forever[0] + held[0]

    return _root(gain, shape / rate, (shape + 20 * shape**0.5) / rate)


def unknown_noise_bonus(strength, df, discount):
    """For a mean of 0 and a noise estimate of 1, from the textbook update."""
    leads = np.sinh(np.linspace(-4, 4, 1601)) / strength**0.5
    edges, option = np.linspace(0, 1, 401), np.maximum(-leads, 0)
    levels = special.betainc(3, 3, edges)
    for n in reversed(range(_steps(discount, 1e-3))):
        k, nu = strength + n, df + n
        reward = stats.t.ppf(special.betainc(3, 3, (edges[1:] + edges[:-1]) / 2), nu)
        reward *= np.sqrt(1 + 1 / k)
        noise = np.sqrt((nu + reward**2 * k / (k + 1)) / (nu + 1))
        after = np.interp((leads[:, None] + reward / (k + 1)) / noise, leads, option)
        option = np.maximum(held := discount * (after * noise) @ np.diff(levels), -leads)
    return -np.interp(0, held + leads, leads)


def two_point_normal_index(chance, low, high, noise, discount):
    """The mean is `high` with this chance and otherwise `low`. The state is the log odds."""
    odds, signal = np.linspace(-16, 16, 1281), (high - low) / noise
    good = special.expit(odds)
    moves = sum(
        weight[:, None] * special.softmax(-(((odds - odds[:, None] - drift) / signal) ** 2) / 2, 1)
        for weight, drift in ((good, signal**2 / 2), (1 - good, -(signal**2) / 2))
    )

    def gain(retirement):
        lead, ahead = low + good * (high - low) - retirement, np.zeros_like(odds)
        for _ in range(_steps(discount, 1e-3)):
            ahead = np.maximum(here := lead + discount * moves @ ahead, 0)
        return np.interp(special.logit(chance), odds, here)

    return optimize.brentq(gain, low, high, xtol=1e-4 * (high - low))


def markov_indices(transitions, rewards, discount):
    """The best ratio of reward to time over every set of states in which to go on."""
    indices = np.full(len(rewards), -np.inf)
    for going in itertools.product([0, 1], repeat=len(rewards)):
        visits = np.linalg.inv(np.eye(len(rewards)) - discount * transitions * going)
        indices = np.maximum(indices, visits @ rewards / visits.sum(axis=1))
    return indices


def two_arm_value(discount, steps, indices=None):
    """Of two uniform Bernoulli arms: the optimum, or what playing `indices[pulls][wins]` earns."""
    means = [(1 + np.arange(n + 1)) / (2 + n) for n in range(steps + 1)]
    ahead = [
        np.maximum.outer(a, b) / (1 - discount) for a, b in zip(means, means[::-1], strict=True)
    ]
    for total in reversed(range(steps)):
        level = []
        for n in range(total + 1):
            p, q = means[n][:, None], means[total - n]
            first = p + discount * (p * ahead[n + 1][1:] + (1 - p) * ahead[n + 1][:-1])
            second = q + discount * (q * ahead[n][:, 1:] + (1 - q) * ahead[n][:, :-1])
            lead = first - second if indices is None else indices[n][:, None] - indices[total - n]
            level.append(np.where(lead >= 0, first, second))
        ahead = level
    return ahead[0].item()

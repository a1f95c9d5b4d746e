"""A regression's frame: the origin and the range of its features and rewards, and kernels on it.

Designs and rewards are kept relative to the first row, which keeps sums exact far from zero and
changes no result. Standardising the features is then a matter of the prior's precision alone.

The kernels of a single step take their arrays one by one, which is the quickest call.
"""

import numpy as np

from bayesbandit.inference.closed_forms.normal import add_moment, fill_prior
from bayesbandit.inference.closed_forms.regression import factors as factoring
from bayesbandit.inference.closed_forms.regression import mixtures
from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats
from bayesbandit.models.design import centre_and_scale
from bayesbandit.models.pooled import even_share

ORIGIN, LOW, HIGH = range(3)

_even_share = kernel(even_share)


def standardiser(origin: Floats, low: Floats, high: Floats) -> Floats:
    """The triangular matrix that turns coefficients relative to `origin` into standardised ones."""
    centre, scale = centre_and_scale(low, high)
    matrix = np.diag(np.concatenate([[1.0], scale]))
    matrix[0, 1:] = centre - origin
    return matrix


@kernel
def mixture(
    grams: Floats, fits: Floats, spreads: Floats, settings: Floats, pooled: Floats, frame: Floats
) -> tuple[Floats, float, float]:
    """The components, the prior mean relative to the rewards' origin, and that origin."""
    count, average, squares, origin = pooled[0], pooled[1], pooled[2], frame[ORIGIN, -1]
    share = _even_share(
        grams[:, 0, 0], grams[:, 0, -1], grams[:, -1, -1], average - origin, squares / count
    )
    mean, _, unit = fill_prior(
        settings[0], settings[1], settings[2], count, average, squares, share
    )
    return mixtures.components(grams, fits, spreads, mean - origin, unit), mean - origin, origin


@kernel
def widen(frame: Floats, features: Floats, reward: float) -> bool:
    """Take a row into the frame, and say whether that changes the features' prior."""
    widened = first = frame[LOW, -1] == np.inf
    for i in range(len(features) + 1):
        value = features[i] if i < len(features) else reward
        if first:
            frame[ORIGIN, i] = value
        if not frame[LOW, i] <= value <= frame[HIGH, i]:
            frame[LOW, i], frame[HIGH, i] = min(frame[LOW, i], value), max(frame[HIGH, i], value)
            widened |= i < len(features)
    return widened


@kernel
def relative_designs(frame: Floats, features: Floats) -> Floats:
    designs = np.ones((len(features), frame.shape[1]))
    for row, i in np.ndindex(features.shape):
        designs[row, i + 1] = features[row, i] - frame[ORIGIN, i]
    return designs


@kernel
def _relative_row(
    frame: Floats, arm_features: Floats, arm: int, features: Floats, reward: float
) -> Floats:
    """The design, which is (1, arm's features) x (1, features), and then the reward."""
    width = len(features) + 1
    row = np.ones(width * (arm_features.shape[1] + 1) + 1)
    for i in range(len(features)):
        row[i + 1] = features[i] - frame[ORIGIN, i]
    for k in range(arm_features.shape[1]):
        for i in range(width):
            row[(k + 1) * width + i] = row[i] * (arm_features[arm, k] - arm_features[0, k])
    row[-1] = reward - frame[ORIGIN, -1]
    return row


@kernel
def add_row(
    frame: Floats,
    pooled: Floats,
    grams: Floats,
    factors: Floats,
    fits: Floats,
    arm_features: Floats,
    arm: int,
    features: Floats,
    reward: float,
    weight: float,
) -> bool:
    """Returns what `widen` does."""
    widened = widen(frame, features, reward)
    row = _relative_row(frame, arm_features, arm, features, reward)
    group = arm if len(grams) > 1 else 0
    factoring.add_row(grams[group], factors[group], fits[group], row, weight)
    add_moment(pooled, reward, weight)
    return widened


@kernel
def add_moments(moments: Floats, rewards: Floats, weights: Floats) -> None:
    for row in range(len(rewards)):
        add_moment(moments, rewards[row], weights[row])


@kernel
def draw_own_values(
    grams: Floats,
    fits: Floats,
    spreads: Floats,
    settings: Floats,
    pooled: Floats,
    frame: Floats,
    factors: Floats,
    contexts: Floats,
    count: int,
    seed: float,
) -> Floats:
    """[count, arms], where each arm has its own regression: a whole decision in one call."""
    parts, shift, origin = mixture(grams, fits, spreads, settings, pooled, frame)
    values = np.full((count, len(grams)), origin)
    designs = relative_designs(frame, contexts)
    mixtures.draw_predictions(factors, parts, designs, shift, seed, values)
    return values

"""Random variates inside kernels.

Handing a NumPy generator to a kernel, or arrays of parameters to a generator, costs more than a
whole decision. So a kernel takes one `rng.random()` as the seed of a SplitMix64 stream (Steele,
Lea and Flood 2014). Each function takes the stream's state, and returns it with the variate.
Normals come from the ziggurat and gammas from the cubed normal of Marsaglia and Tsang (both 2000).
"""

import math

import numpy as np

from bayesbandit.inference.kernel import kernel
from bayesbandit.models.arrays import Floats

State = np.uint64
STEP = np.uint64(0x9E3779B97F4A7C15)
"""What each draw of bits adds to the state."""

_LAYERS = 256
_TAIL = 3.6541528853610088  # where the tail starts if 256 layers are to have equal areas


def _layer_edges() -> Floats:
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@kernel
def _bits(state: State) -> tuple[State, np.uint64]:
    state += STEP
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@kernel
def stream(seed: float) -> State:
    """The state that a number in [0, 1) stands for."""
    return _bits(np.uint64(seed * 2.0**53))[1]


@kernel
def uniform(state: State) -> tuple[State, float]:
    """In (0, 1), so that its logarithm is finite."""
    state, bits = _bits(state)
    return state, (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def _normal_tail(state: State) -> tuple[State, float]:
    while True:
        state, first = uniform(state)
        state, second = uniform(state)
        excess = -math.log(first) / _TAIL
        if -2.0 * math.log(second) > excess * excess:
            return state, _TAIL + excess


@kernel
def normal(state: State) -> tuple[State, float]:
    while True:
        state, bits = _bits(state)
        layer = np.int64(bits & np.uint64(_LAYERS - 1))
        x = (np.int64(bits) >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return state, x
        if layer == 0:
            state, far = _normal_tail(state)
            return state, math.copysign(far, x)
        state, u = uniform(state)
        if _HEIGHTS[layer] + u * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-0.5 * x * x):
            return state, x


@kernel
def _gamma_from_one(state: State, shape: float) -> tuple[State, float]:
    """For shapes of 1 and more."""
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        state, x = normal(state)
        state, u = uniform(state)
        t = c * x
        v = (1.0 + t) ** 3
        # The log of the chance to accept is 3d times the remainder of the cubic Taylor series of
        # log(1 + t). Its bound spares the logarithms more often than the paper's squeeze does.
        if (1.0 - u) * min(1.0, 1.0 + t) > 0.75 * d * t**4:
            return state, d * v
        if v > 0.0 and math.log(u) < 0.5 * x * x + d * (1.0 - v + math.log(v)):
            return state, d * v


@kernel
def _log_gamma(state: State, shape: float) -> tuple[State, float]:
    """The logarithm of a gamma variate, which for a small shape may itself underflow."""
    state, boosted = _gamma_from_one(state, shape + 1.0)
    state, u = uniform(state)
    return state, math.log(boosted) + math.log(u) / shape


@kernel
def gamma(state: State, shape: float) -> tuple[State, float]:
    if shape >= 1.0:
        return _gamma_from_one(state, shape)
    state, logarithm = _log_gamma(state, shape)
    return state, math.exp(logarithm)


@kernel
def beta(state: State, a: float, b: float) -> tuple[State, float]:
    if a >= 1.0 and b >= 1.0:
        state, x = _gamma_from_one(state, a)
        state, y = _gamma_from_one(state, b)
        return state, x / (x + y)
    state, x = _log_gamma(state, a)
    state, y = _log_gamma(state, b)
    return state, 1.0 / (1.0 + math.exp(y - x))


@kernel
def student(state: State, df: float) -> tuple[State, float]:
    """Student's t; a normal where `df` is infinite."""
    state, x = normal(state)
    if df == math.inf:
        return state, x
    state, y = gamma(state, 0.5 * df)
    return state, x * math.sqrt(0.5 * df / y)

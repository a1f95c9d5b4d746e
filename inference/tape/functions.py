"""Elementary functions without branches or library calls, so that loops over them vectorise.

They are accurate to about 1e-15, and treat 0, infinities and NaN as IEEE 754 does.
"""

import math
from typing import Any

import numpy as np

from bayesbandit.inference.kernel import kernel

_inlined = kernel(fastmath={"contract"}, forceinline=True)

_LOG_2 = math.log(2)
# log 2 in two parts; the first has trailing zeros, so whole multiples of it are exact.
_LOG_2_HIGH = 0.693147180369123816490
_LOG_2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)

# Series coefficients, highest power first.
_EXP = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH = tuple(2 / k for k in range(19, 0, -2))
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


@_inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@_inlined
def _power_of_two(exponent: Any) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@_inlined
def exp(x: float) -> float:
    x = 710.0 if x > 710.0 else x
    vanishes = x < -708.0  # subnormal results are slow, and of no use here
    x = 0.0 if vanishes else x
    shifted = x * (1 / _LOG_2) + _ROUNDER
    whole = shifted - _ROUNDER
    rest = x - whole * _LOG_2_HIGH - whole * _LOG_2_LOW
    exponent = np.float64(shifted).view(np.int64) - _ROUNDER_BITS
    result = 2 * _polynomial(_EXP, rest) * _power_of_two(exponent - 1)
    return 0.0 if vanishes else result


@_inlined
def log(x: float) -> float:
    subnormal = x < 2.0**-1022
    bits = np.float64(x * 2.0**54 if subnormal else x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    whole = np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    whole = whole - 54 if subnormal else whole
    result: float = whole * _LOG_2 + ratio * _polynomial(_ATANH, ratio * ratio)
    result = result if x < np.inf else x
    result = np.nan if x < 0 else result
    return -np.inf if x == 0 else result


@_inlined
def log1p(x: float) -> float:
    rounded = 1 + x
    correction = (x - (rounded - 1)) / rounded
    return log(rounded) + (correction if abs(x) < 0.5 else 0.0)


@_inlined
def sigmoid(x: float) -> float:
    return 1 / (1 + exp(-x))


@_inlined
def softplus(x: float) -> float:
    # log(1 + t) is 2 atanh(t / (2 + t)); halving 1 + t first keeps the series short.
    tail = exp(-abs(x))
    halve = tail > 0.41
    ratio = (tail - 1 if halve else tail) / (tail + 3 if halve else tail + 2)
    result = ratio * _polynomial(_ATANH, ratio * ratio) + (_LOG_2 if halve else 0.0)
    return result + (x if x > 0 else 0.0)


@_inlined
def lgamma(x: float) -> float:
    """For x >= 0: Stirling's series, eight steps further up where x is small."""
    small = x < 8
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    y = x + 8 if small else x
    inverse = 1 / y
    series = inverse * _polynomial(_STIRLING, inverse * inverse)
    return (y - 0.5) * (log(y) - 1) + (_HALF_LOG_2PI - 0.5) + series - log(rising if small else 1.0)


@_inlined
def digamma(x: float) -> float:
    """For x >= 0, in the manner of `lgamma`."""
    small = x < 8
    rising, slope = x, 1.0
    for k in range(1, 8):
        rising, slope = rising * (x + k), slope * (x + k) + rising
    y = x + 8 if small else x
    inverse = 1 / y
    series = inverse * (0.5 + inverse * _polynomial(_DIGAMMA, inverse * inverse))
    return log(y) - series - (slope / rising if small else 0.0)


@kernel
def log_ndtr(x: float) -> float:
    """The log of the standard normal distribution function. This one does not vectorise."""
    if x > 0:
        return math.log1p(-0.5 * math.erfc(x / math.sqrt(2)))
    if x > -35:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2)))
    series = _polynomial((-945.0, 105.0, -15.0, 3.0, -1.0, 1.0), 1 / (x * x))
    return -0.5 * x * x - math.log(-x) - _HALF_LOG_2PI + math.log(series)

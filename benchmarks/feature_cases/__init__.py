"""What benchmarks/features.py times: the inputs, and the features that run on each."""

import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import pyro
import pyro.distributions as dist
from matplotlib import pyplot


class Case(NamedTuple):
    """Features that share an input. Each is called with what `make(size)` returns."""

    grows: str
    small: int
    large: int
    features: dict[str, Callable[[Any], Any]]
    make: Callable[[int], Any] = int


def skewed(reward):
    """A reward model with no closed form, whose value has a heavy upper tail."""
    loc = pyro.sample("loc", dist.Normal(0.0, 3.0))
    scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(reward)):
        pyro.sample("reward", dist.Gumbel(loc, scale), obs=reward)


def drawn(ax):
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)


def command(line):
    arguments = [sys.executable, "-m", "bayesbandit", *line.split()]
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode not in (0, 3):  # 3 is a verdict, not a failure
        raise RuntimeError(done.stderr)

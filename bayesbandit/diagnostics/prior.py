"""What a model expects before any data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.diagnostics.design import Design
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.diagnostics.runs import prior_draws

DRAWS, ROWS = 4000, 5
LEVELS = (0.005, 0.05, 0.5, 0.95, 0.995)


def prior_predictive(
    model: Callable[..., Any],
    arms: Any = 3,
    *,
    features: Any = None,
    arm_features: Any = None,
    seed: Any = 0,
    **columns: Any,
) -> pd.DataFrame:
    """Quantiles under the prior of a reward, of an arm's value and of each parameter.

    The arguments are those of `calibrate`. Units that a built-in model leaves open count as 1.
    """
    design = Design.of(model, arms, ROWS, features, arm_features, columns)
    program, rng = design.program(), np.random.default_rng(seed)
    design = design.thinned(100, rng)
    position = prior_draws(program, DRAWS, rng)
    lines = program.arguments.lines(design.rows.arm, design.rows.columns)
    rewards = [rows.columns["reward"] for rows in design.simulate(program, position, rng)]
    names, parameters = by_element(program.sites(position), 1)
    draws = [np.concatenate(rewards), program.values(position, lines), *parameters.T]
    quantiles = [np.nanquantile(each, LEVELS, method="inverted_cdf") for each in draws]
    return pd.DataFrame(quantiles, ["reward", "value", *names], [f"{100 * x:g}%" for x in LEVELS])

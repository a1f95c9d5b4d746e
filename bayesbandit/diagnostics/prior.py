"""What a model expects before any data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesbandit.diagnostics.design import Design
from bayesbandit.inference.diagnostics.quantities import by_element
from bayesbandit.inference.diagnostics.runs import prior_draws

_DRAWS, _ROWS_AN_ARM, _MOST_ROWS = 4000, 5, 100
_LEVELS = (0.005, 0.05, 0.5, 0.95, 0.995)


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
    design = Design.of(model, arms, _ROWS_AN_ARM, features, arm_features, columns)
    program, rng = design.program(), np.random.default_rng(seed)
    design = design.thinned(_MOST_ROWS, rng)
    position = prior_draws(program, _DRAWS, rng)
    lines = program.arguments.lines(design.rows.arm, design.rows.columns)
    rewards = [rows.columns["reward"] for rows in design.simulate(program, position, rng)]
    names, parameters = by_element(program.sites(position), 1)
    draws = [np.concatenate(rewards), program.values(position, lines), *parameters.T]
    quantiles = [np.nanquantile(each, _LEVELS, method="inverted_cdf") for each in draws]
    return pd.DataFrame(quantiles, ["reward", "value", *names], [f"{100 * x:g}%" for x in _LEVELS])

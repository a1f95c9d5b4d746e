"""The table that sums up a posterior, arm by arm."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.bandit.arms import Arms
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.values import number
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.selection import inclusion
from bayesbandit.policies.situation import read_values

if TYPE_CHECKING:
    import pandas as pd


def summarise(
    posterior: Posterior,
    arms: Arms,
    tries: Floats,
    features: Floats | None,
    level: float,
    rng: np.random.Generator,
) -> "pd.DataFrame":
    import pandas as pd

    if not 0 < number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    exact, tails = getattr(posterior, "exact", False), [(1 - level) / 2, (1 + level) / 2]
    count = int(np.clip(4_000_000 // len(tries), 1000, 100_000 if exact else 10_000))
    values = read_values(posterior, count, features, rng)
    if exact:
        mean = posterior.mean_values(features)
        lower, upper = (posterior.value_quantiles(tail, features) for tail in tails)
    else:
        mean, (lower, upper) = values.mean(axis=0), np.quantile(values, tails, axis=0)
    best = (values if arms.active is None else values[:, arms.active]).max(axis=1, keepdims=True)
    whole = np.round(tries)
    columns = {
        "n": whole.astype(np.int64) if np.allclose(tries, whole, rtol=1e-9) else tries,
        "mean": mean,
        "sd": values.std(axis=0),
        "lower": lower,
        "upper": upper,
        "p_best": inclusion(values, np.full(count, 1 / count), 1, arms.active),
        "expected_loss": np.maximum(best - values, 0.0).mean(axis=0),
    }
    return pd.DataFrame(columns, index=arm_index(arms))


def arm_index(arms: Arms) -> Any:
    import pandas as pd

    return pd.Index(arms.names, name="arm", tupleize_cols=False)

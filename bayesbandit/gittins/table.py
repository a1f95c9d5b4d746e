"""Whole tables of indices: of every state that a closed-form arm or a Markov chain can reach."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesbandit.gittins.accuracy import check_discount, check_tolerance
from bayesbandit.gittins.conjugate.bernoulli import bernoulli_indices
from bayesbandit.gittins.conjugate.normal import normal_bonuses
from bayesbandit.gittins.conjugate.poisson import poisson_indices
from bayesbandit.gittins.markov import MarkovArm
from bayesbandit.inference.engines import CLOSED_FORMS
from bayesbandit.inference.values import whole
from bayesbandit.models.conjugate import BetaBernoulli, GammaPoisson

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 2_100_000


def gittins_table(
    model: Any,
    *,
    discount: float,
    pulls: int = 100,
    max_total: int | None = None,
    tolerance: float | None = None,
) -> "pd.DataFrame":
    """The index after 0 to `pulls` rewards, starting from the model's prior.

    - BetaBernoulli: pulls, total (the successes), alpha, beta, gittins, error.
    - GammaPoisson: pulls, total (up to `max_total`, by default `pulls`), shape, rate, gittins,
      error.
    - Normal: pulls, strength, df, bonus, error. The index is the posterior mean plus `bonus` times
      the noise sd, known or estimated; `error` and `tolerance` are in those units too.
    - MarkovArm: state, reward, gittins.
    """
    import pandas as pd

    if isinstance(model, MarkovArm):
        columns = {"reward": model.rewards, "gittins": model.indices(discount)}
        return pd.DataFrame({"state": np.arange(len(model.rewards)), **columns})
    if type(model) not in CLOSED_FORMS:
        raise ValueError(
            "a table needs BetaBernoulli(), GammaPoisson(), Normal() or a MarkovArm, whose states "
            f"can be listed; for {getattr(model, '__name__', model)}, call gittins_index"
        )
    check_discount(discount)
    check_tolerance(tolerance)
    if max_total is not None and type(model) is not GammaPoisson:
        raise ValueError("max_total is only for GammaPoisson")
    pulls = whole(pulls, "pulls", 0)
    max_total = pulls if max_total is None else whole(max_total, "max_total", 0)
    return pd.DataFrame(_columns(model, float(discount), pulls, max_total, tolerance))


def _columns(
    model: Any, discount: float, pulls: int, max_total: int, tolerance: float | None
) -> dict[str, Any]:
    if type(model) is BetaBernoulli:
        _check_size((pulls + 1) * (pulls + 2) // 2)
        seen, total = np.tril_indices(pulls + 1)
        states = {"alpha": model.alpha + 1.0 * total, "beta": model.beta + 1.0 * (seen - total)}
    elif type(model) is GammaPoisson:
        if model.rate is None:
            raise ValueError("a table needs a fixed prior: give GammaPoisson its rate")
        _check_size(pulls * (max_total + 1))
        seen, total = np.indices((pulls + 1, max_total + 1)).reshape(2, -1)
        possible = (seen > 0) | (total == 0)
        seen, total = seen[possible], total[possible]
        states = {"shape": model.shape + 1.0 * total, "rate": model.rate + 1.0 * seen}
    else:
        return _normal_columns(model, discount, pulls, tolerance)
    solve = bernoulli_indices if type(model) is BetaBernoulli else poisson_indices
    first, second = states.values()
    value, error = solve(first, second, discount, tolerance, table=True)
    return {"pulls": seen, "total": total, **states, "gittins": value, "error": error}


def _normal_columns(
    model: Any, discount: float, pulls: int, tolerance: float | None
) -> dict[str, Any]:
    if model.sd is None or (model.noise_sd or model.noise_guess) is None:
        raise ValueError(
            "a table needs a fixed prior: give Normal its sd, and noise_sd or noise_guess"
        )
    _check_size(pulls + 1)
    prior: Any = CLOSED_FORMS[type(model)](model, 1)
    _, strength, freedom, _ = prior.parameters()[:, 0]
    bonus, error = normal_bonuses(strength, freedom, pulls + 1, discount, tolerance, 1.0)
    seen = np.arange(pulls + 1)
    states = {"pulls": seen, "strength": strength + seen, "df": freedom + seen}
    return {**states, "bonus": bonus, "error": error}


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"the table would have {rows:,} rows, and the limit is {MAX_ROWS:,}")

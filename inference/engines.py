"""Pick the engine for a reward model: its closed form if it has one, or else particles."""

from collections.abc import Callable
from typing import Any

from bayesbandit.inference.closed_forms.base import ClosedForm
from bayesbandit.inference.closed_forms.beta import BetaPosterior
from bayesbandit.inference.closed_forms.gamma import GammaPosterior
from bayesbandit.inference.closed_forms.linear import LinearPosterior
from bayesbandit.inference.closed_forms.normal import NormalPosterior
from bayesbandit.inference.posterior import Posterior
from bayesbandit.models.arrays import Floats
from bayesbandit.models.conjugate import BetaBernoulli, GammaPoisson, Normal
from bayesbandit.models.linear import Linear, SharedLinear
from bayesbandit.models.logistic import Logistic, SharedLogistic

# By exact type: a subclass may have changed the program.
CLOSED_FORMS: dict[type, type[ClosedForm]] = {
    BetaBernoulli: BetaPosterior,
    GammaPoisson: GammaPosterior,
    Normal: NormalPosterior,
}
_SHARED_FORMS: dict[type, type] = {Linear: SharedLinear, Logistic: SharedLogistic}


def make_posterior(
    model: Callable[..., Any], n_arms: int, arm_features: Floats | None = None, seed: int = 0
) -> Posterior:
    """The prior of `model` over `n_arms` arms, ready for rows."""
    if isinstance(model, type):
        raise ValueError(f"the model is a class: call it, as in {model.__name__}()")
    if not callable(model):
        raise ValueError(f"the model must be a Pyro program or a built-in model, not {model!r}")
    if arm_features is not None and type(model) in _SHARED_FORMS:
        model = _SHARED_FORMS[type(model)](**vars(model))
    if arm_features is None and type(model) in _SHARED_FORMS.values():
        raise ValueError(f"{type(model).__name__} needs arm_features")
    if isinstance(model, Linear) and type(model) in (Linear, SharedLinear):
        return LinearPosterior(model, n_arms, arm_features)
    if type(model) in CLOSED_FORMS:
        if arm_features is not None:
            raise ValueError(
                f"{type(model).__name__} does not read arm_features: use Linear, Logistic or a "
                "program that declares them"
            )
        return CLOSED_FORMS[type(model)](model, n_arms)  # type: ignore[arg-type]
    from bayesbandit.inference.particles.posterior import ProgramPosterior

    return ProgramPosterior(model, n_arms, arm_features=arm_features, seed=seed)

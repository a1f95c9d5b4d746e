"""A bandit's posterior in the form that the installed ArviZ takes."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesbandit.bandit import Bandit


def to_arviz(bandit: "Bandit", draws: int = 1000, features: Any = None) -> Any:
    """One chain of independent draws, with the arms' names as coordinates."""
    import arviz

    sites = {name: values[None] for name, values in bandit.draws(draws, features).items()}
    by_arm = [name for name in sites if name == "value" or bandit.posterior.independent]
    labels = {
        "coords": {"arm": [str(arm) if isinstance(arm, tuple) else arm for arm in bandit.arms]},
        "dims": {name: ["arm"] for name in by_arm},
    }
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=sites, **labels)
    return arviz.from_dict({"posterior": sites}, **labels)

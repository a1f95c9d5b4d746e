"""The bandit: arms, a reward model and a policy."""

import copy
import io
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesbandit.archive import PathLike
from bayesbandit.bandit import saving
from bayesbandit.bandit.clock import Clock
from bayesbandit.bandit.player import Player
from bayesbandit.bandit.summary import arm_index, summarise
from bayesbandit.inference.posterior import Posterior
from bayesbandit.inference.rows import Rows
from bayesbandit.inference.values import whole
from bayesbandit.models.arrays import Floats
from bayesbandit.policies.choosing import chances
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.situation import Situation

if TYPE_CHECKING:
    import pandas as pd

    from bayesbandit.diagnostics.diagnosis import BanditDiagnosis
    from bayesbandit.stopping import Verdict

MOST_DRAWS = 2**28
"""Over all arms together: 2 GB for each site."""


class Bandit(Player):
    """Chooses among `arms`, a list of names or a count, and learns from their rewards.

    `model` is a Pyro program or a built-in model. `arm_features` has a row for each arm.
    `categories` gives levels for features that are categories without being text. With
    `half_life`, in steps or as a timedelta, old rows fade. With `propensities`, each decision
    carries the chance that it had.

    Threads may share a bandit. A call that raises leaves it as it was, and reading it
    (`summary`, `draws`, `probabilities`, ...) does not alter a seeded run.
    """

    def __repr__(self) -> str:
        model = getattr(self.model, "__name__", self.model)
        return f"Bandit({len(self._arms.names)} arms, model={model}, policy={self.policy})"

    # Reading

    @property
    def arms(self) -> list[Any]:
        """The names, in the order of every table and array; retired arms included."""
        return list(self._arms.names)

    @property
    def active_arms(self) -> list[Any]:
        arms = self._arms
        return [name for index, name in enumerate(arms.names) if index not in arms.retired]

    @property
    def arm_features(self) -> Floats | None:
        """As the model gets them."""
        return None if self._arms.features is None else self._arms.features.copy()

    @property
    def feature_names(self) -> list[str]:
        """What each entry of the vector that the model gets stands for."""
        return self._encoder.labels()

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Within `with bandit.lock:` no other thread changes it, so several reads agree."""
        return self._lock

    @property
    def posterior(self) -> Posterior:
        """The engine itself, for reading under `lock`."""
        return self._learner.posterior

    @property
    def clock(self) -> Clock:
        """The half-life, and the time from which ages count."""
        return self._learner.clock

    @property
    def tries(self) -> Floats:
        """Each arm's weighted rows, or `trials`, whatever their age."""
        with self._lock:
            return self._learner.counts[0] + self._learner.faded

    def context(self, features: Any) -> Floats | None:
        """The vector that the model gets for these features."""
        with self._lock:
            view = self._view(features, optional=True)
            if view.posterior is not self.posterior and self.tries.any():
                raise ValueError("the features have a category that no row has had")
            return view.features

    def rows(self) -> Rows:
        """The rows learnt from, with arms as indices, features encoded and weights as of now."""
        with self._lock:
            return self._learner.rows()

    def log(self) -> "pd.DataFrame":
        """The rows as they were given: arm, reward, the model's columns, weight, time, features."""
        from bayesbandit.bandit.history_table import as_frame

        with self._lock:
            history, slots = self._learner.history, self._encoder.slots or ()
            rows = history.as_rows(history.records())
            return as_frame(rows, self._arms.names, slots, self.clock.in_steps)

    def summary(self, features: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """By arm: its tries n; its value's mean, sd and interval; p_best and expected_loss."""
        with self._lock:
            view, tries = self._view(features), self.tries
            return summarise(view.posterior, self._arms, tries, view.features, level, view.rng)

    def draws(
        self, count: int = 4000, features: Any = None, *, seed: Any = None
    ) -> dict[str, NDArray[Any]]:
        """Posterior draws by site; per-arm copies and "value" are [draws, arms, ...].

        The same state gives the same draws, unless `seed` differs.
        """
        with self._lock:
            view = self._view(features, optional=True)
            rng = view.rng if seed is None else np.random.default_rng(seed)
            count = whole(count, "the number of draws", 1, MOST_DRAWS // len(self._arms.names))
            return view.posterior.sample(count, view.features, rng)

    def probabilities(
        self, features: Any = None, *, among: Iterable[Any] | None = None, k: int = 1
    ) -> "pd.Series":
        """By arm, the chance of being chosen now, or of being among the top `k`."""
        import pandas as pd

        with self._lock:
            view = self._view(features)
            view.available = self._arms.available(among, k)
            memo = {id(self.posterior): self.posterior}
            view.cache = copy.deepcopy(self._cache, memo)
            odds = chances(self.policy, view, 20_000, k)
            return pd.Series(odds, arm_index(self._arms), name="probability")

    def to_arviz(self, *arguments: Any, **options: Any) -> Any:
        """The posterior for ArviZ: see `bayesbandit.bandit.arviz_export.to_arviz`."""
        from bayesbandit.bandit.arviz_export import to_arviz

        with self._lock:
            return to_arviz(self, *arguments, **options)

    def diagnose(
        self, features: Any = None, *, audit: bool = False, seed: int = 0
    ) -> "BanditDiagnosis":
        """Can the posterior be trusted? See `bayesbandit.diagnostics.diagnosis.diagnose`."""
        from bayesbandit.diagnostics.diagnosis import diagnose

        with self._lock:
            return diagnose(self, features, audit=audit, seed=seed)

    def should_stop(
        self, tolerance: float = 0.0, features: Any = None, *, error_rate: float = 0.05
    ) -> "Verdict":
        """A verdict that holds however often one asks. See `bayesbandit.stopping.should_stop`."""
        from bayesbandit.stopping import should_stop

        with self._lock:
            return should_stop(self, tolerance, features, error_rate=error_rate)

    # Keeping

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write the bandit, atomically if to a path. The file holds no code."""
        with self._lock:
            saving.save(self, path)

    @classmethod
    def load(
        cls,
        path: PathLike | IO[bytes],
        model: Callable[..., Any] | None = None,
        policy: Policy | None = None,
    ) -> Self:
        """Continue a saved bandit. A model or policy of your own has to be passed again."""
        bandit = cls.__new__(cls)
        saving.load(bandit, path, model, policy)
        return bandit

    def __reduce__(self) -> tuple[Any, ...]:
        self.save(file := io.BytesIO())
        return type(self).load, (io.BytesIO(file.getvalue()), self.model, self.policy)

    def _view(self, features: Any, optional: bool = False) -> Situation:
        """The situation for a read, which has randomness of its own."""
        if optional and features is None and not self._may_lack_features():
            vector, learner = None, self._learner
        else:
            vector, encoder = self._encode(features)
            learner = self._learner_for(encoder)
        rng = np.random.default_rng(learner.seed + 1)
        return Situation(learner.posterior, learner.counts, rng, vector, reading=True)

"""What the regressions share: features on a common scale, whatever their units."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayesbandit.models.arrays import Floats
from bayesbandit.models.reward_model import RewardModel


def centre_and_scale(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """What maps features of this range into [-1, 1], and leaves zero alone if it is inside."""
    centre = np.minimum(np.maximum(low, 0.0), high)
    reach = np.maximum(high - centre, centre - low)
    return centre, np.where(reach > 0, reach, np.where(centre != 0, np.abs(centre), 1.0))


@dataclass(frozen=True)
class Regression(RewardModel):
    """The priors are for features standardised by `feature_range`, their (lows, highs).

    Left open, it is the range of the features seen.
    """

    feature_range: tuple[tuple[float, ...], tuple[float, ...]] | None = field(
        default=None, kw_only=True
    )

    def __post_init__(self) -> None:
        if self.feature_range is not None:
            ends = np.asarray(self.feature_range, np.float64)
            if ends.shape[:-1] != (2,) or not np.isfinite(ends).all() or (ends[0] > ends[1]).any():
                raise ValueError("feature_range must be the features' lows and their highs")

    def scaled_to(self, rewards: Floats, features: Floats | None = None) -> Self:
        if self.feature_range is not None or features is None or not len(features):
            return self
        low, high = np.min(features, axis=0), np.max(features, axis=0)
        return replace(self, feature_range=(tuple(low.tolist()), tuple(high.tolist())))

    def is_close_to(self, other: Self) -> bool:
        if self.feature_range is None or other.feature_range is None:
            return self == other
        if replace(self, feature_range=other.feature_range) != other:
            return False
        centre, scale = centre_and_scale(*np.asarray(self.feature_range))
        other_centre, other_scale = centre_and_scale(*np.asarray(other.feature_range))
        stretch, shift = np.abs(np.log2(scale / other_scale)), np.abs(centre - other_centre)
        return bool(np.all(stretch < 1.0) and np.all(shift <= scale))

    def design(self, features: Any) -> Any:
        """[rows, weights], for an arm that has weights of its own."""
        return _standardise(features, self.feature_range)

    def shared_design(self, features: Any, arm: Any, arm_features: Any) -> Any:
        """[rows, weights]: the features, the arm's features and their products."""
        from torch.nn.functional import pad

        table = np.array(arm_features.tolist())
        of_arm = _standardise(arm_features, (table.min(axis=0), table.max(axis=0)))[arm]
        of_arm, of_row = (pad(part, (1, 0), value=1.0) for part in (of_arm, self.design(features)))
        return (of_arm[:, :, None] * of_row[:, None, :]).flatten(1)[:, 1:]


def _standardise(features: Any, feature_range: Any) -> Any:
    import torch

    if feature_range is None:
        return features
    centre, scale = centre_and_scale(*np.asarray(feature_range, np.float64))
    return (features - torch.tensor(centre)) / torch.tensor(scale)

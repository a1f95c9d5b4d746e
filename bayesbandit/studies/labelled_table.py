"""A labelled table as a contextual bandit: each step shows a random row, and its label pays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesbandit.bandit.features import Encoder
from bayesbandit.inference.values import as_array, listed, numbers
from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.linear import Linear
from bayesbandit.studies.environment import Environment, Model, World


class LabelledTable(Environment):
    """`features` is a DataFrame or a 2-D array; text columns become indicators.

    `labels` has one for each row, or names a column of the DataFrame. `payoffs` maps each label
    to what every arm then pays: a number, or a list of equally likely ones. Without it there is
    an arm for each label, in sorted order, which pays 1 where it is right.
    """

    contextual = True

    def __init__(
        self, features: Any, labels: Any, payoffs: Mapping[Any, Sequence[Any]] | None = None
    ) -> None:
        if isinstance(labels, str):
            if labels not in (columns := list(getattr(features, "columns", []))):
                raise ValueError(f"the table has no column {labels!r}, only {listed(columns)}")
            features, labels = features.drop(columns=labels), features[labels]
        labels = as_array(labels).tolist()
        if not len(features) or len(features) != len(labels):
            raise ValueError(f"the table has {len(features)} rows and {len(labels)} labels")
        if missing := [row for row, label in enumerate(labels) if label is None or label != label]:
            raise ValueError(f"row {missing[0]} has no label")
        self.features: Floats = Encoder().encode_many(features)[0]
        if payoffs is None:
            kinds = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
            payoffs = dict(zip(kinds, np.eye(len(kinds)).tolist(), strict=True))
        if unknown := [label for label in dict.fromkeys(labels) if label not in payoffs]:
            raise ValueError(f"payoffs lacks the label {listed(unknown)}")
        lengths = {len(pays) for pays in payoffs.values()}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError("payoffs must give every label a payoff for each of the same arms")
        self.n_arms = lengths.pop()
        self.payoffs = {
            label: [numbers(np.atleast_1d(pay), f"a payoff of {label!r}") for pay in pays]
            for label, pays in payoffs.items()
        }
        self.means = {
            label: np.array([[pay.mean() for pay in pays]]) for label, pays in self.payoffs.items()
        }
        self.labels = labels

    def default_model(self) -> Model:
        return Linear()

    def start(self, model: Model, runs: int, rng: np.random.Generator) -> World:
        return _TableWorld(self, rng)


@dataclass
class _TableWorld(World):
    table: LabelledTable
    rng: np.random.Generator

    def next_features(self) -> Floats:
        row = int(self.rng.random() * len(self.table.labels))
        self.label = self.table.labels[row]
        self.means = self.table.means[self.label]
        return self.table.features[row]

    def pull(self, arms: Ints) -> dict[str, Floats]:
        # One draw whatever the arm, so that every policy meets the same rows.
        pays = self.table.payoffs[self.label][arms[0]]
        return {"reward": pays[int(self.rng.random() * len(pays)), None]}

"""A bandit's arms: their names, their features and which of them are retired."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesbandit.bandit.features import Encoder
from bayesbandit.inference.values import as_array, listed, plain, shown, whole
from bayesbandit.models.arrays import Bools, Floats, Ints

MAX_ARMS = 10_000_000


@dataclass(frozen=True)
class Arms:
    """Never changed in place. A retired arm keeps its index, for rewards that come late."""

    names: tuple[Any, ...]
    retired: frozenset[int] = frozenset()
    features: Floats | None = None
    encoder: Encoder = field(default_factory=Encoder)

    @classmethod
    def of(cls, arms: Any, features: Any = None) -> Self:
        """From a count or from names; `features` has a row for each, in order or by name."""
        if isinstance(arms, (str, bytes)):
            raise ValueError(f"arms must be a count or a list of names, not the text {arms!r}")
        if not isinstance(arms, Iterable) or getattr(arms, "ndim", 1) == 0:
            if whole(arms, "the number of arms", 1) > MAX_ARMS:
                raise ValueError(f"a bandit has at most {MAX_ARMS:,} arms, not {arms:,}")
            arms = range(arms)
        # A set's order differs from one process to the next, and a seeded run would with it.
        names = tuple(map(as_name, sorted(arms, key=str) if isinstance(arms, set) else arms))
        if not names:
            raise ValueError("a bandit needs at least one arm")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"arms must differ, but there are duplicates of {listed(repeated)}")
        if features is None:
            return cls(names)
        matrix, encoder = Encoder().encode_many(_in_order(features, names))
        if len(matrix) != len(names):
            raise ValueError(f"arm_features has {len(matrix)} rows for {len(names)} arms")
        return cls(names, frozenset(), matrix, encoder)

    @cached_property
    def indices(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def active(self) -> Bools | None:
        """None while no arm is retired."""
        return ~np.isin(np.arange(len(self.names)), list(self.retired)) if self.retired else None

    @cached_property
    def _are_numbered(self) -> bool:
        return self.names == tuple(range(len(self.names)))

    def index(self, name: Any, where: str = "") -> int:
        try:
            # A tensor of one number does not hash as that number.
            return self.indices[name.item() if getattr(name, "ndim", None) == 0 else name]
        except (KeyError, TypeError):
            raise ValueError(
                f"unknown arm {shown(name)}{where}: the arms are {listed(self.names)}"
            ) from None

    def index_all(self, names: Any) -> Ints:
        if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
            raise ValueError(f"expected a list of arms, not {shown(names)}")
        if hasattr(names, "dtype") and self._are_numbered and (given := as_array(names)).size:
            is_whole = given.dtype.kind in "iu" and given.ndim == 1
            if is_whole and 0 <= given.min() <= given.max() < len(self.names):
                return given.astype(np.int64)
        names = names.tolist() if hasattr(names, "tolist") else list(names)
        try:
            return np.fromiter(map(self.indices.__getitem__, names), np.int64, len(names))
        except (KeyError, TypeError):
            return np.array([self.index(name, f" in row {row}") for row, name in enumerate(names)])

    def available(self, among: Any, k: int = 1) -> Bools | None:
        """The arms of `among`, or all, that are not retired. There must be `k` of them."""
        mask = self.active
        if among is None and k == 1:
            return mask
        if among is not None:
            mask = np.zeros(len(self.names), np.bool_)
            mask[self.index_all(among)] = True
            mask = mask if self.active is None else mask & self.active
        if whole(k, "k", 1) > (most := len(self.names) if mask is None else mask.sum()):
            raise ValueError(f"cannot choose {k} among {most} arms that are not retired")
        return mask

    def adding(self, name: Any, features: Any) -> Self:
        """With a new arm, or with a retired one back in play."""
        if (name := as_name(name)) in self.indices:
            if self.indices[name] not in self.retired:
                raise ValueError(f"the arm {shown(name)} already exists")
            if features is not None:
                raise ValueError(f"the retired arm {shown(name)} can return only with its features")
            return replace(self, retired=self.retired - {self.indices[name]})
        if (features is None) != (self.features is None):
            has = "no arm_features" if self.features is None else "arm_features"
            raise ValueError(f"the other arms have {has}, and so must the new arm {shown(name)}")
        names = (*self.names, name)
        if self.features is None:
            return replace(self, names=names)
        row, encoder = self.encoder.encode_one(features)
        widened = np.pad(self.features, ((0, 0), (0, len(row) - self.features.shape[1])))
        return replace(self, names=names, features=np.vstack([widened, row]), encoder=encoder)

    def retiring(self, name: Any) -> Self:
        retired = self.retired | {self.index(name)}
        if len(retired) == len(self.names):
            raise ValueError(f"cannot retire {shown(name)}, the last arm: add another one first")
        return replace(self, retired=retired)


def as_name(name: Any) -> Any:
    try:
        hash(name := plain(name))
        valid = name is not None and bool(name == name)
    except TypeError:
        valid = False
    if not valid:
        raise ValueError(f"{shown(name)} cannot name an arm: use text, a number or a tuple")
    return name


def _in_order(features: Any, names: tuple[Any, ...]) -> Any:
    """Rows that are labelled with the arms' names, in the arms' order."""
    is_frame = hasattr(features, "loc")  # or a Series
    if not is_frame and not isinstance(features, Mapping):
        return features
    missing = [name for name in names if name not in (features.index if is_frame else features)]
    if not missing:
        return features.loc[list(names)] if is_frame else [features[name] for name in names]
    # Row numbers, or the keys of a dict of columns, are not meant as names of arms.
    if features.index.dtype.kind in "iu" if is_frame else len(missing) == len(names):
        return features
    raise ValueError(f"arm_features has no row for {listed(missing)}")

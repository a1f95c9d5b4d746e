"""A model's tables in the form that kernels read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesbandit.inference.native.structs import Struct
from bayesbandit.models.arrays import Floats
from bayesbandit.models.tabular import TabularPOMDP

# Unsigned, since numba checks a signed index for being negative.
Indices = NDArray[np.uint32]

_MAX_RETURN = 1e30  # well inside what float32 can hold


@dataclass
class Matrix(Struct):
    """A view of a CSR matrix."""

    starts: Indices
    columns: Indices
    probs: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Matrix":
        starts, columns = (
            np.ascontiguousarray(part, np.int32).view(np.uint32)
            for part in (matrix.indptr, matrix.indices)
        )
        return cls(starts, columns, np.ascontiguousarray(matrix.data))


@dataclass
class Dynamics(Struct):
    """`floor` and `ceiling` bound the return of every policy from every state."""

    n_states: int
    n_actions: int
    n_signals: int
    discount: float
    floor: float
    ceiling: float
    rewards: Floats
    moves: tuple[Matrix, ...]
    sensors: tuple[Matrix, ...]

    @classmethod
    def of(cls, model: TabularPOMDP) -> "Dynamics":
        if model.discount >= 1:
            raise ValueError(
                "with discount 1 the return has no bound: give a horizon, or a discount below 1"
            )
        floor, ceiling = np.array([model.rewards.min(), model.rewards.max()]) / (1 - model.discount)
        if max(-floor, ceiling) > _MAX_RETURN:
            raise ValueError(f"returns could pass {_MAX_RETURN:g} in size: scale the rewards down")
        return cls(
            model.n_states,
            model.n_actions,
            len(model.signals),
            model.discount,
            float(floor),
            float(ceiling),
            np.ascontiguousarray(model.rewards),
            tuple(map(Matrix.of, model.transitions)),
            tuple(map(Matrix.of, model.signals.matrices)),
        )

"""A model's tables in the form that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesbandit.models.arrays import Floats, Ints
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers.native.structs import Struct

# Unsigned, since numba checks a signed index for being negative.
Indices = NDArray[np.uint32]


@dataclass
class Matrices(Struct):
    """A CSR matrix for each action. Action a's row pointers are `starts[matrix[a]]`."""

    matrix: Ints
    starts: Indices
    columns: Indices
    probs: Floats

    @classmethod
    def of(cls, matrices: Sequence[sparse.csr_array]) -> "Matrices":
        distinct = list({id(matrix): matrix for matrix in matrices}.values())
        position = {id(matrix): k for k, matrix in enumerate(distinct)}
        starts = np.stack([matrix.indptr for matrix in distinct], dtype=np.uint32, casting="unsafe")
        starts[1:] += np.cumsum(starts[:-1, -1:], axis=0, dtype=np.uint32)
        return cls(
            np.array([position[id(matrix)] for matrix in matrices], np.int64),
            starts,
            np.concatenate([m.indices for m in distinct], dtype=np.uint32, casting="unsafe"),
            np.concatenate([matrix.data for matrix in distinct]),
        )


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
    moves: Matrices
    sensors: Matrices

    @classmethod
    def of(cls, model: TabularPOMDP) -> "Dynamics":
        if model.discount >= 1:
            raise ValueError(
                "with discount 1 the return has no bound: give a horizon, or a discount below 1"
            )
        return cls(
            model.n_states,
            model.n_actions,
            len(model.signals),
            model.discount,
            float(model.rewards.min()) / (1 - model.discount),
            float(model.rewards.max()) / (1 - model.discount),
            np.ascontiguousarray(model.rewards),
            Matrices.of(model.transitions),
            Matrices.of(model.signals.matrices),
        )

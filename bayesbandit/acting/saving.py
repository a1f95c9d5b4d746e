"""Solutions on disk, with the tables that they were solved for."""

import dataclasses
from typing import IO, Any

import numpy as np
from scipy import sparse

from bayesbandit.formats import names
from bayesbandit.inference.archive import Arrays, PathLike, read_archive, replacing, write_archive
from bayesbandit.models.tabular import TabularPOMDP
from bayesbandit.solvers import sampled
from bayesbandit.solvers.alpha_vectors import AlphaVectors
from bayesbandit.solvers.solution import Solution

KIND, VERSION = "solution", 1
_FACTS = ("lower", "upper", "method", "stopped", "seconds", "horizon")
_MATRICES = ("transitions", "emissions")
_VECTORS = ("rewards", "initial", "terminal", "visible")
_CSR = ("data", "indices", "indptr")
_STAGE = [f.name for f in dataclasses.fields(AlphaVectors) if f.name not in ("n_states", "floor")]


def save_solution(solution: Solution, path: PathLike) -> None:
    """Write one file, without pickle. It replaces `path` only once it is complete."""
    with replacing(path) as file:
        write_solution(solution, file)


def write_solution(solution: Solution, file: IO[bytes]) -> None:
    header, arrays = _packed_model(solution.model)
    header |= {fact: np.asarray(getattr(solution, fact)).item() for fact in _FACTS}
    arrays |= {"history": solution.history, "floors": np.array([s.floor for s in solution.stages])}
    for field in _STAGE:
        parts = [getattr(stage, field) for stage in solution.stages]
        arrays[f"stages.{field}"] = np.concatenate(parts)
        arrays[f"stages.{field}.ends"] = np.cumsum(list(map(len, parts)))
    write_archive(file, KIND, VERSION, header, arrays)


def load_solution(path: PathLike, model: Any = None) -> Solution:
    """Read a saved solution.

    Pass the `model` that was solved to act on particle beliefs of its programs, or if its actions
    or observations are objects that JSON cannot hold. It is checked against the saved tables.
    """
    header, arrays = read_archive(path, KIND, VERSION)
    if "table" in arrays:
        return sampled.unpack_sampled(path, header, arrays, model)
    try:
        table = _unpacked_model(header, arrays)
        stages = _unpacked_stages(arrays, table, header["horizon"] or 1)
        facts, history = {fact: header[fact] for fact in _FACTS}, arrays["history"]
        unnamed = [what for what in ("actions", "observations") if header.get(what, ()) is None]
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None
    if model is not None:
        table = _the_same(table, model, path)
    elif unnamed:
        raise ValueError(f"the {unnamed[0]} in {path} could not be saved by name: pass model=")
    return Solution(model=table, stages=stages, history=history, **facts)


def _packed_model(model: TabularPOMDP) -> tuple[dict[str, Any], Arrays]:
    header: dict[str, Any] = {"discount": model.discount, "n_observations": model.n_observations}
    arrays = {what: getattr(model, what) for what in _VECTORS}
    for what in names.NAME_FIELDS:
        if not names.are_positions(getattr(model, what)):
            header[what] = names.to_json(getattr(model, what))
    for what in _MATRICES:
        matrices, firsts = getattr(model, what), dict[int, int]()
        header[what] = [firsts.setdefault(id(matrix), a) for a, matrix in enumerate(matrices)]
        for a in firsts.values():
            arrays |= {f"{what}.{a}.{part}": getattr(matrices[a], part) for part in _CSR}
    return header, arrays


def _unpacked_model(header: dict[str, Any], arrays: Arrays) -> TabularPOMDP:
    n_states = len(arrays["initial"])
    fields: dict[str, Any] = {what: arrays[what] for what in _VECTORS}
    fields |= {
        what: names.from_json(header[what]) for what in names.NAME_FIELDS if header.get(what)
    }
    for what, width in zip(_MATRICES, (n_states, header["n_observations"]), strict=True):
        matrices = {}
        for a in set(header[what]):
            parts = tuple(arrays[f"{what}.{a}.{part}"] for part in _CSR)
            matrices[a] = sparse.csr_array(parts, (n_states, width))
            matrices[a].check_format(full_check=True)
        fields[what] = [matrices[a] for a in header[what]]
    return TabularPOMDP(**fields, discount=header["discount"], copy=False)


def _unpacked_stages(arrays: Arrays, table: TabularPOMDP, count: int) -> tuple[AlphaVectors, ...]:
    actions = arrays["stages.actions"]
    if len(arrays["floors"]) != count or actions.min() < 0 or actions.max() >= table.n_actions:
        raise ValueError("the policy does not fit the model")
    fields = [np.split(arrays[f"stages.{f}"], arrays[f"stages.{f}.ends"][:-1]) for f in _STAGE]
    stages = zip(arrays["floors"].tolist(), *fields, strict=True)
    return tuple(AlphaVectors(table.n_states, *stage) for stage in stages)


def _the_same(saved: TabularPOMDP, model: Any, path: PathLike) -> TabularPOMDP:
    from bayesbandit.inference.pomdp import tabulate

    table = tabulate(model)
    pairs = [(getattr(saved, what), getattr(table, what)) for what in _VECTORS]
    for what in _MATRICES:
        pairs += zip(getattr(saved, what), getattr(table, what), strict=False)
    if table.discount != saved.discount or not all(
        one.shape == other.shape and abs(1.0 * one - other).max() <= 1e-9 * max(abs(one).max(), 1)
        for one, other in pairs
    ):
        raise ValueError(f"{path} was solved for another model than this one")
    return table

"""Sampled solutions on disk: the stand-in table's own file, inside one that holds the rest."""

import dataclasses
import io
from typing import Any

import numpy as np

from bayesbandit.acting import load_solution
from bayesbandit.acting.saving import KIND, VERSION, write_solution
from bayesbandit.inference.archive import Arrays, PathLike, replacing, write_archive
from bayesbandit.inference.pomdp.simulators import simulator
from bayesbandit.inference.pomdp.tabulation import tabulate_states
from bayesbandit.models.pomdp import POMDP
from bayesbandit.solvers.sampled.bins.sensors import with_emissions
from bayesbandit.solvers.sampled.cells.projection import Projection
from bayesbandit.solvers.sampled.graphs.policy_graph import PolicyGraph
from bayesbandit.solvers.sampled.partition import Partition
from bayesbandit.solvers.sampled.solution import SampledSolution


def save_sampled(solution: SampledSolution, path: PathLike) -> None:
    write_solution(solution, table := io.BytesIO())
    arrays: Arrays = {"table": np.frombuffer(table.getvalue(), np.uint8)}
    arrays["certain"] = np.array(solution.certain)
    if solution.graph and solution.cells:
        arrays |= {"actions": solution.graph.actions, "edges": solution.graph.edges}
        for name, partition in [("cells", solution.cells), *enumerate(solution.graph.bins)]:
            arrays |= {f"{name}.{part}": getattr(partition, part) for part in _parts(partition)}
    header = {"confidence": solution.confidence, "model": _fingerprint(solution.programs)}
    with replacing(path) as file:
        write_archive(file, KIND, VERSION, header, arrays)


def unpack_sampled(path: PathLike, header: Any, arrays: Arrays, model: Any) -> SampledSolution:
    if not isinstance(model, POMDP):
        raise ValueError(f"{path} was solved from programs, which are not saved: pass model=")
    if header.get("model") != _fingerprint(model):
        raise ValueError(f"{path} was solved for another model than this one")

    def partition(name: Any) -> Any:
        kind = Projection if f"{name}.rows" in arrays else Partition
        return kind(*(arrays[f"{name}.{part}"] for part in _parts(kind)))

    try:
        table: Any = io.BytesIO(arrays["table"].tobytes())
        solution, facts = load_solution(table), {"confidence": header["confidence"]}
        facts["certain"] = tuple(arrays["certain"].tolist())
        if "edges" in arrays:
            bins = tuple(map(partition, range(model.n_actions)))
            facts["graph"] = PolicyGraph(model, arrays["actions"], arrays["edges"], bins)
            facts["cells"] = partition("cells")
        else:
            emissions = [matrix.toarray() for matrix in solution.model.emissions]
            facts["model"] = with_emissions(tabulate_states(model), emissions)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or of another model: {error}") from None
    return SampledSolution.of(solution, programs=model, **facts)


def _parts(grouping: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(grouping)]


def _fingerprint(model: POMDP) -> list[Any]:
    """What can be compared without sampling: the discount, the actions and the state's fields."""
    fields = simulator(model).layout.fields
    shapes = [[str(name), *field.shape] for name, field in fields.items()]
    return [model.discount, [str(action) for action in model.actions], shapes]

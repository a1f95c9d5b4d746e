"""Sites as a flat list of named numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesbandit.models.arrays import Floats

Labels = Mapping[str, Sequence[str]]
"""For some sites, the names of the entries on their first own axis."""


def in_chains(sites: Mapping[str, Floats], chains: int) -> dict[str, Floats]:
    """Draws that run chain after chain, as [chains, draws, ...]."""
    return {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in sites.items()}


def by_element(
    sites: Mapping[str, Floats], leading: int, labels: Labels | None = None
) -> tuple[list[str], Floats]:
    """Names such as "weights[b, 2]", and the draws as [*the `leading` axes, names]."""
    names, columns = [], []
    for site, draws in sites.items():
        columns.append(draws.reshape(*draws.shape[:leading], -1))
        for index in np.ndindex(draws.shape[leading:]):
            parts = list(map(str, index))
            if labels and site in labels:
                parts[0] = labels[site][index[0]]
            names.append(f"{site}[{', '.join(parts)}]" if parts else site)
    return names, np.concatenate(columns, axis=-1, dtype=np.float64)

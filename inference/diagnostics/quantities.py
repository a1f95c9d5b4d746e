"""Sites as a flat list of named numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesbandit.models.arrays import Floats


def by_element(
    sites: Mapping[str, Floats], leading: int, labels: Mapping[str, Sequence[str]] | None = None
) -> tuple[list[str], Floats]:
    """Names such as "weights[b, 2]", and the draws as [*the `leading` axes, names].

    `labels` names the entries of a site's first own axis.
    """
    names, columns = [], []
    for site, draws in sites.items():
        columns.append(draws.reshape(*draws.shape[:leading], -1))
        for index in np.ndindex(draws.shape[leading:]):
            parts = list(map(str, index))
            if labels and site in labels:
                parts[0] = labels[site][index[0]]
            names.append(f"{site}[{', '.join(parts)}]" if parts else site)
    return names, np.concatenate(columns, axis=-1, dtype=np.float64)

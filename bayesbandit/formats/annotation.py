"""What the .pomdp grammar cannot say, kept as JSON in a comment on the file's first line.

Other programs skip the comment, and find termination and visible labels folded into the
observations. With it, reading a written file gives back the model that was written.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from bayesbandit.formats.names import NAME_FIELDS, from_json
from bayesbandit.models.tables import as_csr, map_shared

_MARK = "# bayesbandit: "
_VERSION = 1


def comment(fields: Mapping[str, Any]) -> str:
    """`fields` may have lists of names, `terminal` states, `visible` labels, and `signals`."""
    if not fields:
        return ""
    return f"{_MARK}{json.dumps({'version': _VERSION, **fields}, separators=(',', ':'))}\n"


def is_annotation(first_line: str) -> bool:
    return first_line.startswith(_MARK + "{")


def apply(first_line: str, model: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `TabularPOMDP`, amended by the comment."""
    fields = json.loads(first_line.removeprefix(_MARK))
    if fields["version"] > _VERSION:
        raise ValueError(f"it has version {fields['version']}: upgrade bayesbandit")
    model |= {key: from_json(fields[key]) for key in NAME_FIELDS if key in fields}
    if "signals" in fields:
        columns = fields["signals"]
        shape = len(columns), len(model["observations"])
        merge = sparse.coo_array((np.ones(shape[0]), (np.arange(shape[0]), columns)), shape)
        model["emissions"] = map_shared(lambda matrix: as_csr(matrix @ merge), model["emissions"])
    model["terminal"] = np.zeros(len(model["initial"]), np.bool_)
    model["terminal"][fields.get("terminal", [])] = True
    return model | {"visible": fields.get("visible")}

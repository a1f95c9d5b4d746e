"""One of a POMDP's programs, run on a batch of states.

A run takes a group of rows through the program at once. A `Handler` decides what happens at each
sample site: a draw, every outcome in turn, a given value. Where rows part ways, or multiply over a
site's outcomes, the run is abandoned and each new group starts again with the site values it has.
Whatever cannot be vectorised is run row by row as plain Pyro, which also raises users' own errors.
"""

import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from bayesbandit.inference.pomdp.errors import NotFinite
from bayesbandit.inference.pomdp.programs import sites
from bayesbandit.inference.pomdp.programs.batching import Batch, Disagreement
from bayesbandit.inference.pomdp.programs.layout import Layout, fields_of
from bayesbandit.inference.pomdp.simulation import Drawn, SiteKey
from bayesbandit.models.arrays import Floats, Ints

_MAX_ROWS, _MAX_NUMBERS = 32_768, 4_000_000
"""In one run: rows, and numbers in a site's parameters."""
_FIRST_ROWS = 64
"""In the first run, before the sizes of the sites are known."""


@dataclass
class Paths:
    """Executions that take the same way through a program."""

    rows: Ints
    """The input that each one started from."""
    chances: Floats
    """The probability of its listed outcomes."""
    sites: dict[SiteKey, Floats] = field(default_factory=dict)
    vectorised: bool = True
    result: Any = None

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def selection(self) -> Ints | slice:
        """`rows`, as a slice if they are consecutive: that saves copying the inputs."""
        first, last = self.rows[0], self.rows[-1]
        if last - first == len(self) - 1 and (self.rows[1:] > self.rows[:-1]).all():
            return slice(first, last + 1)
        return self.rows

    def __getitem__(self, which: Any) -> "Paths":
        values = {key: value[which] for key, value in self.sites.items()}
        return Paths(self.rows[which], self.chances[which], values, self.vectorised)


class Visit(NamedTuple):
    """A site as a run met it."""

    distribution: Any
    value: torch.Tensor
    rows: torch.Tensor
    reads: int


class Restart(BaseException):
    """Abandon this run and run `paths` instead."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths


class Handler:
    """Draws each site, and returns the program's value as rows."""

    def choose(self, run: "Run", key: SiteKey, site: Any) -> None:
        """Give a value to a site that has none yet."""
        run.drew = True
        run.assign(run.paths, key, sites.draw(site, run.batch))

    def finish(self, run: "Run", returned: dict[str | None, torch.Tensor]) -> Paths:
        run.paths.result = run.pack(returned)
        return run.paths


class Run:
    """One pass of a group of rows through a program."""

    def __init__(self, program: "Program", paths: Paths, handler: Handler) -> None:
        self.program, self.paths, self.handler = program, paths, handler
        self.batch = Batch(len(paths), paths.vectorised)
        self.visits: dict[SiteKey, Visit] = {}
        self.drew = False
        self.pending: Paths | None = None
        """What must run in place of these rows, if they are abandoned."""

    def supply(self, key: SiteKey, site: Any) -> torch.Tensor:
        if self.pending is not None:
            raise Restart(self.pending)
        if key not in self.paths.sites:
            if self.batch.varies(site):
                size = getattr(sites.core(site), "param_shape", site.shape()).numel()
                self.program.site_size = max(self.program.site_size, size)
            self.handler.choose(self, key, site)
        rows = self.program.tensor(key, self.paths.sites[key])
        self.visits[key] = Visit(site, self.batch.wrap(rows), rows, self.batch.reads)
        return self.visits[key].value

    def assign(self, paths: Paths, key: SiteKey, values: torch.Tensor) -> None:
        with torch._C.DisableTorchFunction():
            array = values.detach().numpy()
        if array.dtype.kind != "f":
            self.program.dtypes[key] = array.dtype
        paths.sites[key] = array.astype(np.float64, copy=False)

    def returns(self, key: SiteKey, value: torch.Tensor | None) -> bool:
        """Whether `value` is the site's own value, unchanged."""
        return value is self.visits[key].value and self.visits[key].rows._version == 0

    def pack(self, returned: Mapping[str | None, torch.Tensor]) -> Floats:
        with torch._C.DisableTorchFunction():
            arrays = {name: self.batch.unwrap(x).detach().numpy() for name, x in returned.items()}
        return self.program.output.pack(arrays, self.program.name)

    def score(self, site: Any, value: torch.Tensor) -> Floats:
        """The log density of `value` in each row."""
        scores = sites.log_density(site, value)
        with torch._C.DisableTorchFunction():
            return self.batch.unwrap(scores).detach().numpy()

    def describe(self, key: SiteKey) -> str:
        return f"site {key.name!r} of {self.program.name}"


class Program:
    """`function` of states laid out as `states`, whose values are laid out as `output`.

    It must be run inside `isolated`.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], states: Layout, output: Layout
    ) -> None:
        self.name, self.function, self.states, self.output = name, function, states, output
        self.dtypes: dict[SiteKey, np.dtype[Any]] = {}
        self.site_size = 1
        """The most numbers per row in a site's parameters, so far."""
        self.constant: Floats | None = None
        """The row that it returns, if that is known never to differ."""
        self.keeps_state = False
        """Whether it is known to return the state as it is."""
        self._audited: set[bool] = set()

    @property
    def has_run_singly(self) -> bool:
        """Whether it has had to run one row at a time."""
        return False in self._audited

    def tensor(self, key: SiteKey, values: Floats) -> torch.Tensor:
        """A copy of a site's values, in its dtype."""
        return torch.from_numpy(values.astype(self.dtypes.get(key, np.float64)))

    def known_draw(self, inputs: Sequence[Floats], count: int) -> Drawn | None:
        """What `draw` gives, if that takes no run."""
        if self.keeps_state:
            return Drawn(inputs[0], {}, False)
        if self.constant is not None:
            return Drawn(self.constant[None].repeat(count, axis=0), {}, False)
        return None

    def draw(
        self, inputs: Sequence[Floats], count: int, begun: dict[SiteKey, Floats] | None = None
    ) -> Drawn:
        """An independent draw for each of the `count` rows of `inputs`, past the `begun` sites."""
        if known := self.known_draw(inputs, count):
            return known
        start = Paths(np.arange(count), np.ones(count), begun or {})
        finished = list(self.run(inputs, Handler(), start))
        if len(finished) == 1:
            return Drawn(finished[0].result, finished[0].sites, bool(finished[0].sites))
        results = np.empty((count, self.output.width))
        drawn: dict[SiteKey, Floats] = {}
        for paths in finished:
            results[paths.rows] = paths.result
            for key, values in paths.sites.items():
                if key not in drawn:
                    drawn[key] = np.full((count, *key.shape), np.nan)
                drawn[key][paths.rows] = values
        return Drawn(results, drawn, bool(drawn))

    def run(
        self,
        inputs: Sequence[Floats],
        handler: Handler,
        start: Paths | int | None = None,
        fall_back: bool = True,
    ) -> Iterator[Paths]:
        """The finished paths from every row of `inputs`, or from `start` (paths, or a count)."""
        if not isinstance(start, Paths):
            count = len(inputs[0]) if start is None else start
            start = Paths(np.arange(count), np.ones(count))
        waiting = [start] if len(start) else []
        while waiting:
            paths = waiting.pop()
            if len(paths) > (limit := self._row_limit(paths)):
                waiting += [paths[limit:], paths[:limit]]
                continue
            run = Run(self, paths, handler)
            try:
                finished = self._run_once(run, inputs)
            except Restart as restart:
                waiting += [restart.paths] if len(restart.paths) else []
            except Disagreement as split:
                waiting += [run.pending] if run.pending else [paths[g] for g in split.groups]
            except Exception as error:
                if isinstance(error, NotFinite) or not fall_back:
                    raise
                if not paths.vectorised and not self.states.narrow():
                    error.add_note(f"raised while running {self.name}")
                    raise
                waiting.append(run.pending or paths)
                waiting[-1].vectorised = False
            else:
                yield finished

    def _row_limit(self, paths: Paths) -> int:
        """Few enough rows that a distribution over all states stays small in memory."""
        if not paths.vectorised:
            return 1
        if not self._audited:
            return _FIRST_ROWS
        return max(1, min(_MAX_ROWS, _MAX_NUMBERS // self.site_size))

    def _run_once(self, run: Run, inputs: Sequence[Floats]) -> Paths:
        audit = run.paths.vectorised not in self._audited
        before = random_states() if audit else []
        which = run.paths.selection
        arguments = [self.states.unpack(rows[which]) for rows in inputs]
        with run.batch as batch, sites.Intercept(self.name, run.supply):
            wrapped = [batch.wrap(value) for value in arguments]
            handed = dict(wrapped[0]) if inputs and isinstance(wrapped[0], dict) else None
            returned = fields_of(self.function(*wrapped), self.name)
            if audit and random_states()[run.drew :] != before[run.drew :]:
                raise ValueError(f"{self.name} draws random numbers without pyro.sample")
            self._audited.add(run.paths.vectorised)
            if audit and inputs and batch.vectorised and not (run.visits or batch.reads):
                self._note_if_trivial(run, returned, handed or {None: wrapped[0]}, arguments[0])
            return run.handler.finish(run, returned)

    def _note_if_trivial(self, run: Run, returned: Any, handed: Any, state: Any) -> None:
        """A run without sites or branches shows what the program does with every state."""
        if not run.batch.varies(list(returned.values())):
            self.constant = run.pack(returned)[0]
        elif self.output is self.states and returned.keys() == handed.keys():
            untouched = all(x._version == 0 for x in fields_of(state, self.name).values())
            self.keeps_state = untouched and all(returned[name] is handed[name] for name in handed)


def random_states() -> list[Any]:
    """Torch's first, which a handler's own draws change."""
    legacy: Any = np.random.get_state()  # noqa: NPY002
    with torch._C.DisableTorchFunction():
        torch_state = torch.get_rng_state().numpy().tobytes()
    return [torch_state, random.getstate(), legacy[1].tobytes(), legacy[2:]]

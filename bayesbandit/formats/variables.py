"""The variables of a .pomdpx file, and the flat spaces that they span."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayesbandit.formats.errors import Fault, check_count, check_entries, quoted
from bayesbandit.formats.markup import Node
from bayesbandit.formats.names import Combinations

ACTION, BEFORE, AFTER, OBSERVATION = "action", "previous state", "current state", "observation"


@dataclass(frozen=True, eq=False)
class Variable:
    """In the flat number of a `kind` of thing, this variable is the digit worth `stride`."""

    name: str
    kind: str
    values: Sequence[Any]
    stride: int

    def __len__(self) -> int:
        return len(self.values)

    def digit(self, flat: Any) -> Any:
        return flat // self.stride % len(self.values)

    def position(self, word: str, line: int) -> int:
        """Counted values go by s0, a0 or o0, and so on."""
        if word in self._positions:
            return self._positions[word]
        number = word.removeprefix({ACTION: "a", OBSERVATION: "o"}.get(self.kind, "s"))
        if isinstance(self.values, range) and number.isdecimal() and float(number) < len(self):
            return int(number)
        raise Fault(line, f"{quoted(word)} is not a value of {self.name}")

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {} if isinstance(self.values, range) else {v: i for i, v in enumerate(self.values)}


def names(variables: Sequence[Variable]) -> Sequence[Any]:
    """One variable's values, or tuples of the values of several. Without any: the single name 0."""
    if len(variables) > 1:
        return Combinations([variable.values for variable in variables])
    return variables[0].values if variables else range(1)


class Variables:
    """The <Variable> section."""

    def __init__(self, section: Node) -> None:
        section.only("StateVar", "ObsVar", "ActionVar", "RewardVar")
        self._by_name: dict[str, Variable] = {}
        self.before = self._declare(section, "StateVar", "vnamePrev", BEFORE, "states")
        self.after = self._declare(section, "StateVar", "vnameCurr", AFTER, "states")
        self.actions = self._declare(section, "ActionVar", "vname", ACTION, "actions")
        self.observations = self._declare(section, "ObsVar", "vname", OBSERVATION, "observations")
        if not (self.before and self.actions):
            raise Fault(section.line, "<Variable> needs a <StateVar> and an <ActionVar>")
        self.n_states, self.n_actions = len(names(self.before)), len(names(self.actions))
        pairs = self.n_states * self.n_actions
        check_entries(pairs, "pairs of a state and an action", section.line)
        nodes = zip(self.before, section.all("StateVar"), strict=True)
        self.visible = [variable for variable, node in nodes if _is_fully_observed(node)]

    def _declare(self, section: Node, tag: str, key: str, kind: str, what: str) -> list[Variable]:
        variables, size = [], 1
        for node in reversed(section.all(tag)):
            name, values = node.attribute(key), _values(node, what)
            if name in self._by_name:
                raise Fault(node.line, f"two variables are called {quoted(name)}")
            self._by_name[name] = Variable(name, kind, values, stride=size)
            variables.append(self._by_name[name])
            check_count(size := size * len(values), what, node.line)
        return variables[::-1]

    def named(self, name: str, kinds: Sequence[str], line: int) -> Variable:
        if name not in self._by_name:
            raise Fault(line, f"{quoted(name)} is not a declared variable")
        variable = self._by_name[name]
        if variable.kind not in kinds:
            allowed = " or the ".join(kinds)
            raise Fault(line, f"{name} belongs to the {variable.kind}, not to the {allowed}")
        return variable

    def listed(self, node: Node, kinds: Sequence[str]) -> list[Variable]:
        """The variables in a <Var> or a <Parent>."""
        words = [] if node.words() == ["null"] else node.words()
        return [self.named(word, kinds, node.line) for word in words]


def _values(variable: Node, what: str) -> Sequence[Any]:
    if variable.all("NumValues"):
        node = variable.one("NumValues")
        count = " ".join(node.words())
        if not count.isdecimal():
            raise Fault(node.line, f"<NumValues> must be a whole number, not {quoted(count)}")
        check_count(float(count), what, node.line)
        return range(int(count))
    node = variable.one("ValueEnum")
    values = tuple(node.words())
    if len(set(values) - {"*", "-"}) < len(values):
        raise Fault(node.line, "values must differ from each other, and from * and -")
    return values


def _is_fully_observed(node: Node) -> bool:
    word = node.get("fullyObs", "false").strip().lower()
    if word not in ("true", "1", "false", "0"):
        raise Fault(node.line, f"fullyObs must be true or false, not {quoted(word)}")
    return word in ("true", "1")

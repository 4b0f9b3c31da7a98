"""The options of a fit, as the estimators and the command line give them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cgpkit.regression.losses import AUTO, LossFunction, require_loss
from cgpkit.regression.operators.resolution import FunctionList, resolve_functions
from cgpkit.utils.errors import InputError, require_choice, require_integer, require_number

DEFAULT_EVALUATIONS = 3_000_000
DEFAULT_SIZE = 64
DEFAULT_CHAINS = 4
MAX_SIZE = 200

_DIRECTIONS = {"increasing": 1, "decreasing": -1, "+": 1, "-": -1, "1": 1, "+1": 1, "-1": -1}

type Assignments = Mapping[str, Any] | str | None
"""A dictionary, or text such as "F=N,m=kg"."""


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The validated options of a fit. `CGPRegressor` documents them."""

    functions: FunctionList = None
    max_size: int = DEFAULT_SIZE
    max_evaluations: int | None = None
    max_time: float | None = None
    initial: str | None = None
    chains: int = DEFAULT_CHAINS
    loss: str | LossFunction = AUTO
    template: str | None = None
    units: Assignments = None
    monotonic: Assignments = None
    nesting: Assignments = None

    def __post_init__(self) -> None:
        checked = {
            "functions": resolve_functions(self.functions),
            "max_size": require_integer("max_size", self.max_size, 1, MAX_SIZE),
            "chains": require_integer("chains", self.chains, 1, 256),
            "loss": require_loss(self.loss),
            "initial": None if self.initial is None else str(self.initial),
            "template": None if self.template is None else str(self.template),
            "units": {name: str(unit) for name, unit in _iter_assignments("units", self.units, "F=N,r=m")}
            or None,
            "monotonic": dict(_iter_directions(self.monotonic)) or None,
            "nesting": _parse_nesting(self.nesting) or None,
        }
        if self.max_evaluations is not None:
            checked["max_evaluations"] = require_integer("max_evaluations", self.max_evaluations, 0)
        elif self.max_time is None:
            checked["max_evaluations"] = DEFAULT_EVALUATIONS
        if self.max_time is not None:
            checked["max_time"] = require_number("max_time", self.max_time, above=0)
        vars(self).update(checked)
        if self.template is not None:
            self.refuse_options(("initial", "units", "monotonic"), "a template, which fixes the form")

    def refuse_options(self, names: Sequence[str], reason: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{name} cannot be combined with {reason}")


def _iter_assignments(option: str, value: Assignments, example: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((getattr(name, "name", name), item) for name, item in value.items())
    elif value is not None:
        names = set()
        for item in filter(str.strip, str(value).split(",")):
            if not (match := re.fullmatch(r"\s*(.*\S)\s*=\s*(.*?)\s*", item)):
                raise InputError(f"{option} must be a list such as {example}, but it has {item!r:.80}")
            if match[1] in names:
                raise InputError(f"{option} gives {match[1]!r} twice")
            names.add(match[1])
            yield match[1], match[2]


def _iter_directions(value: Assignments) -> Iterator[tuple[str, int]]:
    for name, direction in _iter_assignments("monotonic", value, "dose=increasing,age=decreasing"):
        if direction != 0:  # as in scikit-learn's monotonic_cst
            yield name, _DIRECTIONS[require_choice("direction", str(direction), _DIRECTIONS)]


def _parse_nesting(value: Assignments) -> dict[str, dict[str, int]]:
    """As {"sin": {"cos": 0}}, which is also written "sin(cos)=0"."""
    limits: dict[str, dict[str, int]] = {}
    for outer, inner in _iter_assignments("nesting", value, "sin(cos)=0,exp(exp)=1"):
        if match := re.fullmatch(r"(\w+)\s*\(\s*(\w+)\s*\)", outer):
            outer, inner = match[1], {match[2]: int(inner) if str(inner).isdecimal() else inner}
        if not isinstance(inner, Mapping):
            raise InputError(
                f"nesting must give a depth for each pair, as in sin(cos)=0, not {outer}={inner}"
            )
        for name, depth in inner.items():
            limits.setdefault(outer, {})[str(getattr(name, "name", name))] = require_integer(
                "a nesting depth", depth, 0, 100
            )
    return limits

"""A formula with named parameters, and optionally with holes such as f(x) that the search fills."""

import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cgpkit.genome.functions import get_label
from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.graphs import FormulaBuilder, fold_graph
from cgpkit.regression.expressions.substitution import copy_graph
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.functions import Operation
from cgpkit.regression.selection.constants import find_fitted_constants
from cgpkit.utils.errors import InputError, make_unknown_name_error

MAX_PARAMETERS = 32
_QUOTED = r"`(?:[^`]|``)+`"
_NAME = re.compile(rf"{_QUOTED}|(?<![\w.])[^\W\d]\w*+(?!\s*\()")
_HOLE = re.compile(rf"{_QUOTED}|(?<!\w)([fgh]\d*)\s*\(((?:{_QUOTED}|[^()`])*)(\))?")
_POWER = re.compile(r"\s*(\*\*|\^)")
_LEFT_SIDE = re.compile(rf"\A\s*({_QUOTED}|\w+)\s*=(?!=)")


def find_names(text: str) -> list[str]:
    """The names in a formula that are not called, in order of first appearance."""
    names = (
        name[1:-1].replace("``", "`") if name[0] == "`" else name
        for name in _NAME.findall(_LEFT_SIDE.sub("", text))
    )
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Template:
    """The inputs of `genome` are the table's columns, then the parameters, and then the holes.

    Attributes:
        holes: For each hole's name, the indices of the columns that it is a function of.
    """

    genome: Genome
    column_count: int
    holes: Mapping[str, tuple[int, ...]] = frozendict()

    @classmethod
    def parse(
        cls, text: str, input_names: Sequence[str], output_name: str, functions: Sequence[str] = ()
    ) -> Template:
        """Every name that is not a column is a parameter."""
        holes: dict[str, tuple[int, ...]] = {}

        def replace_hole(match: re.Match[str]) -> str:
            if not match[1] or match[1] in map(get_label, functions):
                return match[0]
            if (
                not match[3]
                or re.sub(r"[\s,]", "", _NAME.sub("", match[2]))
                or not (arguments := find_names(match[2]))
            ):
                raise InputError(
                    f"the arguments of {match[1]} in the template must be columns, as in f(x, y)"
                )
            for name in set(arguments) - set(input_names):
                raise make_unknown_name_error("column", name, input_names)
            columns = tuple(map(list(input_names).index, arguments))
            if holes.setdefault(name := f"{match[1]}()", columns) != columns:
                raise InputError(
                    f"the template calls {match[1]} with different columns; use g for the second"
                )
            return f"`{name}`"

        def quote_name(match: re.Match[str]) -> str:
            """A column may be named pi, and a parameter lambda. The base in e**x is Euler's number."""
            if match[0] == "e" and "e" not in input_names and _POWER.match(match.string, match.end()):
                return repr(math.e)
            return (
                f"`{match[0]}`"
                if match[0][0] != "`" and (match[0] in input_names or keyword.iskeyword(match[0]))
                else match[0]
            )

        source = _NAME.sub(quote_name, _HOLE.sub(replace_hole, _LEFT_SIDE.sub("", text)))
        parameters = [name for name in find_names(source) if name not in (*input_names, *holes, "pi")]
        if output_name in parameters:
            raise InputError(f"the template must not use the target, {output_name!r}")
        if len(parameters) > MAX_PARAMETERS:
            raise InputError(
                f"a template may have at most {MAX_PARAMETERS} parameters, not {len(parameters)}"
            )
        genome = parse_expression(source, [*input_names, *parameters, *holes], functions)
        if not holes and min(graphs.get_used_inputs(genome), default=math.inf) >= len(input_names):
            raise InputError(f"the template uses no column; the columns are {', '.join(input_names[:20])}")
        return cls(genome, len(input_names), frozendict(holes))

    @classmethod
    def from_formula(cls, genome: Genome) -> tuple[Template, list[float]]:
        """The template whose parameters are the fitted constants of `genome`, and their values."""
        values = find_fitted_constants(genome)
        names = [*genome.input_names, *_generate_names("k", len(values), genome.input_names)]
        builder, count = FormulaBuilder(names), len(genome.input_names)
        add_constant = partial(_add_constant, builder, values, count)
        return cls(builder.build_genome(copy_graph(builder, genome, int, add_constant), ["y"]), count), values

    @property
    def column_names(self) -> Sequence[str]:
        return self.genome.input_names[: self.column_count]

    @property
    def parameter_names(self) -> Sequence[str]:
        return self.genome.input_names[self.column_count : len(self.genome.input_names) - len(self.holes)]

    def evaluate(self, get_column: Callable[[int], Any], values: Sequence[Any]) -> Any:
        """`values` has an item for each parameter and hole, which broadcasts against a column."""
        count = self.column_count
        return graphs.evaluate_outputs(
            self.genome, lambda address: get_column(address) if address < count else values[address - count]
        )[0]

    def find_linear_parameters(self) -> list[int]:
        """Parameters in which the formula is jointly affine, so that linear least squares solves for them."""

        def get_degree(operation: Operation, degrees: Sequence[float]) -> float:
            if operation.name in ("add", "sub", "neg"):
                return max(degrees)
            is_scaling = operation.name == "mul" or (operation.name == "div" and not degrees[1])
            return sum(degrees) if is_scaling or not any(degrees) else math.inf

        linear: list[int] = []
        for index in range(len(self.genome.input_names) - self.column_count):
            linear.append(index)
            if (
                fold_graph(
                    self.genome,
                    lambda address: float(address - self.column_count in linear),
                    lambda _: 0.0,
                    get_degree,
                )[0]
                > 1
            ):
                linear.pop()
        return linear

    def fill_holes(self, formulas: Sequence[Genome]) -> tuple[Template, list[list[float]]]:
        """Each hole's formula takes all columns. Its fitted constants become further parameters.

        Also returns those constants, for each hole.
        """
        constants, names = (
            list(map(find_fitted_constants, formulas)),
            [*self.column_names, *self.parameter_names],
        )
        builder = FormulaBuilder([*names, *_generate_names("k", sum(map(len, constants)), names)])
        addresses, first = list(range(len(names))), len(names)
        for formula, values in zip(formulas, constants, strict=True):
            addresses += copy_graph(builder, formula, int, partial(_add_constant, builder, values, first))
            first += len(values)
        outputs = copy_graph(builder, self.genome, addresses.__getitem__)
        return Template(builder.build_genome(outputs, ["y"]), self.column_count), constants

    def substitute_values(self, values: Sequence[float | None], output_name: str) -> Genome:
        """The formula with these parameters. One that is None remains an input, after the columns."""
        kept = [name for name, value in zip(self.parameter_names, values, strict=True) if value is None]
        builder = FormulaBuilder([*self.column_names, *kept])

        def get_address(address: int) -> int:
            value = None if address < self.column_count else values[address - self.column_count]
            return (
                list(builder.input_names).index(self.genome.input_names[address])
                if value is None
                else builder.add_constant(value)
            )

        return builder.build_genome(copy_graph(builder, self.genome, get_address), [output_name])


def _generate_names(prefix: str, count: int, reserved: Sequence[str]) -> list[str]:
    names = (f"{prefix}{index}" for index in range(1, count + len(reserved) + 1))
    return [name for name in names if name not in reserved][:count]


def _add_constant(
    builder: FormulaBuilder, parameters: Sequence[float], first_address: int, value: float
) -> int:
    return first_address + parameters.index(value) if value in parameters else builder.add_constant(value)

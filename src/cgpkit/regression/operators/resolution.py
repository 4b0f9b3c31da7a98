"""From the `functions` of a fit to text: built-in functions' names, and definitions of users' operators."""

import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from cgpkit.genome.functions import parse_function_names
from cgpkit.jit.user_code import get_function_name
from cgpkit.regression.functions import DEFAULT_FUNCTIONS, FUNCTION_ALIASES, OPERATIONS
from cgpkit.regression.operators.definition import (
    ARGUMENTS,
    UserOperation,
    format_definition,
    is_definition,
    parse_definition,
    require_label,
)
from cgpkit.regression.operators.opcodes import MAX_OPERATORS
from cgpkit.regression.operators.tracing import TracingError, trace_function
from cgpkit.utils.errors import InputError, require_choice

type FunctionList = str | Iterable[str | Callable[..., float]] | None

# Protected functions are discontinuous, and interval arithmetic excludes poles without them.
_SEARCHABLE = [name for name in OPERATIONS if name not in ("pdiv", "plog")]
_ALIASES = FUNCTION_ALIASES | {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "^": "pow"}
_PROBE_VALUES = (0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0)
_RANDOM_PROBE_COUNT = 300
# A translation such as exp(x) - 1 for expm1(x) loses digits.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-7, 1e-10


def resolve_functions(functions: FunctionList) -> tuple[str, ...]:
    """The names of the functions that a fit may use. That of a user's operator is its definition."""
    if functions is None:
        return DEFAULT_FUNCTIONS
    if isinstance(functions, Iterable) and not isinstance(functions, str):
        functions = list(functions)
    names = tuple(
        name if is_definition(name) else require_choice("function", _ALIASES.get(name, name), _SEARCHABLE)
        for name in parse_function_names(replace_callables(functions))
    )
    labels = Counter(parse_definition(name).label for name in dict.fromkeys(filter(is_definition, names)))
    for label, count in labels.items():
        if count > 1:
            raise InputError(f"functions has {count} different operators named {label}; rename one")
    if len(labels) > MAX_OPERATORS:
        raise InputError(
            f"functions may have at most {MAX_OPERATORS} operators of your own, not {len(labels)}"
        )
    return names


def replace_callables(functions: Any) -> Any:
    """`functions` with each callable as its definition, which can be unpickled without the user's code."""
    if isinstance(functions, Collection) and any(map(callable, functions)):
        return [define_operator(item) if callable(item) else item for item in functions]
    return functions


def define_operator(function: Callable[..., float]) -> str:
    """Translate a node function or a plain one, with its current globals, and check the result."""
    function = getattr(function, "py_func", function)
    require_label(label := get_function_name(function).lower())
    if not 1 <= (arity := _count_arguments(function)) <= len(ARGUMENTS):
        raise InputError(
            f"the operator {label} takes {arity} arguments, but one in a formula must take 1 or 2"
        )
    try:
        with np.errstate(all="ignore"):
            operation = parse_definition(format_definition(label, trace_function(function, arity)))
            _verify_translation(function, operation)
    except InputError:
        raise
    except Exception as error:
        reason = error if isinstance(error, TracingError) else f"raises {error!r:.200}"
        raise InputError(
            f"the operator {label} cannot be stored in a formula: it {reason}. "
            "Write it with arithmetic, conditions and the elementary functions of math or NumPy"
        ) from error
    return operation.name


def _count_arguments(function: Callable[..., float]) -> int:
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise InputError(
            f"the operator {get_function_name(function)} has no signature; wrap it in def"
        ) from None
    return sum(item.default is item.empty and item.kind < item.VAR_POSITIONAL for item in parameters)


def _verify_translation(function: Callable[..., float], operation: UserOperation) -> None:
    """Compare the two at random points, and at the definition's constants, where branches may change."""
    constants = {
        item for step in operation.steps.values() for item in step.operands if isinstance(item, float)
    }
    special = [*_PROBE_VALUES, *sorted(value for value in constants if 1e-3 <= abs(value) <= 1e3)[:16]]
    random, shape = np.random.default_rng(0), (_RANDOM_PROBE_COUNT, operation.arity)
    scattered = random.choice([-1.0, 1.0], shape) * 10 ** random.uniform(-3, 3, shape)
    points = np.vstack([list(itertools.product(special, repeat=operation.arity)), scattered])
    for point, translated in zip(points, operation.value(np, points[:, 0], points[:, -1]), strict=True):
        try:
            expected = float(function(*point))
        except (
            ArithmeticError,
            TypeError,
            ValueError,
        ):  # outside its domain, `math` raises and `**` is complex
            continue
        if not math.isfinite(expected):
            continue
        if not math.isclose(translated, expected, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE):
            raise TracingError(
                f"returns {expected} for {point.tolist()}, but its translation gives {translated}"
            )

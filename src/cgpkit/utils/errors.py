"""The error for bad input, and the checks of arguments at the API boundary."""

import difflib
import math
import numbers
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An argument or a file is wrong. The message says which, and what would be right."""

    prefix_separator = ":"


@contextmanager
def prefix_errors(context: object) -> Iterator[None]:
    """Start the message of any `InputError` with `context`, such as a file's path."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}{error.prefix_separator} {error}") from None


def make_unknown_name_error(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    names = list(known)
    by_lower = {one.lower(): one for one in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f"did you mean {by_lower[nearest[0]]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def require_choice(kind: str, name: object, known: Iterable[str]) -> str:
    names = list(known)
    if not isinstance(name, str) or name not in names:
        raise make_unknown_name_error(kind, name, names)
    return name


def require_integer(name: str, value: object, lowest: int, highest: int = 2**62) -> int:
    """`value` as an int. A whole float is accepted, since people write budgets as 1e7."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if int(value) < lowest:
        raise InputError(f"{name} must be at least {lowest:,}, not {int(value):,}")
    if int(value) > highest:
        raise InputError(f"{name} must be at most {highest:,}, not {int(value):,}")
    return int(value)


def require_number(name: str, value: object, above: float = -math.inf, at_most: float = math.inf) -> float:
    """`value` as a finite float that is greater than `above` and no greater than `at_most`."""
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        value = math.inf
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r:.60}")
    if float(value) <= above:
        raise InputError(f"{name} must be more than {above:g}, not {value}")
    if float(value) > at_most:
        raise InputError(f"{name} must be at most {at_most:g}, not {value}")
    return float(value)


def require_boolean(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)

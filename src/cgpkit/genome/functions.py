"""A node function as a genome stores it. Each domain adds the value and the exports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cgpkit.utils.errors import InputError, require_choice

LABEL_SEPARATOR = ": "
"""A function's name may continue, after this, with its definition."""


@dataclass(frozen=True)
class Function:
    """A node function's name, and how many of the node's connections it reads."""

    name: str
    arity: int

    @property
    def label(self) -> str:
        """The name to display, without a definition."""
        return get_label(self.name)


def get_label(name: str) -> str:
    return name.partition(LABEL_SEPARATOR)[0]


def parse_function_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the names in a list or in text such as "AND, or"."""
    items = names.replace(",", " ").split() if isinstance(names, str) else names
    if not isinstance(items, Iterable):
        raise InputError(f"functions must be a list of names, not {names!r}")
    normalized = tuple(str(name).strip().lower() for name in items)
    if not normalized:
        raise InputError("functions must name at least one function")
    return normalized


def select_functions[AnyFunction: Function](
    names: str | Iterable[str], registry: Mapping[str, AnyFunction]
) -> tuple[AnyFunction, ...]:
    return tuple(registry[require_choice("function", name, registry)] for name in parse_function_names(names))

"""Opcodes for users' operators. Masks have room for only a few, so each fit assigns its own.

The assignment is a context variable: concurrent fits in other threads do not see it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cgpkit.regression.functions import OPCODES
from cgpkit.regression.operators.definition import UserOperation, is_definition, parse_definition

FIRST_USER_OPCODE = len(OPCODES)
MAX_OPERATORS = 12
"""With the built-in functions, these fit the 40 bits that a mask of traits has for opcodes."""

_operators: ContextVar[tuple[UserOperation, ...]] = ContextVar("operators", default=())


@contextmanager
def assign_opcodes(functions: Iterable[str]) -> Iterator[None]:
    """Give opcodes to the operators in a result of `resolve_functions`. Create and run a search within it."""
    with _operators.set(tuple(map(parse_definition, dict.fromkeys(filter(is_definition, functions))))):
        yield


def get_assigned_operators() -> tuple[UserOperation, ...]:
    """In the order of their opcodes, from FIRST_USER_OPCODE on."""
    return _operators.get()


def get_opcode_names() -> list[str]:
    """The name of the function that has each opcode."""
    return [*OPCODES, *(operator.name for operator in _operators.get())]


def get_opcode(name: str) -> int:
    """The opcode of a built-in function, or of an operator by its definition or label. Raises KeyError."""
    for code, operator in enumerate(_operators.get(), FIRST_USER_OPCODE):
        if name in (operator.name, operator.label):
            return code
    return OPCODES[name]

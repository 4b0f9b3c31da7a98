"""One-bit registers: the latches of BLIF and AIGER, and the flip-flops that Yosys writes."""

import re
from dataclasses import dataclass
from functools import cached_property

from cgpkit.utils.errors import InputError

UNKNOWN = 3

# For each family of Yosys cells, the possible meanings of the letters in a cell's name: the polarity of the
# clock (C), enable (E), reset (R), set (S) or load (L) pin, or the reset value (V).
_LETTER_ROLES = {
    "FF": ("",),
    "DFF": ("C", "CRV"),
    "DFFE": ("CE", "CRVE"),
    "SDFF": ("CRV",),
    "SDFFE": ("CRVE",),
    "SDFFCE": ("CRVE",),
    "DFFSR": ("CSR",),
    "DFFSRE": ("CSRE",),
    "ALDFF": ("CL",),
    "ALDFFE": ("CLE",),
    "DLATCH": ("E", "ERV"),
    "DLATCHSR": ("ESR",),
    "SR": ("SR",),
}
# Each type of .latch, with the equivalent Yosys cell.
LATCH_TYPES = {"re": "$_DFF_P_", "fe": "$_DFF_N_", "ah": "$_DLATCH_P_", "al": "$_DLATCH_N_", "as": None}


def parse_register_type(name: str) -> tuple[str, dict[str, int]] | None:
    """Return a Yosys register's family and its polarities by role, or None for any other `name`."""
    if match := re.fullmatch(r"\$_([A-Z]+)_(?:([NP01]+)_)?", name):
        family, letters = match.groups("")
        for roles in _LETTER_ROLES.get(family, ()):
            if re.fullmatch("".join("[01]" if role == "V" else "[NP]" for role in roles), letters):
                return family, {role: int(letters[index] in "P1") for index, role in enumerate(roles)}
    return None


@dataclass(frozen=True)
class Register:
    """A latch or a flip-flop that holds one bit.

    Attributes:
        kind: A Yosys cell such as "$_DFFE_PN0P_"; or a type of .latch, such as "re"; or "" for a latch
            on the implicit clock.
        initial: 0, 1, 2 for don't-care, or 3 for unknown. Only a .latch can have 2.
    """

    kind: str = ""
    initial: int = UNKNOWN

    def __post_init__(self) -> None:
        is_known = self.kind in ("", *LATCH_TYPES) or parse_register_type(self.kind)
        if not is_known or self.initial not in (range(4) if self.is_latch else (0, 1, UNKNOWN)):
            raise InputError(f"there is no register {self.kind!r} with the initial value {self.initial!r}")

    @property
    def is_latch(self) -> bool:
        """Whether BLIF writes it as .latch."""
        return not self.kind.startswith("$")

    @cached_property
    def behaviour(self) -> tuple[str, dict[str, int]] | None:
        """The family and the polarities, or None if no clock edge or level is specified."""
        parsed = parse_register_type(LATCH_TYPES.get(self.kind) or self.kind)
        return parsed if parsed and parsed[1] else None

    @cached_property
    def pins(self) -> tuple[str, ...]:
        """The input pins: the data pins, then the control pins."""
        family, polarities = self.behaviour or ("", {"C": 1} if self.kind == "as" else {})
        data_pins = ("D", "AD") if "L" in polarities else ("D",)
        control_pins = tuple(role for role in polarities if role != "V")
        return control_pins if family == "SR" else data_pins + control_pins

    @cached_property
    def clock_pins(self) -> tuple[str, ...]:
        """The clock, or else a latch's enable, if there is one."""
        return tuple(pin for pin in ("C", "E") if pin in self.pins)[:1]

    @cached_property
    def asynchronous_pins(self) -> tuple[str, ...]:
        """The pins at which a glitch can change the stored value."""
        if self.kind.startswith("$_SDFF"):
            return ("C",)
        synchronous_pins = ("D", "AD", "E") if "C" in self.pins else ("D", "AD")
        return tuple(pin for pin in self.pins if pin not in synchronous_pins)

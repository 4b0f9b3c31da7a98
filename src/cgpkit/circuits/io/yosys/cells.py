"""The types of Yosys's cells, and the marks that cgpkit adds to a netlist."""

import re
from collections.abc import Iterator

from cgpkit.circuits.io.yosys.process import Json, Net
from cgpkit.circuits.networks.gates import GATES

REGISTER_MARK = "cgpkit_register"
"""The attribute of a variable that was declared as a register."""
TRISTATE_PREFIX = "cgpkit_tristate"
"""Prefixed to the type of a multiplexer that can pass z, which hides it from every pass."""
PROBE = "cgpkit_probe"
"""The type of a cell that reads a kept wire, so that no pass changes that wire's function."""

GATE_CELLS = {
    "$_BUF_": (GATES["buf"], "A"),
    "$_NOT_": (GATES["not"], "A"),
    "$_AND_": (GATES["and"], "AB"),
    "$_NAND_": (GATES["nand"], "AB"),
    "$_OR_": (GATES["or"], "AB"),
    "$_NOR_": (GATES["nor"], "AB"),
    "$_XOR_": (GATES["xor"], "AB"),
    "$_XNOR_": (GATES["xnor"], "AB"),
    "$_ANDNOT_": (GATES["andnot"], "AB"),
    "$_ORNOT_": (GATES["ornot"], "AB"),
    "$_MUX_": (GATES["mux"], "ABS"),
}
"""The cells that become nodes: the gate type, and the pin of each fanin. The output pin is Y."""

OPAQUE_CELLS = {
    "$mem_v2": "memory",
    "$print": "print statement",
    "$pow": "power operator",
    **dict.fromkeys(("$check", "$assert", "$assume", "$cover"), "assertion"),
    **dict.fromkeys((f"{TRISTATE_PREFIX}$mux", f"{TRISTATE_PREFIX}$pmux"), "tri-state driver"),
}
"""The built-in cells that are written back unchanged, with their descriptions."""

# Attributes that Yosys or cgpkit adds, or that only direct the parser.
_INTERNAL_ATTRIBUTES = {
    *(
        "src",
        "hdlname",
        "scopename",
        "init",
        "top",
        "unused_bits",
        "dynports",
        "cells_not_processed",
        "nosync",
        "reg",
    ),
    *("module_not_derived", "single_bit_vector", "wiretype", "enum_type", "enum_base_type", "mem2reg"),
    *("nomem2reg", "force_downto", "force_upto", "defaultvalue", "wand", "wor", REGISTER_MARK),
}


def is_black_box(module: Json) -> bool:
    return any("1" in module["attributes"].get(name, "") for name in ("blackbox", "whitebox"))


def is_storage(cell_type: str) -> bool:
    """Whether `cell_type` is a word-level register or latch."""
    return bool(re.fullmatch(r"\$(\w*ff\w*|\w*latch\w*|sr)", cell_type))


def get_user_attributes(item: Json) -> dict[str, str]:
    """Return the attributes of a module, a cell or a wire that come from the source."""
    return {
        name: value
        for name, value in item["attributes"].items()
        if name not in _INTERNAL_ATTRIBUTES and not name.startswith("enum_value_")
    }


def iter_pins(cell: Json) -> Iterator[tuple[str, str, list[Net]]]:
    """Yield the name, the direction and the nets of each connected port of `cell`."""
    directions = cell.get("port_directions", {})
    for port, nets in cell["connections"].items():
        yield port, directions.get(port, "output" if port == "Y" else "input"), nets


def is_clock_pin(cell: Json, port: str) -> bool:
    """Whether `port` of a built-in word-level cell is a clock, a trigger or a latch's enable."""
    return port in ("CLK", "RD_CLK", "WR_CLK", "TRG") or (port == "EN" and "latch" in cell["type"])


def is_asynchronous_pin(cell: Json, port: str) -> bool:
    """Whether a glitch at `port` of a built-in word-level cell can have a lasting effect."""
    parameters = cell["parameters"]
    if OPAQUE_CELLS.get(cell["type"]) in ("print statement", "assertion"):
        return port == "TRG" or "1" not in parameters.get("TRG_ENABLE", "")
    if port.startswith("WR_") and "0" in parameters["WR_CLK_ENABLE"]:
        return True
    return is_clock_pin(cell, port) or port in ("ARST", "RD_ARST", "SET", "CLR", "ALOAD")


def describe_net(module: Json, net: Net) -> str:
    """Return the name of `net` for a message, preferring a name from the source."""
    wires = [(name, wire) for name, wire in module["netnames"].items() if net in wire["bits"]]
    if not wires:
        return "an unnamed wire"
    name, wire = min(wires, key=lambda item: (item[1]["hide_name"], item[0].count(".")))
    return "an unnamed wire" if wire["hide_name"] else repr(get_bit_name(name, wire, wire["bits"].index(net)))


def is_vector(wire: Json) -> bool:
    return len(wire["bits"]) > 1 or bool(wire.get("offset")) or "single_bit_vector" in wire["attributes"]


def get_index(wire: Json, position: int) -> int:
    """Return the subscript of the bit at `position`, counted from the least significant bit."""
    offset: int = wire.get("offset", 0)
    return offset + (len(wire["bits"]) - 1 - position if wire.get("upto") else position)


def get_bit_name(name: str, wire: Json, position: int) -> str:
    return f"{name}[{get_index(wire, position)}]" if is_vector(wire) else name

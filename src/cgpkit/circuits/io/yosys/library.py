"""Library cells in Yosys: port declarations for them, and the pins of their instances."""

import re

from cgpkit.circuits.io.verilog_syntax import escape_identifier
from cgpkit.circuits.io.yosys.process import Json, Net, Workspace, to_verilog_name
from cgpkit.circuits.networks.cell_descriptions import CellDescription
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.instances import group_buses
from cgpkit.utils.errors import InputError

# Liberty gives pins no order. This is each stub's first port, so only a positional connection reaches it.
_POSITIONAL_PORT = "cgpkit_positional"
_SAFE_NAME = re.compile(r'(?!.*/[/*])[^\s\x00-\x1f\x7f-\U0010ffff`"]+')


def stage_stubs(workspace: Workspace, library: CellLibrary | None) -> list[str]:
    """Return the arguments of a last `read_verilog`, which replaces any module that has a cell's name."""
    if library is None or not library.descriptions:
        return []
    stubs = [
        _render_stub(description)
        for description in library.descriptions.values()
        if all(map(_SAFE_NAME.fullmatch, [description.name, *(pin.name for pin in description.pins)]))
    ]
    return [f"-overwrite {workspace.write('stubs.v', ''.join(stubs))}"]


def _render_stub(description: CellDescription) -> str:
    directions = {pin.name: pin.direction for pin in description.pins}
    ports = [f"input {_POSITIONAL_PORT}"]
    for port, members in group_buses(description).items():
        ports.append(f"{directions[members[0]]} [{len(members) - 1}:0] {escape_identifier(port)}")
    return f"(* blackbox *) module {escape_identifier(description.name)} ({', '.join(ports)});\nendmodule\n"


def get_description(library: CellLibrary | None, cell: Json) -> CellDescription | None:
    """Return the library cell that `cell` instantiates, if any."""
    return library.descriptions.get(to_verilog_name(cell["type"])) if library else None


def get_pin_nets(name: str, cell: Json, description: CellDescription) -> dict[str, Net]:
    """Return the net at each connected pin of the instance `name`."""
    connections = {to_verilog_name(port): nets for port, nets in cell["connections"].items()}
    if _POSITIONAL_PORT in connections or "$1" in connections:
        raise InputError(
            f"the instance {name!r} of {description.name!r} connects its pins by position, "
            "but a library gives pins no order; connect them by name"
        )
    return {
        pin: net
        for port, members in group_buses(description).items()
        for pin, net in zip(reversed(members), connections.get(port, ()), strict=False)
    }

"""Replacing a lowered module's registers with a library's flip-flops, as Yosys's `dfflibmap` does."""

import logging
from collections import Counter
from itertools import count

from cgpkit.circuits.io.yosys.cells import REGISTER_MARK, get_bit_name
from cgpkit.circuits.io.yosys.process import Json, Net
from cgpkit.circuits.networks.cell_descriptions import CellDescription
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.registers import parse_register_type
from cgpkit.utils.formatting import format_count

_log = logging.getLogger("cgpkit")

_FAMILIES = ("DFF", "DFFE", "SDFF", "SDFFE", "SDFFCE")


def map_registers(module: Json, library: CellLibrary) -> None:
    """Edit the JSON `module`. Enables and synchronous resets become gates.

    A register stays behavioural, with a warning, if it has an initial value or no flip-flop matches it.
    """
    wires = module["netnames"]
    initialized = {
        net
        for wire in wires.values()
        for net, value in zip(wire["bits"], reversed(wire["attributes"].get("init", "")), strict=False)
        if value in "01"
    }
    names = {
        net: get_bit_name(name, wire, position)
        for name, wire in sorted(wires.items())
        if REGISTER_MARK in wire["attributes"] and not wire["hide_name"]
        for position, net in enumerate(wire["bits"])
    }
    mapper, reasons = _RegisterMapper(module, library), Counter[str]()
    for key, cell in sorted(module["cells"].items()):
        if parse_register_type(cell["type"]):
            output = cell["connections"]["Q"][0]
            if output in initialized:
                reasons["a library cell cannot hold an initial value"] += 1
            elif not mapper.replace_register(key, f"{names.get(output, f'state{output}')}_reg"):
                reasons[f"no usable flip-flop in {library.name} implements {cell['type']}"] += 1
    for reason, bit_count in reasons.items():
        _log.warning("Left %s behavioural: %s.", format_count(bit_count, "register bit"), reason)


class _RegisterMapper:
    def __init__(self, module: Json, library: CellLibrary) -> None:
        self._cells, self._wires = module["cells"], module["netnames"]
        nets = [net for wire in self._wires.values() for net in wire["bits"] if isinstance(net, int)]
        self._new_nets = count(max(nets, default=1) + 1)
        usable = [one for one in library.other_cells.values() if one.flip_flop and library.is_allowed(one)]
        self._candidates = sorted(usable, key=lambda one: (one.area, one.name))

    def replace_register(self, key: str, name: str) -> bool:
        """Replace the cell `key` with an instance called `name`, and return whether that was possible."""
        parsed = parse_register_type(self._cells[key]["type"])
        assert parsed
        family, polarities = parsed
        pins = {pin: nets[0] for pin, nets in self._cells[key]["connections"].items()}
        reset_value = polarities.get("V") if family in ("DFF", "DFFE") else None
        description = self._select_cell(polarities["C"], reset_value) if family in _FAMILIES else None
        if description is None:
            return False
        flip_flop = description.flip_flop
        assert flip_flop
        data = pins["D"]
        for pin in "RE" if family == "SDFFCE" else "ER":  # by rising priority
            if pin == "E" and pin in pins:
                data = self._add_mux(pins["Q"], data, pins[pin], polarities[pin])
            elif pin == "R" and family.startswith("SDFF"):
                data = self._add_mux(data, str(polarities["V"]), pins[pin], polarities[pin])
        connections = {flip_flop.clock[0]: pins["C"], flip_flop.data: data, flip_flop.output: pins["Q"]}
        for value, control in enumerate((flip_flop.clear, flip_flop.preset)):
            if control and value != reset_value:
                connections[control[0]] = str(1 - control[1])
            elif control:
                is_same = control[1] == polarities["R"]
                connections[control[0]] = pins["R"] if is_same else self._add_gate("$_NOT_", A=pins["R"])
        del self._cells[key]
        while name in self._cells or name in self._wires:
            name += "_"
        self._add_cell(name, description.name, connections)
        return True

    def _select_cell(self, clock_edge: int, reset_value: int | None) -> CellDescription | None:
        """Return the smallest flip-flop for `clock_edge`. An inverted clock would add skew."""
        for description in self._candidates:
            flip_flop = description.flip_flop
            assert flip_flop
            has_reset = reset_value is None or (flip_flop.clear, flip_flop.preset)[reset_value]
            if flip_flop.clock[1] == clock_edge and has_reset:
                return description
        return None

    def _add_mux(self, inactive: Net, active: Net, select: Net, polarity: int) -> Net:
        low, high = (inactive, active) if polarity else (active, inactive)
        return self._add_gate("$_MUX_", A=low, B=high, S=select)

    def _add_gate(self, cell_type: str, **inputs: Net) -> Net:
        output = next(self._new_nets)
        self._add_cell(f"$cgpkit${output}", cell_type, inputs | {"Y": output})
        return output

    def _add_cell(self, name: str, cell_type: str, pins: dict[str, Net]) -> None:
        connections = {pin: [net] for pin, net in pins.items()}
        self._cells[name] = {"type": cell_type, "attributes": {}, "connections": connections}

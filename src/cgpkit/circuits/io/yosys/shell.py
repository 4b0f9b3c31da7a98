"""A module's shell: its Verilog without the gates. Yosys renders the opaque cells, such as memories."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cgpkit.circuits.io import names
from cgpkit.circuits.io.verilog_syntax import escape_identifier, is_bits, render_attributes, render_constant
from cgpkit.circuits.io.yosys import cells
from cgpkit.circuits.io.yosys.process import Json, Workspace, to_rtlil_name, to_verilog_name
from cgpkit.circuits.networks.design import WireBit

type Connection = WireBit | str
"""A wire's bit, or one of the constants "0", "1", "x" and "z"."""


class Shell:
    """Collects a module's declarations, direct connections and opaque cells.

    Args:
        reserved_names: The names of the module's wires, cells and parameters.
        is_structural: Leave out parameters, `signed` and the arrays for testbenches, which OpenSTA rejects.

    Attributes:
        wire_prefix: A prefix for the gates' wires that collides with no other name.
        instance_prefix: The same for the instances of cells.
        initial_values: The bits of each `reg`'s initial value, from the least significant.
    """

    def __init__(self, reserved_names: Sequence[str], *, is_structural: bool = False) -> None:
        self._is_structural = is_structural
        self.instance_prefix = names.choose_wire_prefix(reserved_names, "g")
        self.wire_prefix = names.choose_wire_prefix(reserved_names)
        self.initial_values: dict[str, list[str]] = {}
        self._pin_prefix = names.choose_wire_prefix(reserved_names, "pin")
        self._reserved_names = set(reserved_names)
        self._wires: dict[str, tuple[Json, Mapping[str, str]]] = {}
        self._assignments: list[str] = []
        self._cells: list[str] = []

    def declare_wire(self, name: str, wire: Json, attributes: Mapping[str, str]) -> None:
        self._wires[name] = (wire | {"signed": 0} if self._is_structural else wire), attributes

    def create_wire(self, name: str | None = None, attributes: Mapping[str, str] | None = None) -> WireBit:
        """Declare a new scalar wire, with a name that starts with `name` if that is given."""
        name = name or f"{self._pin_prefix}{len(self._wires)}"
        while name in self._reserved_names or name in self._wires:
            name += "_"
        self.declare_wire(name, {"bits": [None], "attributes": {}}, attributes or {})
        return self.get_bit(name, 0)

    def get_bit(self, name: str, position: int) -> WireBit:
        expression = cells.get_bit_name(_escape(name), self._wires[name][0], position)
        return WireBit(name, position, expression)

    def connect(self, target: WireBit, source: Connection) -> None:
        expression = f"1'b{source}" if isinstance(source, str) else source.expression
        self._assignments.append(f"  assign {target.expression} = {expression};")

    def add_cell(
        self,
        header: str,
        attributes: Mapping[str, str],
        connections: Mapping[str, Sequence[Connection]],
    ) -> None:
        """Add an opaque cell, whose `header` is its RTLIL up to the last parameter."""
        for name, value in attributes.items():
            literal = f"{len(value)}'{value}" if is_bits(value) else render_constant(value)
            self._cells.append(f"attribute {to_rtlil_name(name)} {literal}")
        self._cells.append(header)
        for port, bits in connections.items():
            chunks = [
                f"1'{bit}" if isinstance(bit, str) else f"{to_rtlil_name(bit.wire)} [{bit.position}]"
                for bit in reversed(bits)
            ]
            self._cells.append(f"connect {to_rtlil_name(port)} {{ {' '.join(chunks)} }}")
        self._cells.append("end")

    def render(self, workspace: Workspace, name: str, module: Json, parameter_lines: Iterable[str]) -> str:
        """Return the shell of `module`, which is Yosys's JSON from before any optimization."""
        header = ",\n    ".join(names.wrap_list([_escape(port) for port in module["ports"]]))
        lines = [f"{render_attributes(cells.get_user_attributes(module))}module {_escape(name)} ({header});"]
        if not self._is_structural:
            lines += parameter_lines
        for wire_name, (wire, attributes) in self._wires.items():
            prefix, declaration = render_attributes(attributes), _render_range(wire) + _escape(wire_name)
            if port := module["ports"].get(wire_name):
                lines.append(f"  {prefix}{port['direction']} {declaration};")
                prefix = ""
            if initial := "".join(reversed(self.initial_values.get(wire_name, []))):
                value = f" = {len(initial)}'b{initial}" if initial.strip("x") else ""
                lines.append(f"  {prefix}reg {declaration}{value};")
            elif not port:
                lines.append(f"  {prefix}wire {declaration};")
        arrays = [] if self._is_structural else self._render_arrays()
        return "\n".join([*lines, *self._assignments, *arrays, *self._render_cells(workspace)])

    def _render_arrays(self) -> list[str]:
        """Yosys splits an array with an asynchronous reset into registers. Let testbenches still read it."""
        arrays: dict[str, dict[int, str]] = defaultdict(dict)
        for name, (wire, _) in self._wires.items():
            match = re.fullmatch(r"([A-Za-z_]\w*)\[(\d+)\]", name, re.ASCII)
            if match and cells.REGISTER_MARK in wire["attributes"] and match[1] not in self._reserved_names:
                arrays[match[1]][int(match[2])] = name
        lines = []
        for name, words in arrays.items():
            bit_range = _render_range(self._wires[words[min(words)]][0])
            lines.append(f"  wire {bit_range}{_escape(name)} [{min(words)}:{max(words)}];")
            lines += [
                f"  assign {_escape(name)}[{index}] = {_escape(word)};" for index, word in words.items()
            ]
        return ["`ifndef SYNTHESIS", *lines, "`endif"] if lines else []

    def _render_cells(self, workspace: Workspace) -> list[str]:
        if not self._cells:
            return []
        wires = [
            f"wire width {len(wire['bits'])} offset {wire.get('offset', 0)} "
            f"{'upto ' if wire.get('upto') else ''}{to_rtlil_name(name)}"
            for name, (wire, _) in self._wires.items()
        ]
        rtlil = workspace.write("cells.il", "\n".join(["module \\shell", *wires, *self._cells, "end", ""]))
        workspace.run([f"read_rtlil {rtlil}", f"write_verilog {workspace.prefix}/cells.v"])
        body = workspace.read("cells.v").partition("module shell")[2].rpartition("endmodule")[0]
        declared = set(map(to_verilog_name, self._wires))

        def is_redundant(line: str) -> bool:
            match = re.fullmatch(r"  wire (?:\[\S+\] )?\\?(\S+) ?;", line)
            return bool(match and match[1] in declared)

        return [line for line in body.rstrip("\n").split("\n")[1:] if not is_redundant(line)]


def _escape(name: str) -> str:
    return escape_identifier(to_verilog_name(name))


def _render_range(wire: Json) -> str:
    indices = f"[{cells.get_index(wire, len(wire['bits']) - 1)}:{cells.get_index(wire, 0)}] "
    return ("signed " if wire.get("signed") else "") + (indices if cells.is_vector(wire) else "")


def render_parameters(
    parameters: Iterable[str],
    values: Mapping[str, str],
    is_signed: Mapping[str, bool],
    overrides: Mapping[str, str],
) -> list[str]:
    """Declare each parameter, and make any other value instantiate a module that does not exist.

    Args:
        values: Yosys's constant for each parameter that is not real.
        is_signed: Has an entry for each parameter with a range, to which an override is converted.
        overrides: The literals that the options set.
    """
    declarations = []
    checks: list[str] = []
    for name in parameters:
        if name in values:
            data_type, value, operator = "", render_constant(values[name]), "!=="
            if name in is_signed and is_bits(values[name]):
                data_type = f"{'signed ' if is_signed[name] else ''}[{len(values[name]) - 1}:0] "
        elif name in overrides:
            data_type, value, operator = "real ", overrides[name], "!="
        else:  # Yosys does not report a real value, so that gets a sentinel and any override is an error
            data_type, value, operator = "", "-2147483647", "!="
        missing_module = _escape(f"parameter_{to_verilog_name(name)}_was_fixed_by_cgpkit")
        declarations.append(f"  parameter {data_type}{_escape(name)} = {value};")
        instance = f"{missing_module} cgpkit_parameter_error_{len(checks)} ();"
        checks.append(f"    if ({_escape(name)} {operator} {value}) {instance}")
    return [*declarations, "  generate", *checks, "  endgenerate"] if checks else []

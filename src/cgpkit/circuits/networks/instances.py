"""The instances of library cells that a search leaves as they are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cgpkit.circuits.networks.cell_descriptions import CellDescription
from cgpkit.circuits.networks.cells import Cell

type Attributes = tuple[tuple[str, str], ...]
"""Names and values. As in Yosys's JSON, a value is a string of bits, or else text."""


@dataclass(frozen=True)
class Instance:
    """A named instance of a library cell."""

    name: str
    description: CellDescription = field(hash=False, repr=False)
    attributes: Attributes = ()

    @property
    def is_protected(self) -> bool:
        """Whether it has the attribute `keep` or `dont_touch`, with a true value."""
        return any(
            name.lower() in ("keep", "dont_touch") and value.strip("0 ").lower() not in ("", "false", "no")
            for name, value in self.attributes
        )


@dataclass(frozen=True)
class BoundaryInstance:
    """An instance at which the logic is cut: a register, a clock gate, a tri-state cell, a pad or a macro.

    Attributes:
        endpoints: The index of the netlist output that each connected input pin reads, by the pin's name.
        startpoints: The index of the netlist input that each connected output pin drives.
    """

    instance: Instance
    endpoints: Mapping[str, int] = field(hash=False)
    startpoints: Mapping[str, int] = field(hash=False)


class FixedCell(Cell):
    """One output of an instance that a search must neither replace nor remove.

    Two are equal only if they are the same output of the same instance. Those with the same `name` have the
    same function, area, capacitances and arcs.

    Attributes:
        instance: The instance, whose description has all outputs.
        is_primary: This node has the instance's area and pin capacitances, and its fanins are the ones that
            are written. Each instance has exactly one such node.
    """

    is_fixed = True
    instance: Instance
    is_primary: bool

    def __init__(self, instance: Instance, cell: Cell, is_primary: bool = True) -> None:
        vars(self).update(vars(cell), instance=instance, is_primary=is_primary)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FixedCell) and (self.name, self.instance) == (other.name, other.instance)

    def __hash__(self) -> int:
        return hash((self.name, self.instance.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return FixedCell, (self.instance, Cell(self.description), self.is_primary)

    def __repr__(self) -> str:
        return f"<FixedCell {self.name} {self.instance.name}>"


def is_logic_cell(description: CellDescription) -> bool:
    """Whether the instances of a cell are nodes, and not `BoundaryInstance`s."""
    return description.kind in ("combinational", "multi_output")


def create_output_cell(description: CellDescription, pin_name: str, is_primary: bool) -> Cell:
    """Return one output of a multi-output cell. Unless `is_primary`, it has no area and adds no load."""
    inputs = description.input_pins
    if not is_primary:
        inputs = tuple(replace(pin, rise_capacitance=0.0, fall_capacitance=0.0) for pin in inputs)
    return Cell(
        CellDescription(
            f"{description.name}/{pin_name}{'' if is_primary else '/secondary'}",
            "combinational",
            description.area if is_primary else 0.0,
            (*inputs, *(pin for pin in description.output_pins if pin.name == pin_name)),
            tuple(arc for arc in description.arcs if arc.output_pin == pin_name),
            dont_use=True,
        )
    )


def list_clock_pins(description: CellDescription) -> set[str]:
    """Return the pins that are clocks by their attributes, or because a setup time refers to them."""
    flagged = {pin.name for pin in description.pins if pin.is_clock}
    return flagged | {constraint.clock_pin for constraint in description.constraints}


def list_asynchronous_pins(description: CellDescription) -> set[str]:
    """Return the pins at which a glitch can change a stored value, clocks included."""
    flagged = {pin.name for pin in description.pins if pin.is_asynchronous}
    recovering = {check.pin for check in description.constraints if check.kind.startswith("recovery")}
    return flagged | recovering | list_clock_pins(description)


def group_buses(description: CellDescription) -> dict[str, list[str]]:
    """Return the pins of each Verilog port, from the most significant bit."""
    ports: dict[str, list[str]] = {}
    for pin in description.pins:
        ports.setdefault(pin.name.partition("[")[0] or pin.name, []).append(pin.name)
    return ports


def list_descriptions(
    gates: Iterable[object], instances: Iterable[BoundaryInstance]
) -> list[CellDescription]:
    """Return the library cells that `gates` and `instances` instantiate, once each."""
    found = [one.instance.description for one in instances]
    for gate in gates:
        if isinstance(gate, Cell):
            found.append(gate.instance.description if isinstance(gate, FixedCell) else gate.description)
    return list({description.name: description for description in found}.values())

"""Liberty cell libraries with table-lookup delays (NLDM). Power, noise and wire loads are ignored."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cgpkit.circuits.io.formula_syntax import LIBERTY_PRECEDENCE, list_variables, parse_formula
from cgpkit.circuits.io.liberty_syntax import Group, parse_groups, split_values
from cgpkit.circuits.io.liberty_timing import TableReader
from cgpkit.circuits.io.parsing import quote
from cgpkit.circuits.networks.cell_descriptions import (
    CellDescription,
    CellKind,
    FlipFlop,
    Pin,
    SetupConstraint,
    TimingArc,
    Unateness,
)
from cgpkit.circuits.networks.cells import MAX_CELL_INPUTS
from cgpkit.circuits.networks.formula import tabulate_formula
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.utils.errors import InputError

_STATE_GROUPS = ("ff", "latch", "ff_bank", "latch_bank", "statetable")
_CLOCK_ATTRIBUTES = ("clocked_on", "clocked_on_also", "enable", "enable_also")
_DONT_USE_FLAGS = ("dont_use", "is_clock_cell", "is_isolation_cell", "is_level_shifter", "always_on")
_SETUP_KINDS = ("setup_rising", "setup_falling", "recovery_rising", "recovery_falling")
_DELAY_TABLES = ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
_UNATENESS: dict[str, Unateness] = {
    "positive_unate": "positive",
    "negative_unate": "negative",
    "non_unate": "non_unate",
}
_MAX_BUS_WIDTH = 1 << 16


def parse(text: str) -> list[CellDescription]:
    """Return the cells of every library in `text`."""
    libraries = [group for group in parse_groups(text) if group.kind == "library"]
    if not libraries:
        raise InputError("the file holds no Liberty `library` group")
    cells = []
    for library in libraries:
        tables = TableReader(library)
        cells += [_CellReader(library, tables, cell).read_cell() for cell in library.get_groups("cell")]
    return cells


class _CellReader:
    def __init__(self, library: Group, tables: TableReader, cell: Group) -> None:
        self._library, self._tables, self._cell = library, tables, cell
        self._bus_members: dict[str, list[str]] = {}
        self._pin_groups: dict[str, Group] = {}
        if not cell.name:
            raise cell.make_error("has no name")
        for name, group in self._iter_pin_groups():
            if self._pin_groups.setdefault(name, group) is not group:
                raise group.make_error(f"is defined twice in cell {quote(cell.name)}")
            if group.attributes.get("direction") not in ("input", "output", "inout", "internal"):
                raise group.make_error("needs a direction: input, output, inout or internal")
        self._inputs = [
            name for name, group in self._pin_groups.items() if group.attributes["direction"] == "input"
        ]

    def read_cell(self) -> CellDescription:
        cell = self._cell
        groups = self._pin_groups.items()
        pins = [self._read_pin(*item) for item in groups if item[1].attributes["direction"] != "internal"]
        arcs: list[TimingArc] = []
        constraints: list[SetupConstraint] = []
        for pin in pins:
            for timing in self._pin_groups[pin.name].get_groups("timing"):
                kind = timing.attributes.get("timing_type", "combinational")
                if kind in _SETUP_KINDS:
                    rise = self._tables.read_table(timing, "rise_constraint")
                    fall = self._tables.read_table(timing, "fall_constraint")
                    clocks = self._list_related_pins(timing, pin)
                    constraints += [SetupConstraint(pin.name, clock, kind, rise, fall) for clock in clocks]
                elif timing.get_groups(*_DELAY_TABLES[:2]):
                    arcs += self._read_arcs(timing, pin, kind)
        clock_names = self._list_state_pins(_CLOCK_ATTRIBUTES)
        clock_names |= {arc.input_pin for arc in arcs if arc.kind.endswith("_edge")}
        asynchronous_names = self._list_state_pins(("clear", "preset"))
        asynchronous_names |= {arc.input_pin for arc in arcs if arc.kind in ("clear", "preset")}
        pins = [replace(pin, is_clock=True) if pin.name in clock_names else pin for pin in pins]
        pins = [replace(pin, is_asynchronous=pin.name in asynchronous_names) for pin in pins]
        return CellDescription(
            cell.name,
            self._classify_cell(pins),
            cell.get_quantity("area") or 0.0,
            tuple(pins),
            tuple(arcs),
            tuple(constraints),
            # Without an area it would look free.
            dont_use=any(map(cell.get_flag, _DONT_USE_FLAGS)) or "area" not in cell.attributes,
            line=cell.line,
            flip_flop=self._read_flip_flop(),
        )

    def _read_flip_flop(self) -> FlipFlop | None:
        groups = self._cell.get_groups(*_STATE_GROUPS)
        if [group.kind for group in groups] != ["ff"] or "clocked_on_also" in groups[0].attributes:
            return None
        roles, attributes = ("next_state", "clocked_on", "clear", "preset"), groups[0].attributes
        literals = {role: _parse_literal(attributes[role]) for role in roles if role in attributes}
        state = [(name, 1) for name in split_values(groups[0].name)[:1]]
        outputs = [
            name
            for name, pin in self._pin_groups.items()
            if pin.attributes["direction"] == "output"
            and "three_state" not in pin.attributes
            and _parse_literal(pin.attributes.get("function", "")) in state
        ]
        data, clock = literals.get("next_state"), literals.get("clocked_on")
        if not (outputs and data and data[1] and clock) or self._bus_members:
            return None
        if sorted(literal[0] if literal else "" for literal in literals.values()) != sorted(self._inputs):
            return None
        return FlipFlop(data[0], outputs[0], clock, literals.get("clear"), literals.get("preset"))

    def _iter_pin_groups(self) -> Iterator[tuple[str, Group]]:
        """Yield each pin. A member of a bus or a bundle inherits its attributes and its timing."""
        for group in self._cell.get_groups("pin", "bus", "bundle"):
            if group.kind == "pin":
                yield from ((name, group) for name in _expand_names(group))
                continue
            members = self._bus_members[group.name] = self._list_members(group)
            overrides = {name: pin for pin in group.get_groups("pin") for name in _expand_names(pin)}
            for name in members:
                own = overrides.get(name, Group("pin", name, group.line))
                attributes, timings = group.attributes | own.attributes, group.get_groups("timing")
                yield name, Group("pin", name, own.line, attributes, timings + own.groups)

    def _list_members(self, bus: Group) -> list[str]:
        if bus.kind == "bundle":
            return split_values(bus.attributes.get("members", ""))
        for bus_type in self._cell.get_groups("type") + self._library.get_groups("type"):
            if bus_type.name == bus.attributes.get("bus_type"):
                first, last = bus_type.get_quantity("bit_from"), bus_type.get_quantity("bit_to")
                if first is None and last is None:
                    last = (bus_type.get_quantity("bit_width") or 1) - 1
                return _list_bits(bus, bus.name, int(first or 0), int(last or 0))
        raise bus.make_error("needs a bus_type that the library defines")

    def _read_pin(self, name: str, group: Group) -> Pin:
        direction: Any = group.attributes["direction"]
        scale = self._tables.capacitance_scale
        capacitance = group.get_quantity("capacitance")
        if capacitance is None:
            capacitance = self._library.get_quantity(f"default_{direction}_pin_cap") or 0.0
        capacitances = []
        for edge in ("rise", "fall"):
            # The longest path is timed with the upper end of a range.
            upper = group.get_numbers(f"{edge}_capacitance_range")[-1:]
            choices = [*upper, group.get_quantity(f"{edge}_capacitance"), capacitance]
            capacitances.append(scale * next(choice for choice in choices if choice is not None))
        limit = group.get_quantity("max_capacitance") or self._library.get_quantity("default_max_capacitance")
        function, text = None, group.attributes.get("function")
        if direction == "output" and text and len(self._inputs) <= MAX_CELL_INPUTS:
            unknown = [variable for variable in list_variables(text) if variable not in self._inputs]
            if not unknown:
                function = parse_formula(group.line, text, self._inputs, LIBERTY_PRECEDENCE)
            elif not self._may_read(unknown[0]):
                raise group.make_error(
                    f"has a function of {quote(unknown[0])}, which is not a pin of its cell"
                )
        limit = scale * limit if limit and direction != "input" else None
        rise, fall = capacitances
        return Pin(name, direction, rise, fall, limit, group.get_flag("clock"), function=function)

    def _may_read(self, name: str) -> bool:
        """Whether a function may read `name`, which is not an input."""
        groups = self._cell.get_groups(*_STATE_GROUPS, "memory")
        supplies = [group.name for group in self._cell.get_groups("pg_pin")]
        return bool(groups) or name in (*self._pin_groups, *self._bus_members, *supplies)

    def _list_state_pins(self, attributes: Sequence[str]) -> set[str]:
        groups = self._cell.get_groups(*_STATE_GROUPS)
        texts = [group.attributes.get(name, "") for group in groups for name in attributes]
        return set(list_variables(" ".join(texts)))

    def _list_related_pins(self, timing: Group, pin: Pin) -> list[str]:
        is_pairwise = "related_pin" in timing.attributes
        names = split_values(timing.attributes.get("related_pin" if is_pairwise else "related_bus_pins", ""))
        if not names:
            raise timing.make_error("has no related_pin")
        own_bus = next((members for members in self._bus_members.values() if pin.name in members), [])
        related = []
        for name in names:
            members = self._bus_members.get(name) or _expand_names(replace(timing, name=name))
            if is_pairwise and len(members) == len(own_bus):
                members = [members[own_bus.index(pin.name)]]
            related += members
        for name in related:
            if name not in self._pin_groups:
                raise timing.make_error(f"has the related_pin {quote(name)}, which is not a pin of its cell")
        return related

    def _read_arcs(self, timing: Group, pin: Pin, kind: str) -> Iterator[TimingArc]:
        tables = [self._tables.read_table(timing, name) for name in _DELAY_TABLES]
        for edge in range(2):
            if tables[edge] is None:
                tables[edge + 2] = None
            elif tables[edge + 2] is None and kind.startswith("combinational"):
                raise timing.make_error(f"has {_DELAY_TABLES[edge]}, but no {_DELAY_TABLES[edge + 2]}")
        sense = timing.attributes.get("timing_sense")
        if sense is not None and sense not in _UNATENESS:
            raise timing.make_error(f"has the timing_sense {quote(sense)}; expected {', '.join(_UNATENESS)}")
        rise_delay, fall_delay, rise_slew, fall_slew = tables
        condition = timing.attributes.get("when", "")
        for source in self._list_related_pins(timing, pin):
            unateness = _UNATENESS[sense] if sense else self._infer_unateness(pin, source)
            yield TimingArc(
                source, pin.name, unateness, rise_delay, fall_delay, rise_slew, fall_slew, kind, condition
            )

    def _infer_unateness(self, pin: Pin, source: str) -> Unateness:
        if pin.function is None or source not in self._inputs:
            return "non_unate"
        index, table = self._inputs.index(source), tabulate_formula(pin.function, len(self._inputs))
        column = get_input_columns(len(self._inputs))[index]
        low, high = table & ~column, (table & column) >> (1 << index)
        return "positive" if not low & ~high else "negative" if not high & ~low else "non_unate"

    def _classify_cell(self, pins: list[Pin]) -> CellKind:
        cell, outputs = self._cell, [pin for pin in pins if pin.direction != "input"]
        if cell.get_flag("pad_cell"):
            return "pad"
        if cell.get_flag("is_macro_cell") or cell.get_groups("memory"):
            return "macro"
        if cell.get_groups(*_STATE_GROUPS) or "clock_gating_integrated_cell" in cell.attributes:
            return "sequential"
        if any("three_state" in group.attributes for group in self._pin_groups.values()):
            return "tri_state"
        if not outputs or self._bus_members or any(pin.function is None for pin in outputs):
            return "macro"
        return "combinational" if len(outputs) == 1 else "multi_output"


def _parse_literal(text: str) -> tuple[str, int] | None:
    """Return the variable and the polarity of a formula such as "!RN", or None for any other formula."""
    match = re.fullmatch(r"[\s(!]*(\w+)[\s)']*", text)
    return (match[1], 1 - (text.count("!") + text.count("'")) % 2) if match else None


def _expand_names(group: Group) -> list[str]:
    """Return the pins that `group` names, such as A B or A[3:0]."""
    names = []
    for name in group.name.split():
        match = re.fullmatch(r"(.+)\[(\d{1,9}):(\d{1,9})\]", name)
        names += _list_bits(group, match[1], int(match[2]), int(match[3])) if match else [name]
    return names


def _list_bits(group: Group, name: str, first: int, last: int) -> list[str]:
    if abs(first - last) >= _MAX_BUS_WIDTH:
        raise group.make_error(f"exceeds the limit of {_MAX_BUS_WIDTH:,} bits")
    step = 1 if first <= last else -1
    return [f"{name}[{index}]" for index in range(first, last + step, step)]

"""The nodes of mapped netlists: library cells and lookup tables (LUTs). Times are in ps, loads in fF."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial
from typing import Any

lazy import msgspec

from cgpkit.circuits.networks.cell_descriptions import CellDescription, TimingArc
from cgpkit.circuits.networks.formula import Formula, evaluate_formula, format_formula, tabulate_formula
from cgpkit.circuits.networks.gates import Gate
from cgpkit.utils.errors import InputError, make_unknown_name_error

MAX_CELL_INPUTS = 16

# Liberty has no attribute for delay, clock-tree and probe cells, so their names identify them.
_DELAY_NAME = re.compile(r"(?:^|_)(?:dly|del(?:ay)?[\d_]|hb\d)", re.IGNORECASE)
_SPECIAL_NAME = re.compile(rf"{_DELAY_NAME.pattern}|(?:^|_)(?:clk|ck|probe|lpflow)", re.IGNORECASE)


class Cell(Gate):
    """A combinational library cell with one output. Operand i is the pin `input_pins[i]`.

    Attributes:
        description: The data from which the other attributes are derived.
        formula: Its function, as a factored tree of AND, OR, XOR and NOT.
        rise_capacitances: The load that each input pin adds to a rising signal.
        fall_capacitances: The same for a falling signal.
        max_capacitance: The largest load that the output may drive. It is infinite without a limit.
        arcs: All timing arcs.
        arcs_by_input: The arcs from each operand.
        is_fixed: It is a `FixedCell`: one particular instance, which a search must keep.
    """

    is_fixed = False
    description: CellDescription
    formula: Formula
    input_pins: tuple[str, ...]
    output_pin: str
    area: float
    rise_capacitances: tuple[float, ...]
    fall_capacitances: tuple[float, ...]
    max_capacitance: float
    arcs: tuple[TimingArc, ...]
    arcs_by_input: tuple[tuple[TimingArc, ...], ...]

    def __init__(self, description: CellDescription) -> None:
        inputs, (output,), arcs = description.input_pins, description.output_pins, description.arcs
        formula = output.function
        assert formula is not None
        value = partial(evaluate_formula, formula)
        super().__init__(description.name, len(inputs), value, format_formula(formula))
        vars(self).update(
            description=description,
            formula=formula,
            table=tabulate_formula(formula, len(inputs)),
            is_wire=False,  # a buffer or a tie cell is an instance like any other
            input_pins=tuple(pin.name for pin in inputs),
            output_pin=output.name,
            area=description.area,
            rise_capacitances=tuple(pin.rise_capacitance for pin in inputs),
            fall_capacitances=tuple(pin.fall_capacitance for pin in inputs),
            max_capacitance=math.inf if output.max_capacitance is None else output.max_capacitance,
            arcs=arcs,
            arcs_by_input=tuple(tuple(arc for arc in arcs if arc.input_pin == pin.name) for pin in inputs),
        )

    @property
    def is_delay_cell(self) -> bool:
        """Whether its name is that of a cell for fixing hold times."""
        return bool(_DELAY_NAME.search(self.name))

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Cell and self.description == other.description)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.description,)

    def __repr__(self) -> str:
        return f"<Cell {self.name}>"


class Lut(Gate):
    """A lookup table. `create_lut` makes one. A constant or a buffer is a wire, and is not counted."""

    def __init__(self, table: int, arity: int) -> None:
        name, value = f"lut{arity}_{table:x}", partial(_evaluate_table, table)
        vars(self).update(name=name, arity=arity, value=value, table=table)

    @cached_property
    def expression(self) -> str:
        """The function in Verilog only. It is X only where the unknown operands decide the value."""
        return _format_table(self.table, self.arity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lut) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return create_lut, (self.table, self.arity)

    def __repr__(self) -> str:
        return f"<Lut {self.name}>"


@lru_cache(maxsize=1 << 16)
def create_lut(table: int, arity: int) -> Lut:
    """Return the gate type whose output is bit r of `table` where operand i is bit i of r.

    Raises:
        InputError: `table` is negative or has more than 2**`arity` bits.

    Examples:
        >>> create_lut(0b11101000, 3).value(1, 0, 1) & 1
        1
    """
    table, arity = int(table), int(arity)
    if not 0 <= arity <= MAX_CELL_INPUTS or table >> (1 << arity):
        raise InputError(f"{table:#x} is not the truth table of a LUT with {arity} inputs")
    return Lut(table, arity)


def _evaluate_table(table: int, *operands: Any) -> Any:
    if table == 0 or table + 1 == 1 << (1 << len(operands)):
        return -(table & 1)
    *others, select = operands
    high, low = divmod(table, 1 << (1 << len(others)))
    low_value = _evaluate_table(low, *others)
    return low_value if low == high else low_value ^ select & (low_value ^ _evaluate_table(high, *others))


def _format_table(table: int, arity: int) -> str:
    """Shannon expansion. With an unknown condition, Verilog's ?: keeps a value on which both sides agree."""
    if table == 0 or table + 1 == 1 << (1 << arity):
        return f"1'b{table & 1}"
    select, mask = f"{{{arity - 1}}}", (1 << (1 << arity - 1)) - 1
    high, low = divmod(table, mask + 1)
    if low == high:
        return _format_table(low, arity - 1)
    if {low, high} == {0, mask}:
        return f"~{select}" if low else select
    for constant, other, literals in ((low, high, ("", "~")), (high, low, ("~", ""))):
        if constant in (0, mask):
            operator = "|" if constant else "&"
            return f"({literals[constant & 1]}{select} {operator} {_format_table(other, arity - 1)})"
    if low == high ^ mask:
        return f"({select} ^ {_format_table(low, arity - 1)})"
    return f"({select} ? {_format_table(high, arity - 1)} : {_format_table(low, arity - 1)})"


class CellLibrary:
    """The cells of one or more library files.

    Args:
        descriptions: Cells with distinct names.
        dont_use: Glob patterns for the names of more cells that a search must not instantiate.

    Attributes:
        name: For messages.
        dont_use: The glob patterns.
        descriptions: Every cell, by name.
        cells: Those that can be nodes of a netlist, whether usable or not.
        other_cells: The rest: registers, macros, and cells with tri-state or several outputs.
        usable_cells: Those of `cells` that a search may instantiate, by area and then by name.
    """

    def __init__(
        self, descriptions: Iterable[CellDescription], dont_use: Sequence[str] = (), name: str = "library"
    ) -> None:
        self.name, self.dont_use = name, tuple(dont_use)
        self.descriptions = {description.name: description for description in descriptions}
        items = self.descriptions.items()
        self.cells = {key: Cell(item) for key, item in items if item.kind == "combinational"}
        self.other_cells = {key: item for key, item in items if key not in self.cells}
        usable = [cell for cell in self.cells.values() if self._is_usable(cell)]
        self.usable_cells = tuple(sorted(usable, key=lambda cell: (cell.area, cell.name)))

    def is_allowed(self, description: CellDescription) -> bool:
        """Whether neither the file nor a `dont_use` pattern forbids new instances of a cell."""
        return not (description.dont_use or any(fnmatchcase(description.name, one) for one in self.dont_use))

    def _is_usable(self, cell: Cell) -> bool:
        # An input without an arc would look infinitely fast.
        is_timed = all(cell.arcs_by_input)
        return self.is_allowed(cell.description) and is_timed and not _SPECIAL_NAME.search(cell.name)

    def get_cell(self, name: str) -> Cell:
        """Return the cell called `name`.

        Raises:
            InputError: There is none, or it cannot be a node.
        """
        if name in self.other_cells:
            kind = self.other_cells[name].kind.replace("_", "-")
            raise InputError(f"{name!r} is a {kind} cell, not a combinational cell with one output")
        if name not in self.cells:
            error = make_unknown_name_error("cell", name, self.descriptions)
            has_suggestion = str(error).endswith("?")  # otherwise it lists hundreds of names
            raise error if has_suggestion else InputError(f"unknown cell {name!r}; it is not in {self.name}")
        return self.cells[name]

    @cached_property
    def digest(self) -> str:
        """A digest of the cells' data and usability. Comments, order and file names do not affect it."""
        descriptions = [replace(item, line=0) for _, item in sorted(self.descriptions.items())]
        usable_names = [cell.name for cell in self.usable_cells]
        return hashlib.sha256(msgspec.json.encode([descriptions, usable_names])).hexdigest()

    def __repr__(self) -> str:
        return f"<CellLibrary {self.name}: {len(self.descriptions)} cells, {len(self.usable_cells)} usable>"


def is_lut_mapping(arities: Iterable[int], lut_size: int) -> bool:
    """A netlist of two-input gates is a valid LUT netlist too, but not one that anybody has mapped."""
    return 2 < max(arities, default=0) <= lut_size

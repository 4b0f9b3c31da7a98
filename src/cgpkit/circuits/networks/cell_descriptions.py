"""What a library file says about a cell, as plain data. Times are in ps and capacitances in fF."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

from cgpkit.circuits.networks.formula import Operation

type Unateness = Literal["positive", "negative", "non_unate"]
type CellKind = Literal["combinational", "multi_output", "sequential", "tri_state", "pad", "macro"]


@dataclass(frozen=True)
class LookupTable:
    """A table in ps. Each axis increases strictly and has at least two points.

    Attributes:
        row_axis: The input slews. In a constraint, those of the constrained pin.
        column_axis: The loads. In a constraint, the slews of the clock.
        values: Indexed by row, then by column.
    """

    row_axis: tuple[float, ...]
    column_axis: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]

    def interpolate(self, slew: float, load: float) -> float:
        """Interpolate bilinearly. Outside the table, extrapolate from its nearest two rows and columns."""
        slews, loads = self.row_axis, self.column_axis
        row = bisect_right(slews, slew, 1, len(slews) - 1)
        column = bisect_right(loads, load, 1, len(loads) - 1)
        fraction = (load - loads[column - 1]) / (loads[column] - loads[column - 1])
        lower, upper = self.values[row - 1], self.values[row]
        low = lower[column - 1] + fraction * (lower[column] - lower[column - 1])
        high = upper[column - 1] + fraction * (upper[column] - upper[column - 1])
        return low + (slew - slews[row - 1]) / (slews[row] - slews[row - 1]) * (high - low)


@dataclass(frozen=True)
class TimingArc:
    """The delay from one pin to another. A pair of pins may have several arcs, under different conditions.

    Attributes:
        unateness: "positive" if the output moves in the direction of the input.
        rise_delay: For a rising output. It and `rise_slew` are None if this arc never causes that edge.
        kind: Liberty's timing_type, such as "combinational", "rising_edge" (clock to Q) or "clear".
        condition: The text of Liberty's `when`, if any.
    """

    input_pin: str
    output_pin: str
    unateness: Unateness
    rise_delay: LookupTable | None
    fall_delay: LookupTable | None
    rise_slew: LookupTable | None
    fall_slew: LookupTable | None
    kind: str = "combinational"
    condition: str = ""


@dataclass(frozen=True)
class SetupConstraint:
    """How long before the edge of `clock_pin` a rising or a falling `pin` must be stable.

    Attributes:
        kind: "setup_rising", "setup_falling", "recovery_rising" or "recovery_falling", by the clock's edge.
    """

    pin: str
    clock_pin: str
    kind: str
    rise: LookupTable | None
    fall: LookupTable | None


@dataclass(frozen=True)
class Pin:
    """A signal pin. Each bit of a bus is one, with a name such as "A[3]".

    Attributes:
        max_capacitance: The largest load that it may drive, or None for no limit.
        is_clock: It is a clock, or a latch's enable.
        is_asynchronous: It is an asynchronous preset or clear.
        function: For an output that depends on the inputs alone, a formula over `input_pins` of the cell.
    """

    name: str
    direction: Literal["input", "output", "inout"]
    rise_capacitance: float = 0.0
    fall_capacitance: float = 0.0
    max_capacitance: float | None = None
    is_clock: bool = False
    is_asynchronous: bool = False
    function: int | Operation | None = None


@dataclass(frozen=True)
class FlipFlop:
    """The pins of a plain D flip-flop. A control pin is a name and its active level, 1 for rising."""

    data: str
    output: str
    clock: tuple[str, int]
    clear: tuple[str, int] | None = None
    preset: tuple[str, int] | None = None


@dataclass(frozen=True)
class CellDescription:
    """A cell of any kind.

    Attributes:
        kind: Only a "combinational" cell, which has one output, can be a node of a netlist. A "macro" is any
            cell that fits no other kind, such as a memory or a filler.
        area: In the library's own unit.
        dont_use: The file forbids new instances, or marks it as a special cell, such as a level shifter.
        line: Where it starts in its file.
        flip_flop: Its pins, if it is a D flip-flop without an enable or a scan input.
    """

    name: str
    kind: CellKind
    area: float
    pins: tuple[Pin, ...]
    arcs: tuple[TimingArc, ...] = ()
    constraints: tuple[SetupConstraint, ...] = ()
    dont_use: bool = False
    line: int = 0
    flip_flop: FlipFlop | None = None

    @property
    def input_pins(self) -> tuple[Pin, ...]:
        return tuple(pin for pin in self.pins if pin.direction == "input")

    @property
    def output_pins(self) -> tuple[Pin, ...]:
        return tuple(pin for pin in self.pins if pin.direction == "output")

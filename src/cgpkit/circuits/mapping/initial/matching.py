"""Boolean matching by table lookup: each cell's function under every permutation and negation of inputs."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cgpkit.circuits.mapping.initial.cuts import MAX_CUT_SIZE
from cgpkit.circuits.networks.cell_descriptions import LookupTable, TimingArc
from cgpkit.circuits.networks.cells import Cell, CellLibrary
from cgpkit.circuits.networks.table import get_input_columns, unpack_bits
from cgpkit.jit.bits import to_signed
from cgpkit.jit.struct import Floats, Ints, Struct, Words, kernel
from cgpkit.utils.errors import InputError

INVERTER, BUFFER = (1, 0b01), (1, 0b10)
"""Keys of `DelayModel.families`."""

TICKS_PER_PS = 1024
"""Covering counts delay in whole ticks, so that rounding cannot break a required time."""


class DelayModel:
    """A linear model of the usable cells: a pin's intrinsic delay, plus a resistance times the load.

    A slow edge delays the next cell. The model charges that to the driver, so it needs no slews.

    Args:
        fanout: The typical load, in input capacitances of the smallest inverter.

    Attributes:
        families: The cells of each arity and truth table, from the smallest.

    Raises:
        InputError: The library has no usable inverter.
    """

    def __init__(self, library: CellLibrary, fanout: float) -> None:
        self.families: dict[tuple[int, int], list[Cell]] = {}
        for cell in library.usable_cells:
            self.families.setdefault((cell.arity, cell.table), []).append(cell)
        if INVERTER not in self.families:
            raise InputError(f"{library.name} has no usable inverter, so it cannot express every function")
        inverter = self.families[INVERTER][0]
        self.unit_load = get_pin_loads(inverter)[0] or 1.0
        self.load, self._slew, self._sensitivity = fanout * self.unit_load, 0.0, 0.0
        tables = list(_iter_tables(inverter.arcs))
        self._slew = fmean(slew.interpolate(0.0, self.load) for _, slew in tables if slew) or 1.0
        delays = [self._compute_delay(inverter.arcs, self.load, factor * self._slew) for factor in (1, 2)]
        self._sensitivity = max(0.0, delays[1] - delays[0]) / self._slew
        self.unit_resistance = self.fit_line(inverter.arcs)[1]

    def _compute_delay(self, arcs: Sequence[TimingArc], load: float, input_slew: float) -> float:
        """Return the mean over both edges, since they alternate along a path, of the slowest arc."""
        arc_delays = [
            fmean(
                delay.interpolate(input_slew, load)
                + (self._sensitivity * (slew.interpolate(input_slew, load) - input_slew) if slew else 0.0)
                for delay, slew in _iter_tables([arc])
            )
            for arc in arcs
        ]
        return max(arc_delays, default=0.0)

    def fit_line(self, arcs: Sequence[TimingArc], load: float = 0.0) -> tuple[float, float]:
        """Return the intrinsic delay and the resistance of `arcs`, around `load` or the typical load."""
        load = max(load, self.load)
        low, high = (self._compute_delay(arcs, factor * load, self._slew) for factor in (0.5, 1.5))
        resistance = max(0.0, high - low) / load
        return low - resistance * 0.5 * load, resistance

    def estimate_delays(self, cell: Cell) -> list[float]:
        """Return each pin's delay at the typical load, with what its capacitance costs a typical driver."""
        lines = zip(map(self.fit_line, cell.arcs_by_input), get_pin_loads(cell), strict=True)
        return [
            max(0.0, intrinsic + resistance * self.load + self.unit_resistance * (load - self.unit_load))
            for (intrinsic, resistance), load in lines
        ]

    def choose_cell(self, key: tuple[int, int]) -> Cell:
        """Return the fastest of the smallest cells of a family."""
        return min(self.families[key], key=lambda cell: (cell.area, sum(self.estimate_delays(cell))))


def get_pin_loads(cell: Cell) -> list[float]:
    """Return each input pin's capacitance for the worse edge."""
    return list(map(max, cell.rise_capacitances, cell.fall_capacitances, strict=True))


def _iter_tables(arcs: Sequence[TimingArc]) -> Iterator[tuple[LookupTable, LookupTable | None]]:
    for arc in arcs:
        pairs = (arc.rise_delay, arc.rise_slew), (arc.fall_delay, arc.fall_slew)
        yield from ((delay, slew) for delay, slew in pairs if delay)


class Match(NamedTuple):
    """One way to implement a cut.

    Attributes:
        table: Its function of the leaves.
        cell: None for a constant, a wire or a LUT.
        leaf_by_pin: The index of the leaf at each pin.
        phases: A bit for each leaf that is needed in its complement.
        delays: By leaf, in ticks.
    """

    table: int
    cell: Cell | None
    leaf_by_pin: tuple[int, ...]
    phases: int
    area: float
    delays: tuple[float, ...]


class MatchTable(Struct):
    """The matches of each function.

    Attributes:
        keys: The sorted truth tables, complemented where that makes bit 0 false. An entry is an index here.
        offsets: The matches of entry e are those from `offsets[2 * e]`, and its complement's follow them.
        min_areas: By entry.
    """

    keys: Words
    offsets: Ints
    min_areas: Floats
    phases: Ints
    areas: Floats
    delays: Floats
    inverter_area: float
    inverter_delay: float

    def __init__(self, matches: Sequence[Match], inverter_area: float = 0, inverter_delay: float = 0) -> None:
        self.matches = sorted(matches, key=lambda match: (match.table ^ -(match.table & 1), match.table & 1))
        tables = np.array([match.table for match in self.matches], np.int64)
        self.keys, entries = np.unique(tables ^ -(tables & 1), return_inverse=True)
        groups = 2 * entries + (tables & 1)
        self.offsets = np.searchsorted(groups, np.arange(2 * len(self.keys) + 1)).astype(np.int32)
        self.phases = np.array([match.phases for match in self.matches], np.int32)
        self.areas = np.array([match.area for match in self.matches], np.float64)
        self.min_areas = np.minimum.reduceat(self.areas, self.offsets[:-1:2])
        padding = (0.0,) * MAX_CUT_SIZE
        self.delays = np.array(
            [(match.delays + padding)[:MAX_CUT_SIZE] for match in self.matches], np.float64
        )
        self.inverter_area, self.inverter_delay = inverter_area, inverter_delay

    @kernel
    def find_entry(self, table: int) -> int:
        """Return the entry of `table` and its complement, or -1."""
        key, low, high = table ^ -(table & 1), 0, len(self.keys) - 1
        while low < high:
            middle = (low + high) >> 1
            if self.keys[middle] < key:
                low = middle + 1
            else:
                high = middle
        return low if self.keys[low] == key else -1


def create_lut_matches() -> MatchTable:
    """Return a table whose entry 0 is a wire or a constant, and whose entry 1 is any LUT."""
    return MatchTable([Match(0, None, (), 0, 0.0, ()), Match(2, None, (), 0, 1.0, (1.0,) * MAX_CUT_SIZE)])


def create_cell_matches(model: DelayModel) -> MatchTable:
    """Return the matches of one cell of each family of 2 to `MAX_CUT_SIZE` inputs, and the trivial ones."""
    variable = to_signed(get_input_columns(MAX_CUT_SIZE)[0])
    matches = [Match(-phase, None, (), 0, 0.0, ()) for phase in (0, 1)]
    matches += [Match(variable ^ -phase, None, (0,), phase, 0.0, ()) for phase in (0, 1)]
    for key in model.families:
        if 2 <= key[0] <= MAX_CUT_SIZE:
            cell = model.choose_cell(key)
            matches += _iter_matches(cell, [round(TICKS_PER_PS * one) for one in model.estimate_delays(cell)])
    inverter = model.choose_cell(INVERTER)
    return MatchTable(matches, inverter.area, round(TICKS_PER_PS * model.estimate_delays(inverter)[0]))


def _iter_matches(cell: Cell, delays: Sequence[float]) -> Iterator[Match]:
    """Yield one match for each distinct pair of a function and the leaves' phases."""
    values, rows = unpack_bits(cell.table, 1 << cell.arity), np.arange(1 << MAX_CUT_SIZE)
    if any((values == values[rows[: len(values)] ^ 1 << pin]).all() for pin in range(cell.arity)):
        return  # no cut has a leaf for a pin that the function ignores
    pin_values = rows ^ rows[: len(values), None]  # by phases, then by row
    seen: set[int] = set()
    for order in permutations(range(cell.arity)):
        minterms = sum((pin_values >> leaf & 1) << pin for pin, leaf in enumerate(order))
        tables = np.packbits(values[minterms], axis=1, bitorder="little").view("<i8").ravel().tolist()
        if tables[0] not in seen:
            seen.add(tables[0])
            leaf_delays = tuple(delays[order.index(leaf)] for leaf in range(cell.arity))
            for phases, table in enumerate(tables):
                yield Match(table, cell, order, phases, cell.area, leaf_delays)

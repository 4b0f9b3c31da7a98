"""The genlib cell libraries of SIS and ABC. They have no units, so delays are read as ps and loads as fF."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, pairwise

from cgpkit.circuits.io.formula_syntax import GENLIB_PRECEDENCE, list_variables, parse_formula
from cgpkit.circuits.io.parsing import LineError, quote
from cgpkit.circuits.networks.cell_descriptions import CellDescription, LookupTable, Pin, TimingArc, Unateness
from cgpkit.circuits.networks.cells import MAX_CELL_INPUTS, Cell
from cgpkit.utils.errors import InputError

_HEADER = re.compile(r'\w+\s+("[^"]+"|\S+)\s+(\S+)\s+([^\s=]+)\s*=([^;]*);(.*)', re.DOTALL)
_UNATENESS: dict[str, Unateness] = {"NONINV": "positive", "INV": "negative", "UNKNOWN": "non_unate"}
_PIN_FORM = "PIN NAME PHASE LOAD MAX_LOAD RISE_DELAY RISE_SLOPE FALL_DELAY FALL_SLOPE"
_PIN_WORD_COUNT = len(_PIN_FORM.split())


def parse(text: str) -> list[CellDescription]:
    """Return the cells in `text`. Consecutive gates of one name are the outputs of one cell, as in ABC."""
    cells: list[CellDescription] = []
    for line, statement in _iter_statements(text):
        cell = _parse_gate(line, statement)
        previous = cells[-1] if cells and cells[-1].name == cell.name else None
        if previous and cell.pins[-1].name not in [pin.name for pin in previous.pins]:
            if [pin.name for pin in cell.input_pins] != [pin.name for pin in previous.input_pins]:
                raise LineError(line, f"each output of {quote(cell.name)} must list the same input pins")
            pins, arcs = previous.pins + cell.output_pins, previous.arcs + cell.arcs
            cells[-1] = replace(previous, kind="multi_output", pins=pins, arcs=arcs)
        elif not (previous and _is_same_function(previous, cell)):  # SIS lists several forms of an XOR
            cells.append(cell)
    return cells


def _is_same_function(first: CellDescription, second: CellDescription) -> bool:
    return first.kind == second.kind == "combinational" and Cell(first).table == Cell(second).table


def _iter_statements(text: str) -> Iterator[tuple[int, str]]:
    text = re.sub(r"#[^\n]*", "", text)
    starts = [match.start() for match in re.finditer(r"(?<![^\s;])(?:GATE|LATCH)\s", text)]
    if not starts:
        raise InputError("the file holds no GATE")
    line = 1 + text.count("\n", 0, starts[0])
    if preamble := text[: starts[0]].lstrip():
        raise LineError(line - preamble.count("\n"), f"expected GATE, not {quote(preamble.split()[0])}")
    for start, end in pairwise([*starts, len(text)]):
        yield line, text[start:end]
        line += text.count("\n", start, end)


def _parse_gate(line: int, statement: str) -> CellDescription:
    if not (match := _HEADER.match(statement)):
        raise LineError(line, "expected GATE NAME AREA OUTPUT=FUNCTION; is the file truncated?")
    name, area, output, function = match[1].strip('"'), _parse_number(line, match[2]), match[3], match[4]
    variables = list_variables(function)
    if statement.startswith("LATCH"):
        clocks = re.findall(r"\bCONTROL\s+(\S+)", match[5])
        pins = [Pin(pin, "input", is_clock=pin in clocks) for pin in dict.fromkeys(variables + clocks)]
        return CellDescription(name, "sequential", area, (*pins, Pin(output, "output")), line=line)
    records = _parse_pins(line, name, match[5], variables)
    if len(records) > MAX_CELL_INPUTS:
        raise LineError(line, f"{quote(name)} exceeds the limit of {MAX_CELL_INPUTS} inputs")
    pins, arcs = [], []
    for pin, (unateness, (load, _, *delays)) in records.items():
        pins.append(Pin(pin, "input", load, load))
        rise, fall, slew = _create_table(*delays[:2]), _create_table(*delays[2:]), _create_table(0.0, 0.0)
        arcs.append(TimingArc(pin, output, unateness, rise, fall, slew, slew))
    limit = min((numbers[1] for _, numbers in records.values()), default=0) or None
    formula = parse_formula(line, function.strip(), list(records), GENLIB_PRECEDENCE)
    pins.append(Pin(output, "output", max_capacitance=limit, function=formula))
    return CellDescription(name, "combinational", area, tuple(pins), tuple(arcs), line=line)


def _parse_pins(
    line: int, gate: str, text: str, variables: list[str]
) -> dict[str, tuple[Unateness, list[float]]]:
    """Return each input's phase and its six numbers."""
    records = {}
    for words in batched(text.split(), _PIN_WORD_COUNT, strict=False):
        if len(words) < _PIN_WORD_COUNT or words[0] != "PIN" or words[2] not in _UNATENESS:
            raise LineError(line, f"in {quote(gate)}, expected {_PIN_FORM}, not {quote(' '.join(words))}")
        for name in variables if words[1] == "*" else [words[1]]:
            if name not in variables or name in records:
                raise LineError(line, f"PIN {quote(name)} is repeated, or is not an input of {quote(gate)}")
            records[name] = _UNATENESS[words[2]], [_parse_number(line, word) for word in words[3:]]
    for name in variables:
        if name not in records:
            raise LineError(line, f"{quote(gate)} has no PIN for {quote(name)}; is the file truncated?")
    return records


def _parse_number(line: int, word: str) -> float:
    try:
        if 0 <= (number := float(word)) < math.inf:
            return number
    except ValueError:
        pass
    raise LineError(line, f"expected a number of at least 0, not {quote(word)}")


def _create_table(block_delay: float, slope: float) -> LookupTable:
    """Two points give a line at every load, since tables are extrapolated."""
    row = (block_delay, block_delay + slope)
    return LookupTable((0.0, 1.0), (0.0, 1.0), (row, row))

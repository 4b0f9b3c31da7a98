"""The syntax of BLIF: parsing its statements into models, which `blif` then elaborates."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cgpkit.circuits.io.parsing import LineError, quote
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.registers import LATCH_TYPES, UNKNOWN, Register, parse_register_type
from cgpkit.genome.grid import MAX_NODES
from cgpkit.utils.errors import InputError

_log = logging.getLogger("cgpkit")

MAX_TABLES = 2 * MAX_NODES  # many are only buffers

_ANNOTATIONS = (
    *(".area", ".delay", ".wire", ".wire_load_slope", ".input_arrival", ".output_required", ".input_drive"),
    *(".output_load", ".max_input_load", ".and_gate_delay", ".cycle", ".clock_event"),
    *(".cname", ".attr", ".param", ".blackbox"),
)
# Yosys's cells for $display and assertions. They have no outputs, and BLIF lacks their parameters.
_SIMULATION_CELLS = ("$print", "$check", "$assert", "$assume", "$cover", "$live", "$fair")
_UNSUPPORTED_HINTS = {
    ".gate": "needs a cell library; write the circuit with .names, as ABC does after `unmap`",
    ".mlatch": "needs a cell library; write the circuit with .latch",
    ".start_kiss": "starts a state table; write the machine with .latch and .names",
}


class NamesStatement(NamedTuple):
    """A .names table. Each row is a cube and then its value, without a space.

    An instance of a library cell has `cell` and no rows.
    """

    line: int
    fanins: list[str]
    output: str
    rows: list[str]
    cell: Cell | None = None


class SubcktStatement(NamedTuple):
    """An instance of a model. Each connection is a formal port and an actual signal.

    Yosys's .cname and .attr, which follow the statement, give it `name` and `attributes`.
    """

    line: int
    model: str
    connections: list[tuple[str, str]]
    name: str = ""
    attributes: tuple[tuple[str, str], ...] = ()


class RegisterStatement(NamedTuple):
    """A .latch, or a .subckt of one of Yosys's register cells. It has a fanin for each pin."""

    line: int
    register: Register
    fanins: list[str]
    output: str


class GateinitStatement(NamedTuple):
    """The initial value of a register's output, as Yosys writes it."""

    line: int
    signal: str
    value: int


@dataclass
class BlifModel:
    """A .model, before flattening. Each port is a name and a line number."""

    line: int
    name: str
    inputs: list[tuple[str, int]] = field(default_factory=list)
    outputs: list[tuple[str, int]] = field(default_factory=list)
    tables: list[NamesStatement] = field(default_factory=list)
    instances: list[SubcktStatement] = field(default_factory=list)
    cells: list[SubcktStatement] = field(default_factory=list)  # the instances of library cells
    registers: list[RegisterStatement] = field(default_factory=list)
    clocks: list[str] = field(default_factory=list)
    gateinits: list[GateinitStatement] = field(default_factory=list)
    dont_cares: BlifModel | None = None


def parse_models(text: str, default_name: str, *, has_library: bool = False) -> list[BlifModel]:
    """Return the models in order. The first is the top level. With a library, .gate is read as .subckt."""
    models: list[BlifModel] = []
    model: BlifModel | None = None
    table: NamesStatement | None = None
    follows_instance = False
    for line, tokens in _iter_statements(text):
        keyword = tokens[0]
        if keyword[0] != ".":
            _add_row(table, line, tokens)
            continue
        table = None
        if keyword == ".gate" and has_library:
            tokens[0] = ".subckt"
        if model and follows_instance and keyword in (".cname", ".attr", ".param"):
            model.instances[-1] = _annotate_instance(model.instances[-1], tokens)
            continue
        if keyword == ".model" or not models:
            model = BlifModel(line, tokens[1] if keyword == ".model" and tokens[1:] else default_name)
            models.append(model)
        if keyword == ".end":
            model = None
        elif model is None:
            raise LineError(line, f"{quote(keyword)} follows .end, outside any .model")
        elif keyword == ".exdc" and model is models[-1]:
            model = models[-1].dont_cares = BlifModel(line, model.name)
        elif keyword != ".model":
            table = _add_statement(model, line, tokens)
        follows_instance = bool(model and model.instances and model.instances[-1].line == line)
    if not models:
        raise InputError("the file holds no model")
    if model is not None:
        _check_missing_end(model, table, line)
    return models


def _annotate_instance(instance: SubcktStatement, tokens: list[str]) -> SubcktStatement:
    if tokens[0] == ".cname" and len(tokens) == 2:
        return instance._replace(name=tokens[1])
    if tokens[0] == ".attr" and len(tokens) > 2 and tokens[1] not in ("src", "module_not_derived"):
        attribute = tokens[1], " ".join(tokens[2:]).strip('"')
        return instance._replace(attributes=(*instance.attributes, attribute))
    return instance


def _iter_statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each statement's first line number and its tokens, with continued lines joined."""
    tokens: list[str] = []
    start = 1
    for line, raw_text in enumerate(text.splitlines(), 1):
        content = raw_text.partition("#")[0].rstrip()
        if content.endswith("\\"):
            tokens += content[:-1].split()
            continue
        tokens += content.split()
        if tokens:
            yield start, tokens
            tokens = []
        start = line + 1
    if tokens:
        raise LineError(start, "the file ends in a continued line; is it truncated?")


def _add_row(table: NamesStatement | None, line: int, tokens: list[str]) -> None:
    if table is None:
        raise LineError(line, f"expected a keyword such as .names, not {quote(' '.join(tokens))}")
    row = "".join(tokens)
    if len(row) != len(table.fanins) + 1 or row.strip("01-") or row[-1] == "-":
        expected = f"{len(table.fanins)} of the symbols 0, 1 and -, then 0 or 1"
        raise LineError(line, f"a row for {quote(table.output)} is {expected}, not {quote(' '.join(tokens))}")
    if table.rows and row[-1] != table.rows[0][-1]:
        raise LineError(line, f"the rows for {quote(table.output)} must all end in 1 or all in 0")
    table.rows.append(row)


def _add_statement(model: BlifModel, line: int, tokens: list[str]) -> NamesStatement | None:
    """Add a statement to `model`. Return its table if it is .names, so that rows may follow."""
    keyword = tokens[0]
    if keyword in (".names", ".subckt") and len(tokens) == 1:
        raise LineError(line, f"{keyword} needs a name")
    if keyword == ".names":
        if len(model.tables) >= MAX_TABLES:
            raise LineError(line, f"this exceeds the limit of {MAX_NODES:,} gates")
        model.tables.append(NamesStatement(line, tokens[1:-1], tokens[-1], []))
        return model.tables[-1]
    if keyword in (".inputs", ".outputs"):
        ports = model.inputs if keyword == ".inputs" else model.outputs
        ports += [(name, line) for name in tokens[1:]]
    elif keyword == ".clock":
        model.clocks += tokens[1:]
    elif keyword == ".gateinit":
        signal, _, value = tokens[-1].rpartition("=")
        if len(tokens) != 2 or not signal or value not in ("0", "1"):
            raise LineError(line, f"expected .gateinit SIGNAL=0 or SIGNAL=1, not {quote(' '.join(tokens))}")
        model.gateinits.append(GateinitStatement(line, signal, int(value)))
    elif keyword == ".latch":
        model.registers.append(_parse_latch(line, tokens[1:]))
    elif keyword == ".subckt" and parse_register_type(tokens[1]):
        model.registers.append(_parse_flip_flop(line, Register(tokens[1]), tokens[2:]))
    elif keyword == ".subckt" and tokens[1] in _SIMULATION_CELLS:
        _log.warning(
            "Line %d: dropped the %s cell, which BLIF cannot hold; read the Verilog directly to keep it.",
            line,
            tokens[1],
        )
    elif keyword == ".subckt":
        model.instances.append(SubcktStatement(line, tokens[1], _parse_connections(line, tokens[2:])))
    elif keyword in (".conn", ".barbuf", ".short") and len(tokens) == 3:
        model.tables.append(NamesStatement(line, [tokens[1]], tokens[2], ["11"]))
    elif keyword not in _ANNOTATIONS and not keyword.startswith(".default_"):
        raise LineError(line, f"{quote(keyword)} {_UNSUPPORTED_HINTS.get(keyword, 'cannot be read here')}")
    return None


def _parse_latch(line: int, tokens: list[str]) -> RegisterStatement:
    initial = tokens[-1] if len(tokens) % 2 else str(UNKNOWN)
    if not 2 <= len(tokens) <= 5 or initial not in ("0", "1", "2", "3"):
        raise LineError(line, "expected .latch INPUT OUTPUT [TYPE CLOCK] [0, 1, 2 or 3]")
    if len(tokens) > 3 and tokens[2] not in LATCH_TYPES:
        raise LineError(line, f"a latch's type is one of {', '.join(LATCH_TYPES)}, not {quote(tokens[2])}")
    if len(tokens) > 3 and tokens[3] == "NIL" and tokens[2] != "re":
        raise LineError(line, f"a latch of the type {tokens[2]} needs a control signal, not NIL")
    if len(tokens) <= 3 or tokens[3] == "NIL":
        return RegisterStatement(line, Register("", int(initial)), [tokens[0]], tokens[1])
    return RegisterStatement(line, Register(tokens[2], int(initial)), [tokens[0], tokens[3]], tokens[1])


def _parse_flip_flop(line: int, register: Register, tokens: list[str]) -> RegisterStatement:
    connections = _parse_connections(line, tokens)
    pins = sorted([*register.pins, "Q"])
    if sorted(pin for pin, _ in connections) != pins:
        raise LineError(line, f"{register.kind} needs each of its pins once: {', '.join(pins)}")
    signals = dict(connections)
    return RegisterStatement(line, register, [signals[pin] for pin in register.pins], signals["Q"])


def _parse_connections(line: int, tokens: list[str]) -> list[tuple[str, str]]:
    connections = [token.partition("=")[::2] for token in tokens]
    for token, (port, signal) in zip(tokens, connections, strict=True):
        if not port or not signal:
            raise LineError(line, f"expected port=signal, not {quote(token)}")
    return connections


def _check_missing_end(model: BlifModel, table: NamesStatement | None, line: int) -> None:
    """BLIF allows .end to be omitted, so truncation between two rows gets only a warning."""
    if not model.outputs or (table is not None and not table.rows):
        raise LineError(line, "the file stops here, without .end; is it truncated?")
    _log.warning("Model %s has no .end; check that the file is complete.", quote(model.name))

"""The parts of BLIF for mapped netlists: instances of library cells, and the covers of LUTs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from cgpkit.circuits.io import names
from cgpkit.circuits.io.blif_syntax import BlifModel, NamesStatement, SubcktStatement
from cgpkit.circuits.io.instances import NodeFactory
from cgpkit.circuits.io.parsing import LineError, quote
from cgpkit.circuits.io.verilog_syntax import is_bits
from cgpkit.circuits.networks.cells import Cell, CellLibrary
from cgpkit.circuits.networks.design import Design
from cgpkit.circuits.networks.instances import (
    BoundaryInstance,
    Instance,
    is_logic_cell,
    list_asynchronous_pins,
    list_clock_pins,
)
from cgpkit.utils.errors import InputError

_ABC_CONSTANTS = {"_const0_": [], "_const1_": ["1"]}


type InstancePins = tuple[Instance, dict[str, str], int]
"""An instance, the signal at each of its pins, and its line number."""


def resolve_cells(models: Sequence[BlifModel], library: CellLibrary) -> None:
    """Move each instance that is not of a model to `cells`. A library cell replaces a model."""
    model_names = {model.name for model in models} - library.descriptions.keys()
    for model in [*models, *(model.dont_cares for model in models if model.dont_cares)]:
        for instance in model.instances:
            name, connections = instance.model, instance.connections
            if name in _ABC_CONSTANTS and name not in library.cells and len(connections) == 1:
                model.tables.append(
                    NamesStatement(instance.line, [], connections[0][1], _ABC_CONSTANTS[name])
                )
            elif name not in model_names:
                _require_valid_pins(instance, library)
                model.cells.append(instance)
        model.instances = [instance for instance in model.instances if instance.model in model_names]


def _require_valid_pins(instance: SubcktStatement, library: CellLibrary) -> None:
    try:
        description = library.other_cells.get(instance.model) or library.get_cell(instance.model).description
    except InputError as error:
        raise LineError(instance.line, str(error)) from None
    pins = [pin.name for pin in description.pins if pin.direction != "inout"]
    required = {pin.name for pin in description.input_pins} if is_logic_cell(description) else set()
    connected = dict(instance.connections).keys()
    if len(connected) != len(instance.connections) or not required <= connected <= set(pins):
        problem = f"cell {quote(instance.model)} needs each of its pins once: {', '.join(pins)}"
        if extra := sorted(connected - set(pins)):
            problem += f"; {quote(extra[0])} is not an input or an output"
        raise LineError(instance.line, problem)


def expand_cells(model: BlifModel, library: CellLibrary) -> list[InstancePins]:
    """Add a table to the flat `model` for each output of a combinational cell. Return the other instances."""
    factory, others = NodeFactory(library), []
    stems = [statement.name or f"u{index}" for index, statement in enumerate(model.cells)]
    for statement, name in zip(model.cells, names.make_unique(stems, names.legalize_token), strict=True):
        instance = Instance(name, library.descriptions[statement.model], statement.attributes)
        signals = dict(statement.connections)
        if not is_logic_cell(instance.description):
            others.append((instance, signals, statement.line))
            continue
        for node in factory.create_nodes(instance, signals):
            output = signals.get(node.output_pin, f"unconnected {name}")
            fanins = [signals[pin] for pin in node.input_pins]
            model.tables.append(NamesStatement(statement.line, fanins, output, [], node))
    return others


def cut_instances(
    instances: Sequence[InstancePins], ports: tuple[int, int]
) -> tuple[Design, list[tuple[str, int]], list[tuple[str, int]]]:
    """Return the design, and the signal and line number of each of its startpoints and endpoints."""
    startpoints: list[tuple[str, int]] = []
    endpoints: list[tuple[str, int]] = []
    boundaries = []
    clocks: list[int] = []
    asynchronous: list[int] = []
    for instance, signals, line in instances:
        description, inputs, outputs = instance.description, {}, {}
        for pin in description.pins:
            if pin.name in signals and pin.direction == "input":
                inputs[pin.name] = ports[1] + len(endpoints)
                endpoints.append((signals[pin.name], line))
            elif pin.name in signals:
                outputs[pin.name] = ports[0] + len(startpoints)
                startpoints.append((signals[pin.name], line))
        boundaries.append(BoundaryInstance(instance, inputs, outputs))
        clocks += sorted(inputs[pin] for pin in list_clock_pins(description) if pin in inputs)
        asynchronous += sorted(inputs[pin] for pin in list_asynchronous_pins(description) if pin in inputs)
    design = Design((), ports, tuple(clocks), tuple(asynchronous), instances=tuple(boundaries))
    return design, startpoints, endpoints


def render_named_instance(instance: Instance, pins: Mapping[str, str]) -> Iterator[str]:
    """Yield an instance's statement, then its name and attributes as Yosys writes them."""
    keyword = ".gate" if instance.description.kind == "combinational" else ".subckt"
    yield " ".join([keyword, instance.description.name, *map("=".join, pins.items())])
    yield f".cname {names.legalize_berkeley_token(instance.name)}"
    for name, value in instance.attributes:
        text = " ".join(map(names.legalize_berkeley_token, value.split()))
        yield f".attr {names.legalize_berkeley_token(name)} " + (value if is_bits(value) else f'"{text}"')


def render_instance(cell: Cell, signals: Sequence[str]) -> str:
    """Return the .gate statement that connects the inputs of `cell`, and then its output, to `signals`."""
    connections = zip((*cell.input_pins, cell.output_pin), signals, strict=True)
    return " ".join([".gate", cell.name, *map("=".join, connections)])


@lru_cache(maxsize=1 << 14)
def render_lut_cover(table: int, arity: int) -> str:
    """Return the rows of a .names table, each after a line break."""
    if table == 0 and arity:  # ABC rejects a table that has inputs but no rows
        return f"\n{'-' * arity} 0"
    return "".join(f"\n{cube} 1" if arity else "\n1" for cube in _compute_isop(table, table, arity)[0])


def _compute_isop(lower: int, upper: int, arity: int) -> tuple[list[str], int]:
    """Return an irredundant cover between two functions and its table, by Minato and Morreale's method."""
    if lower == 0:
        return [], 0
    if upper + 1 == 1 << (1 << arity):
        return ["-" * arity], upper
    half = 1 << (1 << arity - 1)
    (lower1, lower0), (upper1, upper0) = divmod(lower, half), divmod(upper, half)
    cubes0, table0 = _compute_isop(lower0 & ~upper1, upper0, arity - 1)
    cubes1, table1 = _compute_isop(lower1 & ~upper0, upper1, arity - 1)
    shared_cubes, shared = _compute_isop(lower0 & ~table0 | lower1 & ~table1, upper0 & upper1, arity - 1)
    groups = (("0", cubes0), ("1", cubes1), ("-", shared_cubes))
    cubes = [cube + symbol for symbol, group in groups for cube in group]
    return cubes, (table1 | shared) * half | table0 | shared

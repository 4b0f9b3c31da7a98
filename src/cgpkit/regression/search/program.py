"""The search's representation of a formula: a graph that holds only active nodes, in a variable order."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.jit.bits import find_lowest_bit
from cgpkit.jit.simd import load, store
from cgpkit.jit.struct import Floats, Ints, Struct, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.regression.expressions.graphs import fold_graph
from cgpkit.regression.functions import OPCODES, Operation
from cgpkit.regression.operators.definition import load_operation
from cgpkit.regression.operators.opcodes import get_opcode, get_opcode_names
from cgpkit.regression.search.prior import FITTED, FormulaPrior, get_input_traits

# A connection's source is a node (below CONSTANT), its own node's constant, unused, or an input.
# A set of nodes is therefore a 64-bit mask.
CONSTANT, UNUSED, FIRST_INPUT = 62, 63, 64
MAX_NODES = 54  # one mutation may add 8 more
ALL_NODES = (1 << CONSTANT) - 1
MAX_TERMS = 16
FIRST_TERM = 2 * FIRST_INPUT
NODE_COLUMNS, TERM_COLUMNS = 2 * FIRST_INPUT, 2 * MAX_TERMS
COEFFICIENT_SIZE = 2  # a number and its operator
TERM_SIZE = COEFFICIENT_SIZE + 1  # and the addition of the term

_GENE_ARRAYS = {
    "codes": FIRST_INPUT,
    "connections": FIRST_TERM + MAX_TERMS,
    "order": FIRST_INPUT,
    "columns": FIRST_INPUT,
    "free_columns": FIRST_INPUT,
    "term_columns": MAX_TERMS,
    "free_term_columns": MAX_TERMS,
}
GENE_COUNT = sum(_GENE_ARRAYS.values()) + 16
_MAX_COUNTED_SIZE = 2**20
_ADD, _MUL, _DIV, _POW = (OPCODES[name] for name in ("add", "mul", "div", "pow"))

type PackedProgram = tuple[Ints, Floats]
"""A copy of a program's `genes` and `constants`."""


class TermProgram(Struct):
    """A graph whose outputs are the terms of a linear model. `rollback` reverts it to the last `commit`.

    Attributes:
        genes: The integer arrays from `codes` to `free_term_columns`, contiguous for fast copying.
        connections: Two sources for each node and, from FIRST_TERM on, one for each term.
        order: The `node_count` active nodes, in topological order.
        columns: The column that holds each node's values. A changed node swaps its column for a free
            one, so the parent's values survive.
        cursor: The index in `order` at which new nodes are inserted.
        changed: The mask of nodes whose values differ from the parent's. `trace_active` completes it.
        constant_mask: The nodes that read a fitted constant. See `has_simple_constant`.
        has_intercept: Whether the linear model has one. A program without terms always does.
        size: The operators, variables and numbers of the formula as a tree.
        complexity: Set by `update_complexity`, which uses `costs` and `traits` for each source.
    """

    genes: Ints
    codes: Ints
    connections: Ints
    order: Ints
    columns: Ints
    free_columns: Ints
    term_columns: Ints
    free_term_columns: Ints
    constants: Floats
    parent_genes: Ints
    parent_constants: Floats
    sizes: Ints
    costs: Floats
    traits: Words
    has_intercept: bool
    complexity: float
    node_count: int
    term_count: int
    cursor: int
    changed: int
    changed_terms: int
    constant_mask: int
    size: int

    def __init__(self) -> None:
        self.genes, self.parent_genes = (aligned_zeros(GENE_COUNT, np.int32) for _ in range(2))
        self.constants, self.parent_constants = (aligned_zeros(FIRST_INPUT, np.float64) for _ in range(2))
        start = 0
        for name, length in _GENE_ARRAYS.items():
            setattr(self, name, self.genes[start : start + length])
            start += length
        self.sizes = (np.arange(FIRST_INPUT + 1) != UNUSED).astype(np.int32)
        self.costs, self.traits = np.zeros(FIRST_INPUT + 1), np.zeros(FIRST_INPUT + 1, np.int64)
        self.has_intercept = True
        self.columns[:], self.free_columns[:] = np.arange(NODE_COLUMNS).reshape(2, -1)
        self.term_columns[:], self.free_term_columns[:] = np.arange(TERM_COLUMNS).reshape(2, -1)

    def pack(self) -> PackedProgram:
        self.genes[-3:] = self.has_intercept, self.node_count, self.term_count
        return self.genes.copy(), self.constants.copy()

    def unpack(self, packed: PackedProgram) -> None:
        self.genes[:], self.constants[:] = packed
        self.has_intercept, self.node_count, self.term_count = self.genes[-3:].tolist()

    def iter_nodes(self) -> Iterator[tuple[int, str, list[int | float]]]:
        """Yield each node, its function and its operands: a float for a constant, else a source."""
        names, pairs = get_opcode_names(), self.connections.reshape(-1, 2).tolist()
        for node in self.order[: self.node_count].tolist():
            constant, sources = float(self.constants[node]), pairs[node]
            operands = [constant if source == CONSTANT else source for source in sources if source != UNUSED]
            yield node, names[self.codes[node]], operands

    def get_term_sources(self) -> list[int]:
        return self.connections[FIRST_TERM : FIRST_TERM + self.term_count].tolist()  # type: ignore[no-any-return]

    @shared_kernel
    def copy_to(self, genes: Ints, constants: Floats) -> None:
        self.genes[GENE_COUNT - 3] = self.has_intercept
        self.genes[GENE_COUNT - 2], self.genes[GENE_COUNT - 1] = self.node_count, self.term_count
        _copy_genes(self.genes, self.constants, genes, constants)

    @shared_kernel
    def copy_from(self, genes: Ints, constants: Floats) -> None:
        _copy_genes(genes, constants, self.genes, self.constants)
        self.node_count, self.term_count = genes[GENE_COUNT - 2], genes[GENE_COUNT - 1]
        self.has_intercept = genes[GENE_COUNT - 3] != 0
        self.changed = self.changed_terms = 0

    @kernel
    def commit(self) -> None:
        self.copy_to(self.parent_genes, self.parent_constants)
        self.changed = self.changed_terms = 0

    @kernel
    def rollback(self) -> None:
        self.copy_from(self.parent_genes, self.parent_constants)

    @shared_kernel
    def add_node(self, code: int, left: int, right: int, constant: float) -> int:
        used = 0
        for index in range(self.node_count):
            used |= 1 << self.order[index]
        node = find_lowest_bit(~used)
        for index in range(self.node_count, self.cursor, -1):
            self.order[index] = self.order[index - 1]
        self.order[self.cursor] = node
        self.node_count += 1
        self.cursor += 1
        self.codes[node], self.constants[node] = code, constant
        self.connections[2 * node], self.connections[2 * node + 1] = left, right
        self.changed |= 1 << node
        return node

    @kernel
    def set_source(self, connection: int, source: int) -> None:
        self.connections[connection] = source
        if connection >= FIRST_TERM:
            self.changed_terms |= 1 << connection - FIRST_TERM
        else:
            self.changed |= 1 << (connection >> 1)

    @kernel
    def remove_term(self, term: int) -> None:
        """Replace `term` by the last term. Call it before changing any other term."""
        self.term_count -= 1
        columns, last = self.term_columns, self.term_count
        self.connections[FIRST_TERM + term] = self.connections[FIRST_TERM + last]
        columns[term], columns[last] = columns[last], columns[term]

    @shared_kernel
    def trace_active(self) -> None:
        """Remove inactive nodes, propagate `changed` forward, and update `constant_mask` and `size`."""
        order, connections, sizes = self.order, self.connections, self.sizes
        active = 0
        for term in range(self.term_count):
            active |= to_mask(connections[FIRST_TERM + term])
        for index in range(self.node_count - 1, -1, -1):
            node = order[index]
            operands = to_mask(connections[2 * node]) | to_mask(connections[2 * node + 1])
            active |= operands & -(active >> node & 1)
        count, changed, constant_mask = 0, self.changed, 0
        for index in range(self.node_count):
            node = order[index]
            left, right = min(connections[2 * node], FIRST_INPUT), min(connections[2 * node + 1], FIRST_INPUT)
            operands = to_mask(left) | to_mask(right)
            order[count] = node
            count += active >> node & 1
            changed |= (operands & changed != 0) << node
            constant_mask |= (operands >> CONSTANT & 1 > self.has_simple_constant(node)) << node
            sizes[node] = min(1 + sizes[left] + sizes[right], _MAX_COUNTED_SIZE)
        self.has_intercept |= self.term_count == 0
        size = 1 if self.has_intercept else -1
        for term in range(self.term_count):
            source = min(connections[FIRST_TERM + term], FIRST_INPUT)
            size += TERM_SIZE + sizes[source]
            size -= COEFFICIENT_SIZE * self._has_constant_numerator(source)
            self.changed_terms |= (to_mask(source) & changed != 0) << term
        self.node_count, self.changed = count, changed & active
        self.constant_mask, self.size = constant_mask & active, size

    @kernel
    def has_simple_constant(self, node: int) -> bool:
        """1, -1 and exponents that are multiples of 1/2 belong to the structure, and are not optimized."""
        value = self.constants[node]
        is_exponent = self.codes[node] == _POW and self.connections[2 * node + 1] == CONSTANT
        return abs(value) == 1.0 or (is_exponent and 2.0 * value == np.floor(2.0 * value))  # type: ignore[no-any-return]

    @kernel
    def _has_constant_numerator(self, source: int) -> bool:
        """A term's coefficient then replaces that numerator."""
        return source < CONSTANT and self.codes[source] == _DIV and self.connections[2 * source] == CONSTANT

    @shared_kernel
    def update_complexity(self, prior: FormulaPrior) -> None:
        """Call `trace_active` first."""
        costs, traits, constant_cost = self.costs, self.traits, prior.constant_cost + prior.digits_cost
        costs[FIRST_INPUT] = prior.input_cost
        for index in range(self.node_count):
            node = self.order[index]
            is_fitted = self.constant_mask >> node & 1
            costs[CONSTANT] = constant_cost if is_fitted else prior.simple_cost
            traits[CONSTANT] = FITTED * is_fitted
            left, right = self.connections[2 * node], self.connections[2 * node + 1]
            left_traits, right_traits = self._get_traits(left), self._get_traits(right)
            traits[node] = left_traits | right_traits | 1 << self.codes[node]
            cost = prior.get_node_cost(self.codes[node], left_traits, right_traits, False)
            costs[node] = cost + costs[min(left, FIRST_INPUT)] + costs[min(right, FIRST_INPUT)]
        total = constant_cost if self.has_intercept else -prior.function_costs[_ADD]
        sum_traits = FITTED
        for term in range(self.term_count):
            source = self.connections[FIRST_TERM + term]
            total += constant_cost + prior.get_node_cost(_ADD, sum_traits, self._get_traits(source), False)
            total += costs[min(source, FIRST_INPUT)]
            total += (
                -prior.simple_cost if self._has_constant_numerator(source) else prior.function_costs[_MUL]
            )
            sum_traits |= self._get_traits(source)
        self.complexity = total

    @kernel
    def _get_traits(self, source: int) -> int:
        return get_input_traits(source - FIRST_INPUT) if source >= FIRST_INPUT else self.traits[source]

    @kernel
    def mark_all_changed(self) -> None:
        self.changed, self.changed_terms = ALL_NODES, (1 << self.term_count) - 1

    @shared_kernel
    def allocate_columns(self) -> None:
        """Give changed nodes and terms the first free columns, which thus stay in the processor's cache."""
        used_count = 0
        for index in range(self.node_count):
            node = self.order[index]
            if self.changed >> node & 1:
                _swap_items(self.columns, node, self.free_columns, used_count)
                used_count += 1
        for term in range(self.term_count):
            if self.changed_terms >> term & 1:
                _swap_items(self.term_columns, term, self.free_term_columns, term)


@kernel
def to_mask(source: int) -> int:
    """The mask that holds only `source`. Every input maps to the bit of UNUSED."""
    return 1 << min(source, UNUSED)


@kernel
def _swap_items(left: Ints, left_index: int, right: Ints, right_index: int) -> None:
    left[left_index], right[right_index] = right[right_index], left[left_index]


@kernel
def _copy_genes(genes: Ints, constants: Floats, to_genes: Ints, to_constants: Floats) -> None:
    for start in range(0, GENE_COUNT, 16):
        store(to_genes, start, load(genes, start, 16))
    for start in range(0, FIRST_INPUT, 16):
        store(to_constants, start, load(constants, start, 16))


def _pack_nodes(
    nodes: Sequence[tuple[int, str, list[int | float]]], terms: Sequence[int], has_intercept: bool
) -> PackedProgram:
    """The inverse of `iter_nodes` and `get_term_sources`."""
    program = TermProgram()
    for index, (node, function, operands) in enumerate(nodes):
        program.order[index], program.codes[node] = node, get_opcode(function)
        for slot, operand in enumerate([*operands, UNUSED][:2]):
            program.connections[2 * node + slot] = CONSTANT if isinstance(operand, float) else operand
            if isinstance(operand, float):
                program.constants[node] = operand
    program.connections[FIRST_TERM : FIRST_TERM + len(terms)] = terms
    program.node_count, program.term_count = len(nodes), len(terms)
    program.has_intercept = has_intercept
    return program.pack()


def pack_genome(genome: Genome, has_intercept: bool = True) -> PackedProgram | None:
    """The program whose terms are the outputs of `genome`, none of them constant. None if it is too large."""
    nodes: list[tuple[int, str, list[int | float]]] = []

    def add_node(operation: Operation, operands: Sequence[int | float]) -> int:
        nodes.append((len(nodes), operation.name, list(operands)))
        return len(nodes) - 1

    terms: list[Any] = fold_graph(genome, lambda address: FIRST_INPUT + address, float, add_node)
    is_small = len(nodes) <= MAX_NODES and len(terms) <= MAX_TERMS
    return _pack_nodes(nodes, terms, has_intercept) if is_small else None


def release_constants(packed: PackedProgram, exponents: bool = False) -> PackedProgram:
    """The program with its simple constants moved slightly, so that they are optimized too."""
    genes, constants = packed
    is_released = (constants % 0.5 == 0) & ((genes[:FIRST_INPUT] != _POW) | exponents)
    return genes, np.where(is_released, constants * (1 + 1e-9), constants)


def encode_program(packed: PackedProgram) -> dict[str, Any]:
    """A program as JSON values. Input 0 is "x0", node 3 is "n3", and a constant is a number.

    Node numbers are kept, since they set the order of the constants in Levenberg-Marquardt.
    """

    def encode(source: int | float) -> str | float:
        if isinstance(source, float):
            return source
        return f"n{source}" if source < FIRST_INPUT else f"x{source - FIRST_INPUT}"

    program = TermProgram()
    program.unpack(packed)
    nodes = [
        {"name": encode(node), "function": function, "operands": list(map(encode, operands))}
        for node, function, operands in program.iter_nodes()
    ]
    document = {"nodes": nodes, "terms": list(map(encode, program.get_term_sources()))}
    return document if program.has_intercept else document | {"intercept": False}


def decode_program(document: Mapping[str, Any], input_count: int) -> PackedProgram:
    """The inverse of `encode_program`. Raises LookupError, TypeError or ValueError if it is invalid."""
    if len(document["nodes"]) > MAX_NODES or len(document["terms"]) > MAX_TERMS:
        raise ValueError(f"a program has more than {MAX_NODES} nodes or {MAX_TERMS} terms")
    sources = {f"x{index}": FIRST_INPUT + index for index in range(input_count)}
    unused_nodes = {f"n{node}": node for node in range(CONSTANT)}
    nodes = []
    for item in document["nodes"]:
        name, function = item["name"], item["function"]
        operands = [sources[value] if isinstance(value, str) else float(value) for value in item["operands"]]
        if len(operands) != load_operation(function).arity or all(
            isinstance(value, float) for value in operands
        ):
            raise ValueError(f"node {name} has invalid operands for {function}: {item['operands']}")
        sources[name] = unused_nodes.pop(name)
        nodes.append((sources[name], function, operands))
    return _pack_nodes(
        nodes, [sources[name] for name in document["terms"]], bool(document.get("intercept", True))
    )

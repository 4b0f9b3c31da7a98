"""The mutations that annealing proposes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cgpkit.jit.bits import multiply_high
from cgpkit.jit.struct import Ints, Struct, kernel, shared_kernel
from cgpkit.regression.functions import OPCODES
from cgpkit.regression.operators.definition import load_operation
from cgpkit.regression.operators.opcodes import FIRST_USER_OPCODE, get_opcode
from cgpkit.regression.search.curves import CURVE_WEIGHTS_AND_FUNCTIONS, POWER, add_curve, add_exponential
from cgpkit.regression.search.least_squares import SquaredLoss
from cgpkit.regression.search.program import CONSTANT, FIRST_INPUT, FIRST_TERM, UNUSED, TermProgram, to_mask
from cgpkit.runtime.random import Random

# Mutations of a connection, of a node and of a term, and their relative frequencies.
_INSERT, _BYPASS, _RECONNECT, _QUADRATURE, _CHANGE_FUNCTION, _PERTURB = range(6)
_ADD_TERM, _REPLACE_TERM, _REMOVE_TERM, _MERGE_TERMS, _SPLIT_TERM = range(6, 11)
_MUTATION_WEIGHTS = (32, 12, 14, 3, 8, 4, 12, 6, 4, 6, 2)
_FUNCTION_WEIGHTS = {"mul": 4, "div": 3, "add": 2, "sub": 2}

_ADD, _SUB, _MUL, _DIV, _POW = (OPCODES[name] for name in ("add", "sub", "mul", "div", "pow"))
_SQRT, _SQUARE, _EXP, _SIGN = (OPCODES[name] for name in ("sqrt", "square", "exp", "sign"))
_NEEDS_SCALE = sum(
    1 << OPCODES[name] for name in ("exp", "sin", "cos", "tan", "tanh", "asin", "atan", "erf", "sigmoid")
)
_PERIODIC = 1 << OPCODES["sin"] | 1 << OPCODES["cos"]
_MAX_FREQUENCY_FACTOR = 20.0
_DEEPER_PROBABILITY = 0.25
_EXPONENTIAL_FACTOR_PROBABILITY = 0.3


class FormulaMutator(Struct):
    """Most mutations insert a node into a connection or bypass one, which preserves the rest of the graph.

    New constants are scaled to their operands' values, so the inputs' units do not matter.

    Attributes:
        kinds: The kinds of mutation, each repeated by its weight. So are `functions`, `curves` and `inputs`.
        binary_mask: A bit for the opcode of each binary function among `functions`.
    """

    program: TermProgram
    loss: SquaredLoss
    random: Random
    kinds: Ints
    functions: Ints
    curves: Ints
    inputs: Ints
    binary_mask: int
    max_terms: int
    curve_probability: float
    constant_probability: float
    intercept_probability: float
    allows_quadrature: bool

    def __init__(
        self, program: TermProgram, loss: SquaredLoss, functions: Sequence[str], inputs: Ints
    ) -> None:
        self.program, self.loss, self.random, self.inputs = program, loss, Random(), FIRST_INPUT + inputs
        self.kinds = _repeat_by_weight(enumerate(_MUTATION_WEIGHTS))
        weighted_codes = [(get_opcode(name), _FUNCTION_WEIGHTS.get(name, 1)) for name in functions]
        self.functions = _repeat_by_weight(weighted_codes)
        self.binary_mask = sum(
            {1 << get_opcode(name) for name in functions if load_operation(name).arity == 2}
        )
        allowed, curves = set(functions), CURVE_WEIGHTS_AND_FUNCTIONS.items()
        self.curves = _repeat_by_weight((kind, weight) for kind, (weight, used) in curves if used <= allowed)
        self.allows_quadrature = {"sqrt", "square"} <= allowed

    @shared_kernel
    def mutate(self) -> None:
        program, kind = self.program, self._draw_item(self.kinds)
        program.cursor = program.node_count
        has_curves = self.curve_probability > 0.0 and len(self.curves) > 0
        if has_curves and self._draw_uniform() < self.curve_probability:
            self._insert_curve()
        elif program.term_count == 0 or kind == _ADD_TERM:
            self._add_term()
        elif self.intercept_probability > 0.0 and self._draw_uniform() < self.intercept_probability:
            program.has_intercept = not program.has_intercept
            program.changed_terms = (1 << program.term_count) - 1
        elif kind <= _QUADRATURE:
            self._mutate_connection(kind)
        elif kind <= _PERTURB:
            self._mutate_node(kind)
        else:
            self._mutate_term(kind)

    @shared_kernel
    def _mutate_connection(self, kind: int) -> None:
        program = self.program
        connection = self._draw_connection()
        source = program.connections[connection]
        if kind == _INSERT and source != CONSTANT:
            program.set_source(connection, self._add_subgraph(source))
        elif kind == _BYPASS and source < CONSTANT:
            source = self._draw_operand(source)
            # Two nodes that are inverses, as in sqrt(a**2), can only be removed together.
            twice = source < CONSTANT and self._draw_uniform() < _DEEPER_PROBABILITY
            program.set_source(connection, self._draw_operand(source) if twice else source)
        elif kind == _QUADRATURE and self._is_sum(source) and self.allows_quadrature:
            program.set_source(connection, self._add_in_quadrature(source))
        elif kind == _RECONNECT and self._should_use_constant(connection):
            node = connection >> 1
            partner = program.connections[connection ^ 1]
            program.constants[node] = self._draw_constant(program.codes[node], partner)
            program.set_source(connection, CONSTANT)
        else:
            program.set_source(connection, self._draw_source())

    @kernel
    def _is_sum(self, source: int) -> bool:
        return source < CONSTANT and self.program.codes[source] <= _SUB

    @kernel
    def _should_use_constant(self, connection: int) -> bool:
        """Draw whether to connect a constant. A node must keep one operand that is not constant."""
        if connection >= FIRST_TERM or CONSTANT <= self.program.connections[connection ^ 1] <= UNUSED:
            return False
        return self._draw_uniform() < self.constant_probability

    @kernel
    def _add_in_quadrature(self, node: int) -> int:
        """sqrt(a**2 + b**2) for a + b, and likewise for a - b. No intermediate form improves the fit."""
        program = self.program
        left = self._add_square(program.connections[2 * node])
        right = self._add_square(program.connections[2 * node + 1])
        total = program.add_node(program.codes[node], left, right, program.constants[node] ** 2)
        return program.add_node(_SQRT, total, UNUSED, 0.0)

    @shared_kernel
    def _add_square(self, source: int) -> int:
        program = self.program
        if source < CONSTANT and program.codes[source] == _SQRT:
            return program.connections[2 * source]  # type: ignore[no-any-return]
        return source if source == CONSTANT else program.add_node(_SQUARE, source, UNUSED, 0.0)

    @shared_kernel
    def _mutate_node(self, kind: int) -> None:
        program = self.program
        if program.node_count == 0:
            return
        program.cursor = self._draw_index(program.node_count)
        node = program.order[program.cursor]
        left, right = program.connections[2 * node], program.connections[2 * node + 1]
        program.changed |= 1 << node
        if kind == _PERTURB and (left == CONSTANT or right == CONSTANT):
            self._perturb_constant(node)
            return
        code = program.codes[node] = self._draw_item(self.functions)
        if right != UNUSED and self._draw_uniform() < 0.5:
            left, right = right, left
        if not self.binary_mask >> code & 1:
            left, right = right if left == CONSTANT else left, UNUSED
        elif right == UNUSED:
            right = self._draw_source()
        program.connections[2 * node], program.connections[2 * node + 1] = left, right

    @kernel
    def _perturb_constant(self, node: int) -> None:
        """Scale it at random, or make it the nearest simple constant."""
        program = self.program
        value = program.constants[node]
        simple = (
            np.floor(2.0 * value + 0.5) / 2.0 if program.codes[node] == _POW else math.copysign(1.0, value)
        )
        if simple != value and 0.5 < simple / value < 2.0 and self._draw_uniform() < 0.5:
            program.constants[node] = simple
        else:
            program.constants[node] *= 1.0 + self._draw_factor() * self._draw_uniform() ** 2

    @shared_kernel
    def _add_term(self) -> None:
        program = self.program
        if program.term_count < self.max_terms:
            source = self._draw_term()
            program.term_count += 1
            program.set_source(FIRST_TERM + program.term_count - 1, source)

    @shared_kernel
    def _mutate_term(self, kind: int) -> None:
        program = self.program
        term = self._draw_index(program.term_count)
        source = program.connections[FIRST_TERM + term]
        if kind == _REPLACE_TERM:
            program.set_source(FIRST_TERM + term, self._draw_term())
        elif kind == _REMOVE_TERM:
            program.remove_term(term)
        elif self.loss.nodes.data.is_product:
            self._mutate_factor(kind, term)
        elif kind == _MERGE_TERMS:
            self._merge_terms(term, self._draw_index(program.term_count))
        elif self._is_sum(source) and program.term_count < self.max_terms:
            left, right = program.connections[2 * source], program.connections[2 * source + 1]
            if left != CONSTANT and right != CONSTANT:
                program.term_count += 1
                program.set_source(FIRST_TERM + term, self._strip_factor(left))
                program.set_source(FIRST_TERM + program.term_count - 1, self._strip_factor(right))

    @shared_kernel
    def _mutate_factor(self, kind: int, term: int) -> None:
        """Split or merge the factors of a product, whose coefficients are exponents."""
        program, loss, other = self.program, self.loss, self._draw_index(self.program.term_count)
        source, exponent = program.connections[FIRST_TERM + term], loss.coefficients[term]
        if kind == _SPLIT_TERM:
            is_product = source < CONSTANT and _MUL <= program.codes[source] <= _DIV
            if is_product and program.term_count < self.max_terms and not program.constant_mask >> source & 1:
                left, right = program.connections[2 * source], program.connections[2 * source + 1]
                if left != CONSTANT and right != CONSTANT:
                    program.term_count += 1
                    program.set_source(FIRST_TERM + term, left)
                    program.set_source(FIRST_TERM + program.term_count - 1, right)
            return
        if loss.is_exponential_factor(program, term):
            source = self._add_exponential_variant(
                program.connections[2 * source], exponent * loss.nodes.data.stds[0]
            )
        elif term != other:
            ratio, factor = loss.coefficients[other] / exponent, program.connections[FIRST_TERM + other]
            if not 0.7 < abs(ratio) < 1.5:
                factor = program.add_node(_SQUARE if abs(ratio) > 1.0 else _SQRT, factor, UNUSED, 0.0)
            source = program.add_node(_MUL if ratio > 0 else _DIV, source, factor, 0.0)
            program.remove_term(other)
            term = other if term == program.term_count else term
            source = self._add_subgraph(source) if self._draw_uniform() < 0.5 else source
        else:
            source = self._add_constant_node(_ADD, source)
        program.set_source(FIRST_TERM + term, source)

    @kernel
    def _add_exponential_variant(self, source: int, rate: float) -> int:
        """A factor that tends to a power of exp(rate*source), where that argument is large or small."""
        program, uniform = self.program, self._draw_uniform()
        rate = rate if self._draw_uniform() < 0.5 else -rate
        if uniform < 0.6:
            code = _SUB if uniform < 0.35 else _ADD
            return program.add_node(code, add_exponential(program, source, rate), CONSTANT, 1.0)
        return program.add_node(_ADD, source, CONSTANT, (1.0 if uniform < 0.8 else 0.5) / rate)

    @kernel
    def _strip_factor(self, source: int) -> int:
        codes, connections = self.program.codes, self.program.connections
        is_scaled = source < CONSTANT and codes[source] == _MUL and connections[2 * source + 1] == CONSTANT
        return connections[2 * source] if is_scaled else source

    @kernel
    def _merge_terms(self, term: int, other: int) -> None:
        """Replace two terms, or one and the intercept, by their sum, so that a function can apply to it."""
        program, coefficients = self.program, self.loss.coefficients
        source = program.connections[FIRST_TERM + term]
        if term == other:
            shift = self.loss.compute_intercept(program, 0) / coefficients[term]
            source = program.add_node(_ADD, source, CONSTANT, shift)
        else:
            ratio, addend = coefficients[other] / coefficients[term], program.connections[FIRST_TERM + other]
            if 0.8 < abs(ratio) < 1.25 and self._draw_uniform() < 0.5:
                source = program.add_node(_ADD if ratio > 0 else _SUB, source, addend, 0.0)
            else:
                source = program.add_node(_ADD, source, program.add_node(_MUL, addend, CONSTANT, ratio), 0.0)
            program.remove_term(other)
            term = other if term == program.term_count else term
        source = self._add_subgraph(source) if self._draw_uniform() < 0.9 else source
        program.set_source(FIRST_TERM + term, source)

    @shared_kernel
    def _insert_curve(self) -> None:
        """Insert a curve as a term, as a function of a connection's value, or as a factor of that value."""
        program, uniform = self.program, self._draw_uniform()
        if program.term_count == 0 or uniform < 0.3:
            term = self._draw_index(min(program.term_count + 1, self.max_terms))
            curve = self._draw_curve(self._draw_source())
            program.term_count = max(program.term_count, term + 1)
            program.set_source(FIRST_TERM + term, curve)
            return
        connection = self._draw_connection()
        source = program.connections[connection]
        if source != CONSTANT:
            curve = self._draw_curve(source if uniform < 0.75 else self._draw_source())
            node = curve if uniform < 0.75 else program.add_node(_MUL, source, curve, 0.0)
            program.set_source(connection, node)

    @shared_kernel
    def _draw_curve(self, source: int) -> int:
        kind, centre, rate = self._draw_item(self.curves), self._draw_value(source), self._draw_factor()
        if kind == POWER:
            rate = 1.0 + rate * self._draw_uniform()
        else:
            width = abs(self._draw_value(source) - centre)
            width += abs(self._draw_value(source) - self._draw_value(source))
            rate *= 2.0 / (width + 1e-9 * abs(centre))
        return add_curve(self.program, kind, source, centre, rate)

    @shared_kernel
    def _add_subgraph(self, source: int) -> int:
        """Add a node that reads `source`, with up to five more nodes as its operands."""
        code, uniform = self._draw_item(self.functions), self._draw_uniform()
        if not self.binary_mask >> code & 1:
            return self._add_unary_node(code, source, uniform < 2.0 * self.constant_probability)
        if uniform < self.constant_probability:
            return self._add_constant_node(code, source)
        other = self._draw_source()
        for _ in range(2):
            if self._draw_uniform() >= _DEEPER_PROBABILITY:
                break
            other = self._add_random_node(other)
        if uniform < 2.0 * self.constant_probability and code <= _SUB:
            ratio = self._draw_factor() * self._draw_uniform() * self._draw_value(source)
            other = self.program.add_node(_MUL, other, CONSTANT, ratio / self._draw_value(other))
        elif uniform < 2.0 * self.constant_probability:
            other = self._add_constant_node(_ADD, other)
        if self._draw_uniform() < 0.25:
            source, other = other, source
        return self.program.add_node(code, source, other, 0.0)

    @kernel
    def _add_random_node(self, source: int) -> int:
        code = self._draw_item(self.functions)
        if self.binary_mask >> code & 1:
            return self.program.add_node(code, source, self._draw_source(), 0.0)
        return self._add_unary_node(code, source, self._draw_uniform() < 2.0 * self.constant_probability)

    @shared_kernel
    def _add_unary_node(self, code: int, source: int, has_constant: bool) -> int:
        if has_constant and code == _SIGN:  # a step has no gradient, so it must start among the rows
            source = self.program.add_node(_ADD, source, CONSTANT, -self._draw_value(source))
        elif has_constant:
            # A user's operator may need either a scale or a shift.
            is_scaled = (
                self._draw_uniform() < 0.6 if code >= FIRST_USER_OPCODE else _NEEDS_SCALE >> code & 1 != 0
            )
            source = self._add_constant_node(_MUL if is_scaled else _ADD, source)
            # Optimization finds a frequency only from nearby, so high frequencies must be drawn too.
            if _PERIODIC >> code & 1 and self._draw_uniform() < 0.5:
                self.program.constants[source] *= 1.0 + _MAX_FREQUENCY_FACTOR * self._draw_uniform()
        return self.program.add_node(code, source, UNUSED, 0.0)

    @shared_kernel
    def _add_constant_node(self, code: int, source: int) -> int:
        constant = self._draw_constant(code, source)
        if code == _SUB or code == _DIV:  # noqa: SIM109
            return self.program.add_node(code, CONSTANT, source, constant)
        return self.program.add_node(code, source, CONSTANT, constant)

    @kernel
    def _draw_connection(self) -> int:
        """Draw a connection that is in use, and move the cursor to just before its node."""
        program = self.program
        while True:
            index = self._draw_index(2 * program.node_count + program.term_count)
            if index >= 2 * program.node_count:
                return FIRST_TERM + index - 2 * program.node_count
            connection = 2 * program.order[index >> 1] + (index & 1)
            if program.connections[connection] != UNUSED:
                program.cursor = index >> 1
                return connection  # type: ignore[no-any-return]

    @shared_kernel
    def _draw_operand(self, node: int) -> int:
        """Draw one of the node's operands, other than its constant."""
        connections, index = self.program.connections, 2 * node + (self._draw_uniform() < 0.5)
        return connections[index ^ (CONSTANT <= connections[index] <= UNUSED)]  # type: ignore[no-any-return]

    @shared_kernel
    def _draw_term(self) -> int:
        source = self._draw_source()
        is_product = self.loss.nodes.data.is_product
        source = (
            self._add_subgraph(source) if self._draw_uniform() < (0.6 if is_product else 0.75) else source
        )
        is_exponential = is_product and self._draw_uniform() < _EXPONENTIAL_FACTOR_PROBABILITY
        return self.program.add_node(_EXP, source, UNUSED, 0.0) if is_exponential else source

    @shared_kernel
    def _draw_source(self) -> int:
        """Draw a node before the cursor, or an input. Inputs that are in use are more likely."""
        program, uniform = self.program, self._draw_uniform()
        if uniform < 0.45 and program.cursor > 0:
            node = program.order[self._draw_index(program.cursor)]
            if uniform < 0.3:
                return node  # type: ignore[no-any-return]
            source = program.connections[2 * node + (uniform < 0.375)]
            if source >= FIRST_INPUT:
                return source  # type: ignore[no-any-return]
        return self._draw_item(self.inputs)

    @shared_kernel
    def _draw_constant(self, code: int, partner: int) -> float:
        if code == _DIV or (code <= _SUB and self._draw_uniform() < 0.3):
            return 1.0
        if code == _POW:
            return self._draw_factor()
        if code == _MUL:
            return self._draw_factor() / self._draw_value(partner)
        return self._draw_value(partner) * (self._draw_factor() if code <= _SUB else 1.0)

    @shared_kernel
    def _draw_factor(self) -> float:
        """Draw a number of either sign, with a magnitude from 1/4 to 4."""
        magnitude = (0.5 + 1.5 * self._draw_uniform() ** 2) ** 2
        return magnitude if self._draw_uniform() < 0.5 else -magnitude

    @shared_kernel
    def _draw_value(self, source: int) -> float:
        """The mean of the source's values on two random rows, or 1 if it has not been evaluated."""
        if to_mask(source) & self.program.changed:
            return 1.0
        values = self.loss.nodes.get_values(self.program, source)
        value = 0.5 * (values[self._draw_index(len(values))] + values[self._draw_index(len(values))])
        return value if 0.0 < abs(value) < math.inf else 1.0

    @shared_kernel
    def _draw_index(self, count: int) -> int:
        return multiply_high(self.random.draw_word(), count)

    @shared_kernel
    def _draw_uniform(self) -> float:
        return self.random.uniform()

    @kernel
    def _draw_item(self, items: Ints) -> int:
        return items[self._draw_index(len(items))]  # type: ignore[no-any-return]


def _repeat_by_weight(pairs: Iterable[tuple[int, int]]) -> Ints:
    return np.array([item for item, weight in pairs for _ in range(weight)], np.int32)

"""The gates that a circuit may use, their costs, and mapping a network to them."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cgpkit.circuits.networks.builder import GATE_BY_TABLE, TRUE, strash_network
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.networks.network import GATE_TYPE_COUNT, XOR, Network, NetworkGate, get_truth_table
from cgpkit.genome.functions import parse_function_names
from cgpkit.utils.errors import InputError, require_choice, require_number

COST_SCALE = 1024  # the scaled cost of the cheapest two-input gate; the search adds integers
INFINITE_COST = 2**36  # the scaled cost of a gate that the library lacks
MAX_COST_RATIO = 1000

GATE_FAMILIES = {"aig": ("and",), "xaig": ("and", "xor")}
"""The gate sets whose inverters are free."""

_SIGNAL = -1  # an inverter's pin that is not tied to a constant


class NetworkMetrics(NamedTuple):
    """A network's gate count, depth and scaled cost in a library. Free inverters do not count."""

    gates: int
    depth: int
    cost: int


class Library:
    """A set of gates. The constants 0 and 1 are wires, and belong to every set.

    Args:
        gates: "aig" or "xaig", where inverters are free, or the names of gates, where they are not.
        costs: The cost of each gate that does not cost 1.

    Attributes:
        costs: The user's cost of each gate, by name. All other costs here are scaled.
        type_costs: By gate type.
        inverter_delay: The levels that an inverter adds: 0 or 1.
    """

    def __init__(self, gates: str | Iterable[str] = "xaig", costs: Mapping[str, float] | None = None) -> None:
        names = tuple(dict.fromkeys(parse_function_names(gates)))
        self.name = ",".join(names)
        self.free_inverters = self.name in GATE_FAMILIES
        self.inverter_delay = int(not self.free_inverters)
        self.costs = _resolve_costs(GATE_FAMILIES.get(self.name) or _require_gate_names(names), costs or {})
        self._unit_cost = min([cost for name, cost in self.costs.items() if GATES[name].arity == 2] or [1.0])
        self._matches = [self._match_gate_type(gate_type) for gate_type in range(GATE_TYPE_COUNT)]
        self._inverter = self._match_inverter()
        self.type_costs = [self._scale_cost(match[0]) if match else INFINITE_COST for match in self._matches]
        self.inverter_cost = self._scale_cost(self._inverter[0]) if self._inverter else INFINITE_COST
        if self.free_inverters:
            self.type_costs = [self.type_costs[gate_type & XOR] for gate_type in range(GATE_TYPE_COUNT)]
            self.inverter_cost = 0
        self.and_cost, self.xor_cost = min(self.type_costs[:XOR]), min(self.type_costs[XOR:])
        self.has_and, self.has_xor = self.and_cost < INFINITE_COST, self.xor_cost < INFINITE_COST
        self.is_complete = self.has_and and self.inverter_cost < INFINITE_COST
        # Three ANDs can be cheaper than an XOR, since other gates may share one of them.
        self.may_expand_xor = self.xor_cost > 2 * self.and_cost

    @property
    def missing_gate(self) -> str:
        """A gate that would make an incomplete library functionally complete."""
        return "not" if self.has_and else "nand"

    def _scale_cost(self, gate: Gate) -> int:
        return round(self.costs[gate.name] / self._unit_cost * COST_SCALE)

    def _match_gate_type(self, gate_type: int) -> tuple[Gate, bool] | None:
        """Return the cheapest gate of this type, and whether its fanins must be swapped."""
        swapped_type = gate_type & ~3 | gate_type >> 1 & 1 | (gate_type & 1) << 1
        matches = [
            (GATE_BY_TABLE[2, get_truth_table(gate_type)], False),
            (GATE_BY_TABLE[2, get_truth_table(swapped_type)], True),
        ]
        available = [match for match in matches if match[0].name in self.costs]
        return min(available, key=lambda match: self.costs[match[0].name], default=None)

    def _match_inverter(self) -> tuple[Gate, tuple[int, ...]] | None:
        """Return the cheapest gate that can invert, and what each pin is tied to: `_SIGNAL`, 0 or 1."""
        matches = [
            (gate, pins)
            for gate in map(GATES.__getitem__, self.costs)
            for pins in itertools.product((_SIGNAL, 0, 1), repeat=gate.arity)
            if all(gate.value(*(bit if pin == _SIGNAL else pin for pin in pins)) & 1 != bit for bit in (0, 1))
        ]
        return min(matches, key=lambda match: (self.costs[match[0].name], max(match[1])), default=None)

    def measure_network(self, network: Network, input_levels: Sequence[int] = ()) -> NetworkMetrics:
        """Measure `network`. Its cost is at least `INFINITE_COST` if it needs a gate that is missing."""
        delay = self.inverter_delay
        levels = [0, 0] + [0, delay] * network.input_count  # by literal
        for index, level in enumerate(input_levels, 1):
            levels[2 * index : 2 * index + 2] = level, level + delay
        used_literals, cost = set(network.outputs), 0
        for gate_type, left, right in network.gates:
            level = 1 + max(levels[left], levels[right])
            levels += (level, level + delay)
            used_literals.update((left, right))
            cost += self.type_costs[gate_type]
        inverter_count = delay * sum(literal & 1 for literal in used_literals - {TRUE})
        depth = max((levels[literal] for literal in network.outputs), default=0)
        cost += inverter_count * self.inverter_cost
        return NetworkMetrics(len(network.gates) + inverter_count, depth, cost)

    def sum_costs(self, network: Network) -> float:
        """Return the cost of `network` in the units of `costs`, without the rounding of scaled costs."""
        mask = XOR if self.free_inverters else GATE_TYPE_COUNT - 1
        matches = [self._matches[gate_type & mask] for gate_type, _, _ in network.gates]
        inverters = [self._inverter] * (self.measure_network(network).gates - len(matches))
        return math.fsum(self.costs[match[0].name] for match in [*matches, *inverters] if match)

    def map_network(self, network: Network) -> Network:
        """Map `network` to these gates. Phases are assigned from the outputs back, to save inverters."""
        network = strash_network(network, use_xor=self.has_xor)
        if self.free_inverters:
            return network
        first_gate = network.input_count + 1
        required_literals = {*network.outputs, *range(0, 2 * first_gate, 2)}
        gate_types = [0] * (first_gate + len(network.gates))
        for node in reversed(range(first_gate, len(gate_types))):
            _, left, right = gate = network.gates[node - first_gate]
            gate_type = gate_types[node] = self._choose_gate_type(node, gate, required_literals)
            required_literals.update((left ^ gate_type & 1, right ^ gate_type >> 1 & 1))

        def map_literal(literal: int) -> int:
            return literal ^ gate_types[literal >> 1] >> 2 & 1

        gates = [
            (gate_type, map_literal(left ^ gate_type & 1), map_literal(right ^ gate_type >> 1 & 1))
            for gate_type, (_, left, right) in zip(gate_types[first_gate:], network.gates, strict=True)
        ]
        return Network(network.input_count, tuple(gates), tuple(map(map_literal, network.outputs)))

    def list_mappings(self, network: Network) -> list[Network]:
        """Return `network` in these gates, and also with its XORs expanded if that may be cheaper."""
        mappings = [self.map_network(network)]
        if self.has_xor and self.may_expand_xor:
            mappings.append(self.map_network(strash_network(network, use_xor=False)))
        return mappings

    def _choose_gate_type(self, node: int, gate: NetworkGate, required_literals: set[int]) -> int:
        operator, left, right = gate

        def estimate_cost(gate_type: int) -> int:
            inverter_count = int(2 * node + 1 ^ gate_type >> 2 & 1 in required_literals)
            for fanin in (left ^ gate_type & 1, right ^ gate_type >> 1 & 1):
                inverter_count += fanin not in required_literals and fanin ^ 1 in required_literals
            return self.type_costs[gate_type] + self.inverter_cost * inverter_count

        available = [one for one in range(operator, operator + XOR) if self.type_costs[one] < INFINITE_COST]
        return min(available, key=estimate_cost, default=operator)

    def to_netlist(
        self, network: Network, input_names: tuple[str, ...], output_names: tuple[str, ...]
    ) -> Netlist:
        """Convert a network that is in these gates. Free inverters are absorbed into adjacent gates."""
        nodes: list[GateNode] = []
        signals = {2 * (index + 1): index for index in range(network.input_count)}  # by literal
        inverter, inverter_pins = (self.inverter_delay and self._inverter) or (GATES["not"], (_SIGNAL,))

        def add_node(literal: int, gate: Gate, fanins: Iterable[int]) -> None:
            nodes.append((gate, tuple([get_signal(fanin) for fanin in fanins])))
            signals[literal] = network.input_count + len(nodes) - 1

        def get_signal(literal: int) -> int:
            if literal not in signals and literal <= TRUE:
                add_node(literal, GATES["true" if literal else "false"], ())
            elif literal not in signals:
                add_node(literal, inverter, [literal ^ 1 if pin == _SIGNAL else pin for pin in inverter_pins])
            return signals[literal]

        outputs = set(network.outputs)
        for node, (gate_type, left, right) in enumerate(network.gates, network.input_count + 1):
            if not self.free_inverters and (match := self._matches[gate_type]):
                add_node(2 * node, match[0], (right, left) if match[1] else (left, right))
            else:
                left_phase, right_phase = left not in signals, right not in signals
                phase = 2 * node + 1 in outputs and 2 * node not in outputs
                table = get_truth_table(gate_type ^ left_phase ^ right_phase << 1 ^ phase << 2)
                add_node(2 * node + phase, GATE_BY_TABLE[2, table], (left ^ left_phase, right ^ right_phase))
        drivers = tuple([get_signal(literal) for literal in network.outputs])
        return Netlist(input_names, output_names, tuple(nodes), drivers)


def _require_gate_names(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name in GATE_FAMILIES:
            raise InputError(f"{name} is a whole set of gates, and cannot be listed with others")
        if GATES[require_choice("gate", name, [*GATE_FAMILIES, *GATES])].arity > 2:
            raise InputError(f"the search uses gates of one or two inputs, so it cannot use {name}")
    return names


def _resolve_costs(names: tuple[str, ...], costs: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(costs, Mapping):
        raise InputError(f"costs must map gates to numbers, as {{'xor': 2}} does, not {costs!r}")
    resolved = dict.fromkeys(names, 1.0)
    for key, cost in costs.items():
        if (name := str(key).strip().lower()) not in resolved:
            raise InputError(f"a cost is given for {key!r}, which is not among the gates: {', '.join(names)}")
        resolved[name] = require_number(f"the cost of {name}", cost, above=0)
    if max(resolved.values()) > MAX_COST_RATIO * min(resolved.values()):
        raise InputError(f"one gate may cost at most {MAX_COST_RATIO:,} times as much as another")
    return resolved

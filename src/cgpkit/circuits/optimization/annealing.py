"""Simulated annealing whose move resubstitutes a random gate.

References:
    Kirkpatrick, Gelatt and Vecchi, "Optimization by Simulated Annealing", Science, 1983.
"""

from dataclasses import dataclass

import numpy as np

from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.graph import MAX_NEW_GATES, LogicGraph
from cgpkit.circuits.optimization.library import COST_SCALE, INFINITE_COST
from cgpkit.circuits.optimization.objective import NO_DEPTH_LIMIT, Objective
from cgpkit.circuits.optimization.resubstitution import NO_LITERAL, Resubstitution
from cgpkit.circuits.optimization.simulation import PackedTable, Simulator
from cgpkit.jit.struct import Ints, kernel, shared_kernel
from cgpkit.runtime.random import Random
from cgpkit.runtime.slices import Chain

# Work is counted in gate visits, so that an evaluation takes about the same time in any circuit.
_WORK_PER_EVALUATION = 256
_WORK_PER_STEP = 64

SNAPSHOT_SKIPPED_FIELDS = (
    # The first step after a restore recomputes these, or they are constant.
    *("is_simulated", "simulator.signatures", "simulator.anf_masks"),
    *("simulator.chunk_values", "simulator.chunk_outputs", "simulator.chunk_cares"),
    # These are aliases of the chain's own fields.
    *("simulator.graph", "simulator.random"),
    *("resubstitution.graph", "resubstitution.simulator", "resubstitution.random"),
)


@dataclass(frozen=True)
class ChainParameters:
    """The schedule of one chain. Temperatures and rewards are in units of the cheapest gate.

    Attributes:
        length: The evaluations after which `final_temperature` is reached.
        hold_fraction: The part of `length` that is spent at `initial_temperature`.
        depth_reward: The extra cost allowed to a move that shortens a path over the depth limit.
        xor_weight: Scales the probabilities of searching for an XOR.
    """

    initial_temperature: float
    final_temperature: float
    length: int
    hold_fraction: float = 0.0
    depth_reward: float = 2.0
    xor_weight: float = 1.0


class AnnealingChain(Chain):
    """The schedule and the simulation of a chain whose moves are resubstitutions."""

    simulator: Simulator
    random: Random
    initial_temperature: float
    hold_length: int
    cooling_rate: float
    depth_reward: int
    work: int
    cost: int

    def set_schedule(self, parameters: ChainParameters) -> None:
        self.initial_temperature = parameters.initial_temperature * COST_SCALE
        self.hold_length = int(parameters.hold_fraction * parameters.length)
        ratio = parameters.initial_temperature / parameters.final_temperature
        self.cooling_rate = (ratio - 1) / (parameters.length - self.hold_length)
        self.depth_reward = round(parameters.depth_reward * COST_SCALE)

    @kernel
    def get_temperature(self) -> float:
        return self.initial_temperature / (
            1 + self.cooling_rate * max(0, self.evaluations - self.hold_length)
        )

    @kernel
    def count_evaluations(self, other_work: int) -> None:
        self.work += _WORK_PER_STEP
        self.evaluations = (self.work + self.simulator.work + other_work) // _WORK_PER_EVALUATION

    @kernel
    def simulate_gate(self, node: int) -> None:
        self.simulator.simulate_node(node)
        for chunk in range(self.simulator.chunk_count):
            self.simulator.simulate_chunk(chunk, node)

    @kernel
    def total_errors(self) -> None:
        """Initialize an approximate simulator's totals, once all gates are simulated."""
        for chunk in range(self.simulator.chunk_count):
            self.simulator.find_bound_violation(chunk)
        self.simulator.finish_move(True)


class ResubstitutionChain(AnnealingChain):
    """Anneals one network. No move lengthens a path beyond the objective's depth limit."""

    graph: LogicGraph
    resubstitution: Resubstitution
    max_depth: int
    is_simulated: bool
    best_cost: int
    best_depth: int
    best_gate_count: int
    best_gates: Ints  # the node, gate type and two fanins of each
    best_outputs: Ints

    def __init__(
        self,
        table: PackedTable,
        network: Network,
        objective: Objective,
        random: Random,
        parameters: ChainParameters,
    ) -> None:
        self.graph, self.random = LogicGraph(network, objective), random
        self.simulator = table.create_simulator(self.graph, random)
        self.resubstitution = Resubstitution(self.simulator, objective.library, random, parameters.xor_weight)
        self.set_schedule(parameters)
        self.max_depth = objective.depth_limit
        self.best_cost, self.best_depth = INFINITE_COST, NO_DEPTH_LIMIT
        self.best_gates = np.zeros(4 * self.graph.capacity, dtype=np.int32)
        self.best_outputs = np.zeros_like(self.graph.outputs)

    def get_best_network(self) -> Network:
        """Return the best network so far, which exists after the first step."""
        gates = self.best_gates[: 4 * self.best_gate_count].reshape(-1, 4).tolist()
        return Network.from_nodes(self.graph.first_gate - 1, gates, self.best_outputs.tolist())

    @kernel
    def step(self) -> None:
        graph = self.graph
        if not self.is_simulated:
            self.simulate_graph()
        if graph.node_count > graph.first_gate:
            self.try_move()
        self.count_evaluations(self.resubstitution.work)

    @shared_kernel
    def simulate_graph(self) -> None:
        """Compute levels and values. In a new chain, also compute fanout counts, errors and the cost."""
        graph = self.graph
        for index in range(graph.first_gate, graph.node_count):
            node = graph.order[index]
            graph.update_level(node)
            self.simulate_gate(node)
        self.is_simulated = True
        if self.work == 0:
            self.total_errors()
            for index in range(len(graph.outputs)):
                self.cost += graph.reference(graph.outputs[index], 1)
            self.record_if_best()

    @shared_kernel
    def try_move(self) -> None:
        """Dereference a random root's MFFC, find a replacement, and accept it or restore the root."""
        graph, simulator = self.graph, self.simulator
        root_index = graph.first_gate + self.random.below(graph.node_count - graph.first_gate)
        graph.mark_tfo(root_index)
        self.work += graph.node_count - root_index
        self.resubstitution.compute_care_sets()
        root = graph.get_root()
        inverted_count = graph.fanout_counts[2 * root + 1]
        direct_count = graph.fanout_counts[2 * root] - (inverted_count > 0)
        mffc_cost = -self.reference_phases(2 * root, -direct_count, -inverted_count)
        threshold = int(self.random.draw_threshold(self.get_temperature()))
        required_time = max_length = NO_DEPTH_LIMIT
        if self.max_depth < NO_DEPTH_LIMIT:
            graph.compute_reverse_levels()
            length = graph.get_path_length(2 * root)
            max_length = max(length, self.max_depth)
            if length > self.max_depth and self.random.below(2):
                max_length -= 1
                threshold += self.depth_reward
            required_time = graph.levels[2 * root] + max_length - length + graph.inverter_delay
        literal = self.find_replacement(mffc_cost + threshold, required_time)
        if literal != NO_LITERAL and (
            max_length == NO_DEPTH_LIMIT or graph.get_path_length(literal) <= max_length
        ):
            cost_change = self.reference_phases(literal, direct_count, inverted_count) - mffc_cost
            slack = threshold - cost_change
            if slack >= 0 and simulator.verify_move(literal, self.resubstitution.new_gate_count, slack):
                self.accept_move(literal, cost_change)
                return
            self.reference_phases(literal, -direct_count, -inverted_count)
        self.reference_phases(2 * root, direct_count, inverted_count)
        graph.clear_tfo_marks()

    @kernel
    def reference_phases(self, literal: int, direct_count: int, inverted_count: int) -> int:
        """Add fanouts to `literal` and to its complement, and return the change in cost."""
        self.graph.changed_literal_count = 0
        return self.graph.reference(literal, direct_count) + self.graph.reference(literal ^ 1, inverted_count)

    @kernel
    def find_replacement(self, budget: int, required_time: int) -> int:
        """Resubstitute the root. A divisor in its dereferenced MFFC costs the gates that it retains."""
        graph, mffc_costs = self.graph, self.resubstitution.mffc_costs
        if graph.free_count < MAX_NEW_GATES:
            budget = min(budget, 0)
        for index in range(graph.changed_literal_count - 1, -1, -1):
            node = graph.changed_literals[index] >> 1
            if graph.fanout_counts[2 * node] == 0 and node >= graph.first_gate:
                fanin_cost = mffc_costs[graph.get_left(node) >> 1] + mffc_costs[graph.get_right(node) >> 1]
                mffc_costs[node] = min(graph.costs[2 * node] + fanin_cost, budget)
        literal = self.resubstitution.propose_replacement(budget, required_time)
        for index in range(graph.changed_literal_count):
            mffc_costs[graph.changed_literals[index] >> 1] = 0
        return literal

    @kernel
    def accept_move(self, literal: int, cost_change: int) -> None:
        graph = self.graph
        self.simulator.update_tfo(literal)
        graph.clear_tfo_marks()
        graph.substitute_root(literal, self.resubstitution.new_gate_count)
        self.cost += cost_change
        self.work += graph.node_count
        if self.cost <= self.best_cost or self.best_depth > self.max_depth:
            self.record_if_best()

    @shared_kernel
    def record_if_best(self) -> None:
        """Copy the graph if it precedes the best so far, in the order of `Objective.get_rank`."""
        graph, depth = self.graph, self.graph.get_depth()
        violation_change = max(depth, self.max_depth) - max(self.best_depth, self.max_depth)
        if (violation_change or self.cost - self.best_cost or depth - self.best_depth) >= 0 and self.work:
            return
        self.best_cost, self.best_depth = self.cost, depth
        self.best_gate_count = graph.node_count - graph.first_gate
        for index in range(self.best_gate_count):
            node = graph.order[graph.first_gate + index]
            self.best_gates[4 * index] = node
            self.best_gates[4 * index + 1] = graph.gate_types[node]
            self.best_gates[4 * index + 2] = graph.get_left(node)
            self.best_gates[4 * index + 3] = graph.get_right(node)
        for index in range(len(graph.outputs)):
            self.best_outputs[index] = graph.outputs[index]

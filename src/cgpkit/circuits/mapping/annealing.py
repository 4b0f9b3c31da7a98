"""Simulated annealing of a mapped network. Lateness is a penalty whose weight rises as the chain cools."""

import math
from dataclasses import dataclass

import numpy as np

from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.moves import Proposer
from cgpkit.circuits.mapping.nodes import ROW_LENGTH
from cgpkit.circuits.mapping.simulation import MappedSimulator
from cgpkit.circuits.mapping.structures import MAX_TREE_CELLS
from cgpkit.circuits.mapping.technology import LANES, Technology
from cgpkit.circuits.optimization.annealing import AnnealingChain, ChainParameters
from cgpkit.circuits.optimization.library import COST_SCALE
from cgpkit.jit.struct import Ints, kernel, shared_kernel

_CRITICAL_ROOT_DRAWS = 3
_WORK_PER_MOVE = 200


@dataclass(frozen=True)
class PenaltyParameters:
    """How a chain trades area for delay. Times are in `Technology.unit_delay`, and costs in units.

    Attributes:
        initial_weight: The cost of one unit of lateness at first. It rises geometrically to `final_weight`.
        max_reward: The largest extra cost that a move on a late path may propose.
        min_delay: A divisor must arrive this long before the root is required.
        margin: A replacement may be estimated to be this late, since it may also unload its fanins.
        refresh_fraction: Required times are computed again after moves on this fraction of the nodes.
    """

    initial_weight: float = 3.0
    final_weight: float = 100.0
    max_reward: float = 2.0
    min_delay: float = 0.3
    margin: float = 0.15
    refresh_fraction: float = 0.2


class MappedChain(AnnealingChain):
    """Anneals the window in its graph. The best state is the least late, and then the smallest."""

    graph: MappedGraph
    simulator: MappedSimulator
    proposer: Proposer
    length: int
    initial_weight: float
    weight_growth: float
    max_reward: float
    min_delay: float
    margin: float
    refresh_fraction: float
    stale_move_count: int
    best_lateness: float
    best_area: int
    best_cost: int
    best_gate_count: int
    best_nodes: Ints
    best_gates: Ints
    best_outputs: Ints

    def __init__(self, proposer: Proposer, technology: Technology, parameters: PenaltyParameters) -> None:
        self.proposer, self.graph, self.simulator, self.random = (
            proposer,
            proposer.graph,
            proposer.simulator,
            proposer.random,
        )
        self.initial_weight = parameters.initial_weight * COST_SCALE / technology.unit_delay
        self.weight_growth = math.log(parameters.final_weight / parameters.initial_weight)
        self.max_reward, self.refresh_fraction = (
            parameters.max_reward * COST_SCALE,
            parameters.refresh_fraction,
        )
        self.min_delay, self.margin = (
            technology.unit_delay * one for one in (parameters.min_delay, parameters.margin)
        )
        self.best_nodes = np.zeros(self.graph.capacity, np.int32)
        self.best_gates = np.zeros(ROW_LENGTH * self.graph.capacity, np.int32)
        self.best_outputs = np.zeros_like(self.graph.timer.endpoints)

    def set_schedule(self, parameters: ChainParameters) -> None:
        super().set_schedule(parameters)
        self.length = parameters.length

    @shared_kernel
    def start_window(self) -> None:
        """Simulate and time a graph that has just been loaded, and make it the best state."""
        graph = self.graph
        self.evaluations = self.work = self.cost = self.stale_move_count = self.proposer.support.work = (
            graph.work
        ) = 0
        for node in range(graph.first_gate, graph.node_count):
            self.cost += graph.get_cost(node)
            self.simulate_gate(node)
            graph.update_forbidden_outputs(node)
        self.total_errors()
        graph.refresh_timing()
        self.record_best()

    @kernel
    def step(self) -> None:
        graph = self.graph
        if graph.node_count > graph.first_gate and graph.free_count >= MAX_TREE_CELLS:
            self.try_move()
        self.work += _WORK_PER_MOVE
        self.count_evaluations(graph.work + self.proposer.support.work)

    @kernel
    def choose_root(self) -> int:
        """Return an index in `order`. While the graph is late, critical nodes are more likely."""
        graph, index = self.graph, 0
        for _ in range(_CRITICAL_ROOT_DRAWS if graph.lateness else 1):
            index = graph.first_gate + self.random.below(graph.node_count - graph.first_gate)
            if graph.timer.get_slack(graph.order[index]) < 0:
                break
        return index

    @kernel
    def set_arrival_limits(self, allowance: float) -> None:
        """A replacement may be as late as the root is, or as it is required, plus `allowance`."""
        proposer, timer, root = self.proposer, self.graph.timer, self.graph.get_root()
        if timer.get_slack(root) < 0 and self.random.below(2):
            allowance = -self.min_delay
        proposer.max_rise = max(
            timer.required_times[2 * root], timer.timings[LANES * root] + min(allowance, 0.0)
        ) + max(allowance, 0.0)
        proposer.max_fall = max(
            timer.required_times[2 * root + 1], timer.timings[LANES * root + 1] + min(allowance, 0.0)
        ) + max(allowance, 0.0)
        proposer.support.max_arrival = max(proposer.max_rise, proposer.max_fall) - self.min_delay

    @shared_kernel
    def try_move(self) -> None:
        graph, proposer = self.graph, self.proposer
        root_index = self.choose_root()
        graph.mark_tfo(root_index)
        self.work += 3 * (graph.node_count - root_index)
        root, is_local = graph.get_root(), proposer.draw_local_move()
        if not is_local:
            proposer.support.compute_care_sets()
        fanout_count = graph.fanout_counts[2 * root]
        mffc_cost = -graph.reference(root, -fanout_count)
        threshold = self.random.draw_threshold(self.get_temperature())
        weight = self.initial_weight * math.exp(self.weight_growth * self.evaluations / self.length)
        reward = min(weight * graph.lateness, self.max_reward) if graph.timer.get_slack(root) < 0 else 0.0
        if graph.timer.get_overload(root) > 0:
            reward = self.max_reward
        budget = mffc_cost + int(threshold + reward * self.random.uniform())
        if graph.free_count < 2 * MAX_TREE_CELLS:
            budget = min(budget, mffc_cost - 1)
        self.set_arrival_limits(self.margin + threshold / weight)
        node = proposer.propose_local(budget) if is_local else proposer.propose_replacement(budget)
        if node:
            new_count = proposer.new_gate_count
            cost_change = graph.move_fanouts(node, fanout_count) - mffc_cost
            if cost_change + mffc_cost <= budget:
                slack = threshold - cost_change - weight * graph.try_timing(node, new_count)
                if slack >= 0 and (
                    proposer.is_proved
                    or self.simulator.verify_move(2 * node, new_count, int(min(slack, 1e12)))
                ):
                    self.accept_move(node, cost_change)
                    return
                graph.undo_timing()
            graph.move_fanouts(node, -fanout_count)
        graph.reference(root, fanout_count)
        graph.clear_tfo_marks()

    @kernel
    def accept_move(self, node: int, cost_change: int) -> None:
        graph = self.graph
        graph.commit_timing(node, self.proposer.new_gate_count)
        self.simulator.update_tfo(2 * node)
        graph.clear_tfo_marks()
        graph.substitute_root(2 * node, self.proposer.new_gate_count)
        self.cost += cost_change
        self.work += 2 * graph.node_count
        self.stale_move_count += 1
        if self.stale_move_count > self.refresh_fraction * graph.node_count:
            graph.refresh_timing()
            self.stale_move_count = 0
        if self.compare_with_best() < 0:
            self.record_best()

    @kernel
    def get_area(self) -> int:
        """LUTs are counted, since their costs include a term that only steers the search."""
        return self.graph.node_count if self.graph.tables.is_unit_delay else self.cost

    @kernel
    def compare_with_best(self) -> float:
        """Return a negative number if the graph is better than the best, and 0 if it is as good."""
        return self.graph.lateness - self.best_lateness or float(
            self.get_area() - self.best_area or self.cost - self.best_cost
        )

    @shared_kernel
    def record_best(self) -> None:
        graph = self.graph
        self.best_lateness, self.best_area, self.best_cost = graph.lateness, self.get_area(), self.cost
        self.best_gate_count = graph.node_count - graph.first_gate
        for index in range(self.best_gate_count):
            self.best_nodes[index] = graph.order[graph.first_gate + index]
            graph.copy_function(self.best_nodes[index], self.best_gates[ROW_LENGTH * index :])
        for index in range(len(graph.outputs)):
            self.best_outputs[index] = graph.outputs[index]

"""What the proposals for cells and for LUTs share."""

from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.simulation import MappedSimulator
from cgpkit.circuits.mapping.support import SupportFinder
from cgpkit.jit.struct import Struct, kernel, shared_kernel
from cgpkit.runtime.random import Random

NO_NODE = 0


class Proposer(Struct):
    """Proposes a node that can replace the graph's root, with `new_gate_count` new nodes.

    Attributes:
        max_rise: The latest rising arrival time that is worth a trial. `max_fall` is the other.
        is_proved: The proposal has exactly the function of the root, and needs no verification.
    """

    graph: MappedGraph
    simulator: MappedSimulator
    support: SupportFinder
    random: Random
    max_rise: float
    max_fall: float
    new_gate_count: int
    is_proved: bool

    def __init__(self, support: SupportFinder) -> None:
        self.graph, self.simulator, self.support, self.random = (
            support.graph,
            support.simulator,
            support,
            support.random,
        )

    def draw_local_move(self) -> bool:
        """Return whether the next proposal keeps the root's function, and so needs no care set."""
        raise NotImplementedError

    def propose_local(self, budget: int) -> int:
        raise NotImplementedError

    def propose_replacement(self, budget: int) -> int:
        """Return a node that matches the care sets and adds at most `budget` to the cost, or `NO_NODE`."""
        raise NotImplementedError

    @kernel
    def add_node(self, node_type: int, table: int) -> int:
        self.new_gate_count += 1
        return self.graph.create_node(self.new_gate_count - 1, node_type, table)

    @kernel
    def is_on_time(self, node: int) -> bool:
        timing = self.graph.timer.get_timing(node)
        return timing[0] <= self.max_rise and timing[1] <= self.max_fall  # type: ignore[no-any-return]

    @shared_kernel
    def simulate_new_nodes(self) -> None:
        for index in range(self.new_gate_count):
            self.simulator.simulate_node(self.graph.get_new_node(index))
            self.graph.update_forbidden_outputs(self.graph.get_new_node(index))

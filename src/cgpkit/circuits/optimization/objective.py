"""The objective: the one rule by which networks are ranked."""

from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.library import INFINITE_COST, Library, NetworkMetrics

NO_DEPTH_LIMIT = 2**24


class Guarantees(NamedTuple):
    """What a result keeps of the user's netlist, beyond its function.

    Attributes:
        timing: It is no deeper. `Objective.max_depth` holds the limit.
        paths: No output gains a structural path from an input.
        unknowns: An output that was known in three-valued simulation still is.
    """

    timing: bool = False
    paths: bool = False
    unknowns: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(compress(self._fields, self))


NO_GUARANTEES = Guarantees()
ALL_GUARANTEES = Guarantees(timing=True, paths=True, unknowns=True)


class Rank(NamedTuple):
    """A sort key: the smaller is the better.

    Attributes:
        violation: The levels by which the depth exceeds its limit. 0 for a feasible network.
        cost: What is minimized.
        tie_break: The depth. A gain in it alone does not count as progress.
    """

    violation: int
    cost: float
    tie_break: int

    @property
    def primary(self) -> tuple[int, float]:
        """The rank without its tie-break."""
        return self.violation, self.cost


class Solution(NamedTuple):
    """An evaluated network. Solutions sort by rank, and then deterministically by structure."""

    rank: Rank
    network: Network
    metrics: NetworkMetrics


class Objective:
    """Minimize the cost in `library` subject to `max_depth`, and then the depth.

    The library defines cost and depth, and `get_rank` orders them. Another goal, such as minimum delay,
    needs another `get_rank`.

    Attributes:
        max_depth: None if there is no limit.
        depth_limit: The same for kernels, with `NO_DEPTH_LIMIT` for None.
        input_levels: The level at which each input arrives. Empty if all are 0.
    """

    def __init__(
        self,
        library: Library,
        max_depth: int | None = None,
        guarantees: Guarantees = NO_GUARANTEES,
        input_levels: tuple[int, ...] = (),
    ) -> None:
        self.library, self.max_depth = library, max_depth
        self.guarantees, self.input_levels = guarantees, input_levels
        self.depth_limit = NO_DEPTH_LIMIT if max_depth is None else min(max_depth, NO_DEPTH_LIMIT)
        self.limits_depth = self.depth_limit < NO_DEPTH_LIMIT

    def get_identity(self) -> dict[str, Any]:
        """Return what a checkpoint must share with this objective."""
        max_depth = self.max_depth if self.limits_depth else None
        return {"gates": self.library.name, "costs": self.library.costs, "max_depth": max_depth}

    def get_rank(self, cost: float, depth: int) -> Rank:
        return Rank(max(depth - self.depth_limit, 0), cost, depth)

    def evaluate(self, network: Network, metrics: NetworkMetrics | None = None) -> Solution:
        """Rank `network`. `metrics` saves measuring it again."""
        metrics = metrics or self.library.measure_network(network, self.input_levels)
        return Solution(self.get_rank(metrics.cost, metrics.depth), network, metrics)

    def evaluate_mapped(self, networks: Iterable[Network]) -> list[Solution]:
        """Rank those of `networks` that use only the library's gates."""
        solutions = map(self.evaluate, networks)
        return [solution for solution in solutions if solution.metrics.cost < INFINITE_COST]

"""Shrinking a circuit as two-input gates, which changes its structure faster than moves on cells do."""

import copy

from cgpkit.circuits.mapping.preparation import SplitNetlist, map_logic
from cgpkit.circuits.mapping.target import Target
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import AND, Network
from cgpkit.circuits.networks.number import Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.factory import create_gate_search
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import Guarantees, Objective
from cgpkit.circuits.optimization.search import SynthesisSearch
from cgpkit.circuits.verification.logic import PollCallback, make_poll
from cgpkit.runtime.budget import Budget
from cgpkit.runtime.driver import Driver
from cgpkit.utils.errors import InputError


class GateShrinker:
    """Gives proved mappings of a source, as it is or after a search on its gates.

    Args:
        guarantees: With `timing`, the gates keep their depth and the mapping minimizes delay.

    Raises:
        InputError: The source has both an error bound and nodes that must stay.
    """

    def __init__(
        self,
        source: TruthTable | Netlist,
        target: Target,
        guarantees: Guarantees,
        tolerance: Tolerance | None,
        poll: PollCallback | None,
    ) -> None:
        self._target, self._guarantees, self._tolerance = target, guarantees, tolerance
        self._split = SplitNetlist(source, target, poll) if isinstance(source, Netlist) else None
        self._logic = self._split.logic if self._split else source
        self._objective = Objective(Library("xaig", {"xor": target.xor_cost}))
        if self._split and self._split.cut:
            if tolerance:
                raise InputError("an error bound needs a circuit without clock gates or fixed cells")
            self._guarantees = guarantees._replace(paths=True)  # a path around a cut node would be a cycle
        if self._split:
            self._first_gates = self._split.logic
        else:
            search = self._create_search(0, poll)
            best = search.get_best()
            self._first_gates = search.build_netlist(best, poll)[0]
            if guarantees.timing:
                self._objective = Objective(self._objective.library, best.metrics.depth)

    def compile(self) -> None:
        self._create_search(0, None).compile()
        self._target.map_network(Network(2, ((AND, 2, 4),), (6,)), minimize_delay=True, has_ports=False)

    def map_source(self, poll: PollCallback | None) -> Netlist:
        return self._map_gates(self._first_gates, poll)

    def shrink_and_map(self, driver: Driver, length: int, seed: int) -> Netlist:
        """Search for `length` evaluations from the source's gates.

        Raises:
            ProofCancelled: `driver` has stopped.
        """
        poll, inner_driver, stop = make_poll(driver.get_stop), copy.copy(driver), None
        inner_driver.budget, search = (
            Budget(length, driver.budget.max_seconds),
            self._create_search(seed, poll),
        )
        while not (stop or search.is_complete or search.evaluations >= length):
            stop = search.run_round(inner_driver)
            driver.poll()
            poll()
        return self._map_gates(search.build_netlist(search.compute_final_best(), poll)[0], poll)

    def _create_search(self, seed: int, poll: PollCallback | None) -> SynthesisSearch:
        return create_gate_search(
            self._logic, self._objective, self._guarantees, self._tolerance, seed, poll=poll
        )

    def _map_gates(self, logic: Netlist, poll: PollCallback | None) -> Netlist:
        timing, _, unknowns = self._guarantees
        mapped = map_logic(logic, self._target, minimize_delay=timing, is_ternary=unknowns, poll=poll)
        return self._split.join_logic(mapped) if self._split else logic.with_logic(mapped)

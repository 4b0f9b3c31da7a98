"""Rounds of annealing on a small population of whole circuits, with elitism and restarts.

In each round every network is held at a temperature of its own and then cooled, and copies of the best
replace the worst. Rounds grow longer. The search restarts from new initial solutions when it has
stagnated for as long as it had been improving.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.networks.number import Errors
from cgpkit.circuits.optimization.annealing import (
    SNAPSHOT_SKIPPED_FIELDS,
    ChainParameters,
    ResubstitutionChain,
)
from cgpkit.circuits.optimization.initial import portfolio
from cgpkit.circuits.optimization.objective import Solution
from cgpkit.circuits.optimization.preservation import Replacement
from cgpkit.circuits.optimization.problem import MAX_INITIAL_GATES, TableProblem
from cgpkit.circuits.optimization.search import WRONG_CIRCUIT, SynthesisSearch, read_counter
from cgpkit.circuits.verification.logic import PollCallback
from cgpkit.circuits.verification.steps import ProofError, check_table
from cgpkit.jit.snapshot import Snapshot, restore_snapshot, take_snapshot
from cgpkit.runtime.checkpoint import State
from cgpkit.runtime.driver import Driver
from cgpkit.runtime.random import MAX_SEED, Random
from cgpkit.runtime.slices import advance
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike

MAX_CHAINS = 1024

_COUNTERS = ("evaluations", "round_count", "restart_evaluations", "improvement_evaluations")


@dataclass(frozen=True)
class PopulationParameters:
    """The tuning constants of `PopulationSearch`. Temperatures are in units of the cheapest gate.

    Attributes:
        chain_count: The population size. By default 4, doubled at each of `doubling_evaluations`.
        max_memory_bytes: Of all chains together. The population shrinks to fit it.
        initial_temperatures: Distributed over the chains of a round.
        first_round_temperature: Of all chains in the first round after a start or a restart.
        large_gate_count: A larger circuit gets too few moves per gate to recover from a high temperature or
            to find shared pairs of literals. It is annealed at `large_temperature_scale` times the
            temperatures, and gets an initial solution with those pairs extracted.
        hold_fraction: The part of a round that is spent at its initial temperature.
        depth_rewards: Each chain draws its `ChainParameters.depth_reward` from these.
        xor_weights: Each chain draws its `ChainParameters.xor_weight` from these.
        min_round_length: In evaluations per chain.
        max_first_round_length: Caps the length that the gate count alone calls for.
        round_growth: A round's evaluations, as a fraction of those since the last restart.
        stagnation_factor: The stagnation limit is at least this times the square of the gate count.
        min_stagnation_limit: In evaluations.
        max_diagram_count: The decision diagrams that a start or a restart constructs.
    """

    chain_count: int | None = None
    doubling_evaluations: tuple[int, ...] = (2**26, 2**28, 2**30, 2**32)
    max_memory_bytes: int = 2**29
    initial_temperatures: tuple[float, ...] = (0.4, 0.65, 1.2, 2.2)
    first_round_temperature: float = 1.0
    final_temperature: float = 0.15
    large_gate_count: int = 1500
    large_temperature_scale: float = 0.4
    hold_fraction: float = 0.6
    depth_rewards: tuple[float, ...] = (1.0, 2.0, 4.0, 8.0)
    xor_weights: tuple[float, ...] = (0.15, 1.0)
    min_round_length: int = 20_000
    max_first_round_length: int = 1_000_000
    round_growth: float = 0.3
    stagnation_factor: int = 1000
    min_stagnation_limit: int = 1_000_000
    max_diagram_count: int = 8


@dataclass
class PopulationState:
    """The search between two rounds.

    Attributes:
        population: Empty at a start or a restart.
        restart_evaluations: `evaluations` at the last restart.
        improvement_evaluations: `evaluations` when `best_since_restart` last improved.
    """

    best: Solution
    population: list[Network] = field(default_factory=list)
    best_since_restart: Solution | None = None
    evaluations: int = 0
    round_count: int = 0
    restart_evaluations: int = 0
    improvement_evaluations: int = 0


class PopulationSearch(SynthesisSearch):
    """Synthesizes a function whose truth table fits in memory. Results are verified on all rows."""

    def __init__(
        self,
        problem: TableProblem,
        seed: int,
        output: PathLike | None = None,
        parameters: PopulationParameters = PopulationParameters(),
        replacement: Replacement | None = None,
    ) -> None:
        super().__init__(problem.objective, seed, output, replacement)
        self.problem, self.tolerance, self.parameters = problem, problem.tolerance, parameters
        self.initial, self._initial_solutions = problem.create_initial_solutions()
        self.state = PopulationState(min(self._initial_solutions))
        self._chains: list[ResubstitutionChain] = []  # empty between rounds
        self._round_length = 0  # for each chain

    @property
    def evaluations(self) -> int:
        per_chain = min((chain.evaluations for chain in self._chains), default=0)
        return self.state.evaluations + len(self._chains) * min(per_chain, self._round_length)

    @property
    def is_complete(self) -> bool:
        return self.state.best.rank <= self.problem.lower_bound

    def compile(self) -> None:
        empty = Network(self.problem.table.inputs, (), ())
        advance.compile_for(self._create_chain(empty, 0, ChainParameters(1, 1, 1)), 0)

    def run_round(self, driver: Driver) -> None:
        self._max_evaluations = driver.budget.max_evaluations
        if not self._chains:
            self._begin_round(driver.get_stop)
        if driver.get_stop():
            return
        remaining = self._max_evaluations - self.state.evaluations
        per_chain = -(-remaining // len(self._chains))  # rounded up
        driver.advance(self._chains, min(self._round_length, per_chain))
        if all(chain.evaluations >= self._round_length for chain in self._chains):
            self._end_round()

    def get_best(self) -> Solution:
        return min([self.state.best, *map(self.objective.evaluate, self._list_round_bests())])

    def compute_final_best(self) -> Solution:
        best = self.get_best()
        return min([best, *self.problem.map_networks([best.network])])  # an early stop may leave redundancy

    def verify_network(
        self, network: Network, poll: PollCallback | None = None
    ) -> tuple[Netlist, Errors | None]:
        table, source, tolerance = self.problem.table, self.problem.netlist, self.tolerance
        netlist = self.library.to_netlist(network, table.input_names, table.output_names)
        errors = check_table(netlist, table, tolerance)
        if source is not None:
            netlist = source.with_logic(netlist)
        return replace(netlist, name=table.name, number=tolerance.number if tolerance else None), errors

    def get_state(self) -> State:
        state = self.state
        return {name: getattr(state, name) for name in _COUNTERS} | {
            "evaluations": self.evaluations,
            "round_start_evaluations": state.evaluations,
            "best": state.best.network.to_json(),
            "best_since_restart": state.best_since_restart and state.best_since_restart.network.to_json(),
            "population": [network.to_json() for network in state.population],
            "round_solutions": [network.to_json() for network in self._list_round_bests()],
        }

    def get_snapshots(self) -> Mapping[str, Snapshot]:
        chains = enumerate(self._chains)
        return {f"chain{index}": take_snapshot(chain, SNAPSHOT_SKIPPED_FIELDS) for index, chain in chains}

    def restore(self, state: State, snapshots: Mapping[str, Snapshot]) -> None:
        self.state = PopulationState(
            self._read_solution(state["best"]),
            [self._read_solution(document).network for document in state["population"]],
            state["best_since_restart"] and self._read_solution(state["best_since_restart"]),
            **{name: read_counter(state, name) for name in _COUNTERS},
        )
        round_solutions = list(map(self._read_solution, state["round_solutions"]))
        if snapshots:
            self.state.evaluations = read_counter(state, "round_start_evaluations")
            self._begin_round(lambda: None)
            for index, chain in enumerate(self._chains):
                restore_snapshot(chain, snapshots[f"chain{index}"], SNAPSHOT_SKIPPED_FIELDS)
        else:
            self.state.best = min(self.state.best, *round_solutions, *self._initial_solutions)

    def _read_solution(self, document: dict[str, Any]) -> Solution:
        network = self._read_network(document).remove_dangling()
        [solution] = self.objective.evaluate_mapped([network])  # a gate outside the library is a ValueError
        with suppress(ProofError):
            self.verify_network(network)
            if self.problem.keeps_guarantees(network):
                return solution
        raise InputError(WRONG_CIRCUIT)

    def _list_round_bests(self) -> list[Network]:
        return [chain.get_best_network() for chain in self._chains if chain.evaluations]

    def _create_chain(self, network: Network, seed: int, parameters: ChainParameters) -> ResubstitutionChain:
        chain = ResubstitutionChain(
            self.problem.packed_table, network, self.objective, Random(seed), parameters
        )
        if self.problem.forbidden_outputs is not None:
            chain.graph.forbid_paths(self.problem.forbidden_outputs)
        return chain

    def _choose_population_size(self, gate_count: int) -> int:
        parameters = self.parameters
        doublings = sum(self.state.evaluations >= count for count in parameters.doubling_evaluations)
        max_size = parameters.max_memory_bytes // self.problem.packed_table.estimate_chain_bytes(gate_count)
        return max(1, min(parameters.chain_count or 4 << doublings, max_size))

    def _begin_round(self, must_stop: Callable[[], object]) -> None:
        """Create the chains. They depend only on the seed and `state`."""
        state, parameters = self.state, self.parameters
        generator = np.random.default_rng([state.round_count, self.seed])
        networks = state.population or self._create_population(generator, must_stop)
        if must_stop():
            return
        gate_count = min(len(network.gates) for network in networks)
        self._round_length = max(
            parameters.min_round_length,
            min(gate_count**2 // 2, parameters.max_first_round_length),
            int(parameters.round_growth * (state.evaluations - state.restart_evaluations) / len(networks)),
        )
        scale = parameters.large_temperature_scale if gate_count > parameters.large_gate_count else 1
        temperatures = np.resize(generator.permutation(parameters.initial_temperatures), len(networks))
        for network, temperature in zip(networks, generator.permutation(temperatures), strict=True):
            seed = int(generator.integers(MAX_SEED))
            chain_parameters = ChainParameters(
                (temperature if state.population else parameters.first_round_temperature) * scale,
                parameters.final_temperature * scale,
                self._round_length,
                parameters.hold_fraction,
                depth_reward=generator.choice(parameters.depth_rewards),
                xor_weight=generator.choice(parameters.xor_weights) if state.population else 1,
            )
            self._chains.append(self._create_chain(network, seed, chain_parameters))

    def _create_population(
        self, generator: np.random.Generator, must_stop: Callable[[], object]
    ) -> list[Network]:
        """The first round gets every kind of initial solution, and a restart gets a random few."""
        problem, parameters, solutions = self.problem, self.parameters, list(self._initial_solutions)
        size = self._choose_population_size(len(self.state.best.network.gates))
        table, diagram_count = problem.completed_table, min(size, parameters.max_diagram_count)
        for _ in range(diagram_count):
            if self.tolerance and not must_stop():
                solutions += problem.map_networks(
                    portfolio.build_truncated_circuits(problem.table, self.tolerance, generator)
                )
        for method in portfolio.iter_slow_methods(
            table, generator, diagram_count, shallow=self.objective.limits_depth
        ):
            if must_stop():
                break
            solutions += problem.construct_solutions(method, _get_gate_limit(solutions))
        if len(min(solutions).network.gates) > parameters.large_gate_count and not must_stop():
            solutions += problem.construct_solutions(
                portfolio.make_pair_extraction_method(table), _get_gate_limit(solutions)
            )
        max_gates = _get_gate_limit(solutions)
        networks = list(
            dict.fromkeys(one.network for one in sorted(solutions) if len(one.network.gates) <= max_gates)
        )
        if self.state.round_count:
            networks = [networks[index] for index in generator.permutation(len(networks))[:size]]
        networks = (networks * size)[: max(size, len(networks))]
        total_bytes = np.cumsum(
            [problem.packed_table.estimate_chain_bytes(len(one.gates)) for one in networks]
        )
        return networks[: max(1, int(np.count_nonzero(total_bytes <= parameters.max_memory_bytes)))]

    def _end_round(self) -> None:
        state, parameters = self.state, self.parameters
        round_best = min(map(self.objective.evaluate, self._list_round_bests()))
        final_solutions = sorted(self.objective.evaluate(chain.graph.to_network()) for chain in self._chains)
        state.evaluations, state.round_count = self.evaluations, state.round_count + 1
        state.best, self._chains = min(state.best, round_best), []
        elite = state.best_since_restart
        if elite is None or round_best.rank.primary < elite.rank.primary:
            state.improvement_evaluations = state.evaluations
        if elite is None or round_best.rank.primary <= elite.rank.primary:
            elite = state.best_since_restart = round_best
        gate_count = len(elite.network.gates)
        stagnation_limit = max(
            state.improvement_evaluations - state.restart_evaluations,
            parameters.stagnation_factor * gate_count**2,
            parameters.min_stagnation_limit,
        )
        if state.evaluations - state.improvement_evaluations > stagnation_limit:
            state.population, state.best_since_restart, state.restart_evaluations = (
                [],
                None,
                state.evaluations,
            )
        else:
            size = self._choose_population_size(gate_count)
            survivors = [solution.network for solution in final_solutions[: size - max(1, size // 4)]]
            state.population = survivors + [elite.network] * (size - len(survivors))


def _get_gate_limit(solutions: list[Solution]) -> int:
    """A solution much larger than the best is not worth annealing, unless the best is too deep."""
    best = min(solutions)
    if best.rank.violation:
        return MAX_INITIAL_GATES
    gate_count = len(best.network.gates)
    return min(MAX_INITIAL_GATES, 4 * gate_count + 32, gate_count + gate_count // 2 + 1000)

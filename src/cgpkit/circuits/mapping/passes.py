"""Passes of windows over a mapped network, each proved before the next begins."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgpkit.circuits.mapping.annealing import MappedChain
from cgpkit.circuits.mapping.cell_moves import CellProposer
from cgpkit.circuits.mapping.cofactoring import expand_outputs
from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.lut_moves import LutProposer
from cgpkit.circuits.mapping.moves import Proposer
from cgpkit.circuits.mapping.nodes import ROW_LENGTH
from cgpkit.circuits.mapping.parameters import MappingParameters
from cgpkit.circuits.mapping.simulation import (
    MappedApproximateSimulator,
    MappedContext,
    MappedSimulator,
    MappedTernarySimulator,
    MappedWindowSimulator,
)
from cgpkit.circuits.mapping.structures import get_structure_table
from cgpkit.circuits.mapping.support import SupportFinder
from cgpkit.circuits.mapping.technology import CellTechnology, LutTechnology, Technology
from cgpkit.circuits.mapping.view import MappedView, encode_rows
from cgpkit.circuits.mapping.windows import TimingBudgets, WindowLoader
from cgpkit.circuits.optimization.annealing import ChainParameters
from cgpkit.circuits.optimization.approximation import ApproximateTable
from cgpkit.circuits.optimization.objective import Guarantees
from cgpkit.circuits.optimization.windowing.context import WindowContext
from cgpkit.circuits.optimization.windowing.insertion import Patch, PatchInserter
from cgpkit.circuits.optimization.windowing.partitioning import (
    MAX_LEAVES,
    MAX_SIDE_DIVISORS,
    MAX_WINDOW_GATES,
    GainStatistics,
    Partitioner,
    Window,
    WindowParameters,
    get_window_capacity,
    partition_network,
)
from cgpkit.circuits.optimization.windowing.passes import WindowPass, WindowResult, insert_results, run_chain
from cgpkit.circuits.optimization.windowing.simulation import MAX_SIMULATED_LEAVES
from cgpkit.circuits.verification.logic import PollCallback, make_poll
from cgpkit.circuits.verification.steps import Lemma, prove_window
from cgpkit.circuits.verification.tables import TableChecker, TernaryTableChecker
from cgpkit.runtime.budget import Stop
from cgpkit.runtime.driver import Driver
from cgpkit.runtime.random import MAX_SEED, Random
from cgpkit.utils.errors import InputError

_MAX_ENDPOINTS = 1600  # above a window's gates and leaves, and within its simulator's capacity
_TOLERANCE = 1e-9  # relative, for rounding errors; the independent timer would refuse a later network
_MAX_SUSPECT_DISTANCE = 8


class Rank(NamedTuple):
    """A sort key: the delay over its limit, the overload beyond the first network's, and the area."""

    lateness: float
    overload: float
    area: float


class _Pass(WindowPass):
    def __init__(self, windows: list[Window], budgets: TimingBudgets, is_whole: bool) -> None:
        super().__init__(windows)
        self.budgets, self.is_whole = budgets, is_whole


class WindowPasses:
    """Improves `view`. Its course depends only on the seed and on its attributes between passes.

    Args:
        max_delay: May be infinite.
        port_count: The first outputs, which must not come to share a signal.
        approximation: The specification, if the network need only be within error bounds of it.

    Attributes:
        view: The current network. Unless it is approximate, it is proved equivalent to the first.
    """

    def __init__(
        self,
        view: MappedView,
        max_delay: float,
        guarantees: Guarantees,
        port_count: int,
        seed: int,
        parameters: MappingParameters,
        approximation: ApproximateTable | None = None,
    ) -> None:
        self.view, self.max_delay, self.parameters = view, max_delay, parameters
        self._max_overload = float(view.overloads.sum())
        self.pass_count = self.finished_evaluations = 0
        self.statistics = GainStatistics(parameters.partitioning)
        self.checker = TernaryTableChecker if guarantees.unknowns else TableChecker
        self._technology: Technology = view.technology
        self._guarantees, self._port_count, self._seed, self._approximation = (
            guarantees,
            port_count,
            seed,
            approximation,
        )
        if isinstance(view.technology, CellTechnology):
            self._structures = get_structure_table(view.technology, parameters.structures)
        self._pass: _Pass | None = None
        self._loaders: list[WindowLoader] = []

    @property
    def evaluations(self) -> int:
        return self.finished_evaluations + (self._pass.evaluations if self._pass else 0)

    def get_rank(self, view: MappedView) -> Rank:
        lateness = view.delay - self.max_delay if view.delay > self.max_delay * (1 + _TOLERANCE) else 0.0
        return Rank(lateness, max(float(view.overloads.sum()) - self._max_overload, 0.0), round(view.area, 9))

    def compile(self) -> None:
        """Run each kernel, on the first window of a pass that is then discarded."""
        current = self._plan_pass()
        window = current.windows[0]._replace(length=1)
        self._anneal_window(current, lambda: None, window, self._get_loaders(1)[0])

    def run_pass(self, driver: Driver) -> Stop | None:
        """Start or continue a pass, within the driver's budget."""
        current = self._pass = self._pass or self._plan_pass()
        self.view.wiring  # noqa: B018 - cached once, before the threads read it
        stop = current.anneal_windows(
            driver,
            driver.budget.max_evaluations - self.finished_evaluations,
            self._get_loaders,
            partial(self._anneal_window, current, make_poll(driver.get_stop)),
        )
        if not current.is_finished:
            return stop
        if not current.is_whole:
            self.statistics.record_pass(current.windows, [result.patch.gain for result in current.results])
        self.view, self.finished_evaluations = self.insert_finished_windows(), self.evaluations
        self._pass, self.pass_count = None, self.pass_count + 1
        return None

    def insert_finished_windows(self) -> MappedView:
        """Return `view` with the finished windows of the current pass."""
        if not (self._pass and self._pass.results):
            return self.view
        results = list(self._pass.results)
        if not self._pass.is_whole:
            return self._insert_results(results)
        view, technology = self.view, self._technology
        max_luts = dict(self.parameters.expansion_trials).get(self.pass_count, 0) * view.area
        if isinstance(technology, LutTechnology) and (
            patch := expand_outputs(view, technology.size, max_luts)
        ):
            members = range(view.first_gate, view.node_count)
            results.append(WindowResult(patch, self._prove_patch(patch, members, None)))
        return min([*(self._insert_results([result]) for result in results), self.view], key=self.get_rank)

    def _plan_pass(self) -> _Pass:
        view, parameters = self.view, self.parameters
        generator, gate_count = np.random.default_rng([self.pass_count, self._seed]), len(view.gate_rows)
        is_small = (
            gate_count <= MAX_WINDOW_GATES
            and len(view.outputs) <= _MAX_ENDPOINTS
            and not len(view.fixed_nodes)
        )
        if self._approximation and not is_small:
            raise InputError(
                f"an approximate circuit may have up to {MAX_WINDOW_GATES} mapped gates, none of them fixed, "
                f"and this has {gate_count:,}"
            )
        is_whole = is_small and (bool(self._approximation) or view.first_gate <= 1 + MAX_SIMULATED_LEAVES)
        if is_whole:
            partitioner = Partitioner(view, np.zeros(0, np.int32), Random())
            partitioner.store_network()
            temperatures = parameters.whole_temperatures
            length = max(
                parameters.min_whole_length * gate_count,
                int(parameters.whole_growth * self.finished_evaluations / len(temperatures)),
            )
            windows = [
                Window(
                    0,
                    WindowParameters(0, 0, temperature, 1),
                    0,
                    view.first_gate - 1,
                    gate_count,
                    view.node_count,
                    int(generator.integers(MAX_SEED)),
                    length,
                    0,
                )
                for temperature in temperatures
            ]
        else:
            partitioner, windows = partition_network(
                view, parameters.partitioning, self.statistics, self.finished_evaluations, generator
            )
        target = self.max_delay * (1 - (0 if is_whole else parameters.delay_margin))
        if not is_whole or math.isinf(target):
            target = min(
                target, math.ceil(parameters.max_delay_growth * view.delay + 2 * self._technology.unit_delay)
            )
        budgets = TimingBudgets(view, partitioner, target, not self.get_rank(view).lateness, self._port_count)
        return _Pass(windows, budgets, is_whole)

    def _get_loaders(self, count: int) -> list[WindowLoader | None]:
        """An approximate simulator is laid out for one window, so it cannot be created in advance."""
        if self._approximation:
            return [None] * count
        capacity = 1 + MAX_LEAVES + MAX_SIDE_DIVISORS + get_window_capacity(MAX_WINDOW_GATES)
        simulator_class = MappedTernarySimulator if self._guarantees.unknowns else MappedWindowSimulator
        while len(self._loaders) < count:
            graph, random = (
                MappedGraph(self._technology.tables, 1 + MAX_SIMULATED_LEAVES, capacity, _MAX_ENDPOINTS),
                Random(),
            )
            simulator = simulator_class(graph, random)
            self._loaders.append(self._create_loader(simulator, simulator.context, random))
        return [*self._loaders[:count]]

    def _create_approximate_loader(self, window: Window) -> WindowLoader:
        assert self._approximation
        view, random = self.view, Random(window.seed)
        capacity = view.first_gate + get_window_capacity(window.gate_count)
        graph = MappedGraph(self._technology.tables, view.first_gate, capacity, len(view.outputs))
        graph.node_count = view.node_count
        simulator = MappedApproximateSimulator(graph, self._approximation, random)  # type: ignore[arg-type]
        return self._create_loader(simulator, MappedContext(), random)

    def _create_loader(
        self, simulator: MappedSimulator, context: WindowContext, random: Random
    ) -> WindowLoader:
        technology, parameters = self._technology, self.parameters
        support = SupportFinder(
            simulator, random, parameters.expansion_probability, parameters.removal_probability
        )
        proposer: Proposer
        if isinstance(technology, CellTechnology):
            proposer = CellProposer(support, technology, self._structures, parameters.cell_moves)
        else:
            assert isinstance(technology, LutTechnology)
            proposer = LutProposer(support, technology.size, parameters.lut_moves)
        return WindowLoader(
            MappedChain(proposer, technology, parameters.penalty), context, self._guarantees.paths
        )

    def _anneal_window(
        self, current: _Pass, poll: PollCallback, window: Window, loader: WindowLoader | None
    ) -> WindowResult:
        parameters, loader = self.parameters, loader or self._create_approximate_loader(window)
        schedule = ChainParameters(
            window.parameters.temperature,
            parameters.final_temperature,
            window.length,
            parameters.hold_fraction,
        )
        loader.load_window(
            current.budgets, window, schedule, is_whole=current.is_whole, is_exact=not self._approximation
        )
        run_chain(loader.chain, window.length, poll)
        patch = loader.export_patch(window)
        if self._approximation:
            return WindowResult(patch, None)
        members = [*patch.context, *current.budgets.partitioner.list_gates(window)]
        return WindowResult.from_proof(window, patch, self._prove_patch(patch, members, poll))

    def _prove_patch(self, patch: Patch, members: Iterable[int], poll: PollCallback | None) -> Lemma | None:
        rows = np.array(patch.gates, np.int32).reshape(-1, ROW_LENGTH)
        gates = dict(enumerate(encode_rows(rows), patch.first_node))
        replacements = dict(zip(patch.roots, patch.replacements, strict=True))
        return prove_window(self.view.wiring, members, gates, replacements, poll, checker=self.checker)

    def _insert_results(self, results: list[WindowResult]) -> MappedView:
        checker = None if self._approximation else self.checker
        return insert_results(self.view, results, PatchInserter, self._create_view, checker)

    def _create_view(
        self, inserter: PatchInserter, results: Sequence[WindowResult]
    ) -> tuple[MappedView, set[int]]:
        """Return the new network, and the least gainful of the patches on late paths or at new overloads."""
        old, view = self.view, MappedView.from_inserter(inserter, self._technology)
        inserter.copy_failed_attempts(view, [result.failed_attempts for result in results])
        is_bad = view.path_lengths > max(self.max_delay * (1 + _TOLERANCE), old.delay)
        if view.overloads.sum() > old.overloads.sum():
            is_bad |= view.overloads > 0
        if not is_bad.any():
            return view, set()
        suspects = _find_nearest_patches(inserter, view, is_bad) or range(1, len(results) + 1)
        by_gain = sorted(suspects, key=lambda one: (results[one - 1].patch.gain, one))
        return view, set(by_gain[: -(-len(by_gain) // 3)])


def _find_nearest_patches(inserter: PatchInserter, view: MappedView, is_bad: NDArray[np.bool_]) -> set[int]:
    """Return the patches that create or reuse a node of `is_bad`, or else the nearest nodes that have any.

    A patch also slows a path that it is not on, by the load of its pins or by the slew of a side input.
    """
    old_nodes = np.flatnonzero((inserter.patch_ids > 0) & (inserter.new_literals >= 0))
    patch_ids, new_nodes = inserter.patch_ids[old_nodes], inserter.new_literals[old_nodes] >> 1
    fanins, is_near = view.fanin_rows >> 1, is_bad.copy()
    for _ in range(_MAX_SUSPECT_DISTANCE):
        is_near[0] = False  # it only pads the rows
        is_near[view.first_gate :] |= is_near[fanins].any(axis=1)
        if suspects := set(patch_ids[is_near[new_nodes]].tolist()):
            return suspects
        is_near[fanins[is_near[view.first_gate :]]] = True
    return set()

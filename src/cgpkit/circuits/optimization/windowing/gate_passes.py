"""Passes over a network of gates, of windows or of SAT sweeping, each proved before the next begins."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cgpkit.circuits.networks.network import AND, Network
from cgpkit.circuits.optimization.annealing import ChainParameters
from cgpkit.circuits.optimization.objective import Objective, Solution
from cgpkit.circuits.optimization.resubstitution import NO_LITERAL
from cgpkit.circuits.optimization.windowing.annealing import WindowChain
from cgpkit.circuits.optimization.windowing.insertion import (
    HashingInserter,
    Patch,
    insert_patches,
)
from cgpkit.circuits.optimization.windowing.partitioning import (
    GainStatistics,
    Partitioner,
    PartitionParameters,
    Window,
    partition_network,
)
from cgpkit.circuits.optimization.windowing.passes import WindowPass, WindowResult, insert_results, run_chain
from cgpkit.circuits.optimization.windowing.sweeping import SatSweeper, find_equivalences
from cgpkit.circuits.optimization.windowing.view import NetworkView
from cgpkit.circuits.verification.logic import EquivalenceChecker, PollCallback, ProofCancelled, make_poll
from cgpkit.circuits.verification.refinement import RefinementChecker
from cgpkit.circuits.verification.steps import (
    Lemma,
    prove_merges,
    prove_window,
)
from cgpkit.jit.struct import Ints
from cgpkit.runtime.budget import Stop
from cgpkit.runtime.driver import Driver
from cgpkit.runtime.random import MAX_SEED, Random
from cgpkit.runtime.slices import advance


@dataclass(frozen=True)
class WindowingParameters:
    """The tuning constants of `GatePasses`.

    Attributes:
        max_gates: A larger netlist is refused.
        final_temperature: With `hold_fraction` and `depth_reward`, each window's `ChainParameters`.
        high_gain_rate: In gates per evaluation. Above it, depth is not traded for gates.
        depth_factors: Below that rate and without a depth limit, a pass multiplies the depth by one of these.
        max_sweep_depth_ratio: Above that rate, the relative depth that a sweep may add for each relative
            decrease in gates.
        min_target_ratio: While the network is too deep, a pass aims at a random depth from this fraction of
            the limit up to the limit, since some windows cannot be shortened.
        sweep_length_per_gate: The evaluations that a sweep counts as.
    """

    partitioning: PartitionParameters = field(default_factory=PartitionParameters)
    max_gates: int = 250_000
    final_temperature: float = 0.1
    hold_fraction: float = 0.3
    depth_reward: float = 4
    high_gain_rate: float = 50e-6
    depth_factors: tuple[float, ...] = (1, 1.3, 1.3, 30)
    max_sweep_depth_ratio: float = 2
    min_target_ratio: float = 0.7
    sweep_length_per_gate: int = 4


DEFAULTS = WindowingParameters()


class _Pass(WindowPass):
    def __init__(
        self, windows: list[Window], partitioner: Partitioner, required_times: Ints, max_depth: int
    ) -> None:
        super().__init__(windows)
        self.partitioner, self.required_times, self.max_depth = partitioner, required_times, max_depth


class GatePasses:
    """Improves `view`, the current network. It and `best` are always proved equivalent to `initial`."""

    def __init__(
        self, view: NetworkView, objective: Objective, seed: int, parameters: WindowingParameters
    ) -> None:
        self.view, self.objective, self.seed, self.parameters = view, objective, seed, parameters
        self.initial = self.best = self._evaluate(view)
        self.pass_count = self.finished_evaluations = 0
        self.statistics, self._checker = GainStatistics(parameters.partitioning), get_checker(objective)
        self._pass: _Pass | None = None
        self._chains: list[WindowChain] = []

    @property
    def patches(self) -> list[Patch]:
        """Those of the finished windows of the current pass."""
        return [result.patch for result in self._pass.results] if self._pass else []

    @property
    def evaluations(self) -> int:
        return self.finished_evaluations + (self._pass.evaluations if self._pass else 0)

    @property
    def _has_high_gain_rate(self) -> bool:
        return self.statistics.gain_rate > self.parameters.high_gain_rate

    def compile(self) -> None:
        """Run each kernel on a network of one gate."""
        view = NetworkView.from_network(Network(2, ((AND, 2, 4),), (6,)), Objective(self.objective.library))
        find_equivalences(SatSweeper(view, Random(), self.objective.guarantees, preserves_depth=False))
        insert_patches(HashingInserter(view, []))
        generator, chain = np.random.default_rng(0), WindowChain(self.objective)
        partitioner, [window] = partition_network(
            view, self.parameters.partitioning, self.statistics, 0, generator
        )
        chain.load_window(partitioner, window, ChainParameters(1, 1, 1))
        advance(chain, 1)
        chain.export_patch(window)

    def run_pass(self, driver: Driver) -> Stop | None:
        """Start or continue a pass. Passes 0, 2, 8, 32 and so on are sweeps."""
        if self.pass_count.bit_count() <= 1 and self.pass_count.bit_length() % 2 == 0:
            length = self.parameters.sweep_length_per_gate * len(self.view.gate_rows)
            if self.evaluations + length > driver.budget.max_evaluations:
                return Stop.EVALUATIONS
            with suppress(ProofCancelled):  # the sweep does not count, so a resumed search repeats it
                view = self._sweep_network(
                    make_poll(driver.get_stop), preserves_depth=self.objective.limits_depth
                )
                self.end_pass(view, self.evaluations + length)
            return None
        current = self._pass or self._begin_pass()
        self.view.wiring  # noqa: B018 - cached once, before the threads read it
        stop = current.anneal_windows(
            driver,
            driver.budget.max_evaluations - self.finished_evaluations,
            self._get_chains,
            partial(self._anneal_window, current, make_poll(driver.get_stop)),
        )
        if not current.is_finished:
            return stop
        self.statistics.record_pass(current.windows, [result.patch.gain for result in current.results])
        self.end_pass(self._insert_results(current.results), self.evaluations)
        return None

    def insert_finished_windows(self) -> None:
        """Update `best` with the finished windows of the current pass."""
        if self._pass and self._pass.results:
            self.update_best(self._insert_results(self._pass.results))

    def resume_pass(self, patches: list[Patch], poll: PollCallback | None) -> None:
        """Begin a pass whose first windows gave `patches`, and prove them again."""
        current = self._begin_pass()
        for window, patch in zip(current.windows, patches, strict=False):
            current.results.append(self._prove_patch(current, window, patch, poll))

    def insert_unproved_patches(self, patches: list[Patch]) -> NetworkView:
        """Return `view` with those of `patches` that have a gain. The caller must check it."""
        wiring, gainful = self.view.wiring, [patch for patch in patches if patch.gain > 0]
        return self._insert_results([WindowResult(one, Lemma(wiring, *_index_patch(one))) for one in gainful])

    def _evaluate(self, view: NetworkView) -> Solution:
        return self.objective.evaluate(view.network, view.metrics)

    def update_best(self, view: NetworkView) -> None:
        if (solution := self._evaluate(view)).rank < self.best.rank:
            self.best = solution

    def _create_generator(self) -> np.random.Generator:
        return np.random.default_rng([self.pass_count, self.seed])

    def _begin_pass(self) -> _Pass:
        """Cut the windows and compute required times.

        Those are needed even without a depth limit: windows that all meet them cannot close a cycle.
        """
        view, parameters, generator = self.view, self.parameters, self._create_generator()
        partitioner, windows = partition_network(
            view, parameters.partitioning, self.statistics, self.evaluations, generator
        )
        max_depth = target_depth = self.objective.depth_limit
        if view.depth > max_depth:
            target_depth = int(max_depth * generator.uniform(parameters.min_target_ratio, 1))
        elif not self.objective.limits_depth:
            factor = 1 if self._has_high_gain_rate else generator.choice(parameters.depth_factors)
            target_depth = max(math.ceil(factor * view.depth), self.initial.metrics.depth)
            max_depth = target_depth = min(target_depth, max_depth - 1)
        required_times = view.compute_required_times(target_depth, generator.random())
        self._pass = _Pass(windows, partitioner, required_times, max_depth)
        return self._pass

    def _get_chains(self, count: int) -> list[WindowChain]:
        self._chains += [WindowChain(self.objective) for _ in range(count - len(self._chains))]
        return self._chains[:count]

    def _anneal_window(
        self, current: _Pass, poll: PollCallback, window: Window, chain: WindowChain
    ) -> WindowResult:
        parameters = self.parameters
        schedule = ChainParameters(
            window.parameters.temperature,
            parameters.final_temperature,
            window.length,
            parameters.hold_fraction,
            parameters.depth_reward,
        )
        chain.set_timing(current.required_times, current.max_depth)
        chain.load_window(current.partitioner, window, schedule)
        run_chain(chain, window.length, poll)
        return self._prove_patch(current, window, chain.export_patch(window), poll)

    def _prove_patch(
        self, current: _Pass, window: Window, patch: Patch, poll: PollCallback | None
    ) -> WindowResult:
        members = [*patch.context, *current.partitioner.list_gates(window)]
        lemma = prove_window(self.view.wiring, members, *_index_patch(patch), poll, checker=self._checker)
        return WindowResult.from_proof(window, patch, lemma)

    def _insert_results(self, results: list[WindowResult]) -> NetworkView:
        return insert_results(self.view, results, HashingInserter, self._create_view, self._checker)

    def _create_view(
        self, inserter: HashingInserter, results: Sequence[WindowResult]
    ) -> tuple[NetworkView, set[int]]:
        """Return the new network, and the patches on the paths that exceed the depth limit."""
        view = inserter.create_view([result.failed_attempts for result in results], self.objective)
        is_too_deep = view.levels + view.reverse_levels > max(self.objective.depth_limit, self.view.depth)
        if not is_too_deep.any():
            return view, set()
        patch_ids = inserter.patch_ids[inserter.origins[: view.node_count][is_too_deep]]
        return view, set(patch_ids.tolist()) - {0} or set(range(len(results) + 1))

    def _sweep_network(self, poll: PollCallback, *, preserves_depth: bool) -> NetworkView:
        """Merge equivalent gates, except those whose proof is undecided."""
        old, random = self.view, Random(int(self._create_generator().integers(MAX_SEED)))
        sweeper = SatSweeper(old, random, self.objective.guarantees, preserves_depth=preserves_depth)
        find_equivalences(sweeper)
        nodes = np.flatnonzero(sweeper.replacements != NO_LITERAL).tolist()
        while nodes:
            literals = sweeper.replacements[nodes].tolist()
            inserter = HashingInserter(old, [Patch(old.node_count, [], nodes, literals)])
            insert_patches(inserter)
            new = inserter.create_view([0], self.objective)
            max_growth = self.parameters.max_sweep_depth_ratio * (1 - new.metrics.gates / old.metrics.gates)
            if not preserves_depth and self._has_high_gain_rate and new.depth / old.depth - 1 > max_growth:
                return self._sweep_network(poll, preserves_depth=True)
            undecided = prove_merges(
                old.wiring,
                dict(zip(nodes, literals, strict=True)),
                new.wiring,
                poll,
                checker=self._checker,
            )
            if not undecided:
                return new
            nodes = sorted(set(nodes) - set(undecided))
        return old

    def end_pass(self, view: NetworkView, evaluations: int) -> None:
        # Windows count shared inverters separately, so their gains may add up to a loss. Only a network that
        # is too deep may grow.
        old_rank = self._evaluate(self.view).rank
        if old_rank.violation or self._evaluate(view).rank.primary <= old_rank.primary:
            self.view = view
        self.update_best(view)
        self._pass, self.finished_evaluations = None, evaluations
        self.pass_count += 1


def get_checker(objective: Objective) -> type[EquivalenceChecker]:
    return RefinementChecker if objective.guarantees.unknowns else EquivalenceChecker


def _index_patch(patch: Patch) -> tuple[dict[int, Sequence[int]], dict[int, int]]:
    """Return the new gates and the replacements by node, as the verifier takes them."""
    return dict(enumerate(patch.gates, patch.first_node)), dict(
        zip(patch.roots, patch.replacements, strict=True)
    )

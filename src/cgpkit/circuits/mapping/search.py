"""The search for a mapped netlist: its first mapping, its passes, its checkpoint and its result.

The search runs in epochs. Each shrinks the input's gates for longer than the last, maps them, and restarts
the annealing from there if that mapping is clearly better than the last.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cgpkit.circuits.io.formats import load_table
from cgpkit.circuits.mapping.passes import WindowPasses
from cgpkit.circuits.mapping.preparation import find_fixed_signals, warn_about_instances
from cgpkit.circuits.mapping.shrinking import GateShrinker
from cgpkit.circuits.mapping.target import CellTarget, MappedMetrics, Target
from cgpkit.circuits.mapping.view import MappedView
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.number import Errors, Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.approximation import ApproximateTable
from cgpkit.circuits.optimization.objective import NO_GUARANTEES, Guarantees
from cgpkit.circuits.optimization.preservation import find_violation
from cgpkit.circuits.optimization.results import MAX_TABLE_INPUTS, Synthesis, UnmetDelayError
from cgpkit.circuits.optimization.search import WRONG_CIRCUIT, CircuitSearch, read_counter
from cgpkit.circuits.verification.logic import PollCallback, ProofCancelled
from cgpkit.circuits.verification.preservation import find_changed_clock_output
from cgpkit.circuits.verification.steps import ProofError, check_table, cross_check, prove_translation
from cgpkit.jit.snapshot import Snapshot
from cgpkit.runtime.budget import Stop
from cgpkit.runtime.checkpoint import State
from cgpkit.runtime.driver import Driver
from cgpkit.runtime.progress import Progress
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike
from cgpkit.utils.memory import pause_garbage_collector

MAX_MAPPED_GATES = 250_000
_DELAY_TOLERANCE = 1e-9
_TIMER_TOLERANCE = 0.02  # relative for a delay, since a table with very long axes is resampled


class MappingSearch(CircuitSearch[MappedView]):
    """Minimizes the area of cells, or the number of LUTs, within a delay limit.

    Args:
        guarantees: None for a truth table.
        poll: Called during the proofs before the search, which it may abandon by raising.

    Raises:
        InputError: The circuit is too large, the target cannot express it, or the limit is out of reach.
    """

    def __init__(
        self,
        source: TruthTable | Netlist,
        target: Target,
        guarantees: Guarantees | None,
        tolerance: Tolerance | None,
        seed: int,
        output: PathLike | None = None,
        poll: PollCallback | None = None,
    ) -> None:
        self.source, self.target, self.tolerance = source, target, tolerance
        super().__init__(guarantees or NO_GUARANTEES, seed, output)
        is_narrow = isinstance(source, TruthTable) or source.inputs <= MAX_TABLE_INPUTS
        self._table, self.parameters = load_table(source) if is_narrow else None, target.parameters
        self._has_limit = target.max_delay is not None or self.guarantees.timing
        mapped = source if isinstance(source, Netlist) and target.is_mapped(source) else None
        self._shrinker: GateShrinker | None = None
        with pause_garbage_collector():
            # A cell can mask an X that its gates do not, as a multiplexer does.
            if not mapped or (self.parameters.shrinks_mapped_input and not self.guarantees.unknowns):
                self._shrinker = GateShrinker(
                    source, target, self.guarantees._replace(timing=self._has_limit), tolerance, poll
                )
            first = mapped or (self._shrinker and self._shrinker.map_source(poll))
            assert first
            self._initial_netlist = first
            if len(first.nodes) > MAX_MAPPED_GATES:
                raise InputError(
                    f"{source.name} has {len(first.nodes):,} mapped gates, "
                    f"and the limit is {MAX_MAPPED_GATES:,}"
                )
            self.initial = target.measure_netlist(first)
            self._fixed_signals = find_fixed_signals(first)
            warn_about_instances(first)
            self._technology = target.create_technology(first, self._fixed_signals)
            view = self._best = self._initial_view = MappedView.from_netlist(
                first, self._technology, self._fixed_signals
            )
        self.max_delay = self.initial.delay if self._has_limit else math.inf
        if target.max_delay is not None:
            self.max_delay = target.max_delay
        # An approximate circuit can be far faster than the exact one from which it starts.
        if not tolerance and self.max_delay < self.parameters.min_delay_ratio * self.initial.delay:
            raise UnmetDelayError(
                f"{target.format_delay(self.max_delay)} is out of reach: {source.name} has "
                f"{target.format_delay(self.initial.delay)}, and the search reduces that by at most "
                f"{1 - self.parameters.min_delay_ratio:.0%}"
            )
        # The kernels' tables are slightly pessimistic, which must not make a timely input late.
        limit = max(self.max_delay, view.delay) if self._is_on_time(self.initial) else self.max_delay
        port_count = first.ports[1] if isinstance(target, CellTarget) else 0
        approximation = None
        if tolerance and self._table is not None:
            approximation = ApproximateTable(self._table, tolerance, patterns_per_gate=0)
        self.passes = WindowPasses(
            view, limit, self.guarantees, port_count, seed, self.parameters, approximation
        )
        self._epoch = self._failed_epoch_count = 0
        self._epoch_end = self._get_epoch_length() if mapped else 0
        self._start_area = view.area

    @property
    def evaluations(self) -> int:
        return self.passes.evaluations

    @property
    def is_complete(self) -> bool:
        return not self.passes.view.has_free_gates

    def compile(self) -> None:
        if not self.is_complete:
            self.passes.compile()
            if self._shrinker:
                self._shrinker.compile()

    def run_round(self, driver: Driver) -> Stop | None:
        passes, has_epochs = self.passes, self._failed_epoch_count < self.parameters.max_failed_epochs
        if self._shrinker and has_epochs and passes.finished_evaluations >= self._epoch_end:
            length = self._get_epoch_length()
            if self.evaluations + length > driver.budget.max_evaluations:
                return Stop.EVALUATIONS
            with suppress(ProofCancelled):  # the epoch does not count, so a resumed search repeats it
                self._start_epoch(
                    self._shrinker.shrink_and_map(driver, length, self.seed + self._epoch), length
                )
            return None
        pass_count, stop = passes.pass_count, passes.run_pass(driver)
        if passes.pass_count > pass_count:
            self._update_best(passes.view)
            is_stuck = passes.get_rank(passes.view).lateness > passes.get_rank(self._best).lateness
            if is_stuck and passes.finished_evaluations >= self._epoch_end:  # a late restart was not repaired
                passes.view = self._best
        return stop

    def _get_epoch_length(self) -> int:
        parameters, gate_count = self.parameters, len(self._initial_view.gate_rows)
        first_length = min(parameters.first_epoch_length * gate_count, parameters.max_first_epoch_length)
        return int(first_length * parameters.epoch_growth**self._epoch)

    def _start_epoch(self, netlist: Netlist, length: int) -> None:
        passes, parameters = self.passes, self.parameters
        view = MappedView.from_netlist(netlist, self._technology, find_fixed_signals(netlist))
        self._update_best(view)
        max_lateness = max(
            passes.get_rank(passes.view).lateness, parameters.max_restart_lateness * passes.max_delay
        )
        if (
            passes.get_rank(view).lateness <= max_lateness
            and view.area < parameters.restart_area_ratio * self._start_area
        ):
            passes.view, self._start_area = view, view.area
        else:
            self._failed_epoch_count += 1
        passes.finished_evaluations += length
        self._epoch += 1
        self._epoch_end = passes.finished_evaluations + int(parameters.annealing_ratio * length)

    def _is_on_time(self, metrics: MappedMetrics) -> bool:
        return metrics.delay <= self.max_delay * (1 + _DELAY_TOLERANCE)

    def _update_best(self, view: MappedView) -> None:
        """Near the limit, the independent timer decides whether `view` is on time."""
        rank = self.passes.get_rank(view)
        if rank < self.passes.get_rank(self._best):
            is_doubtful = not rank.lateness and view.delay > self.max_delay * (
                1 - self.parameters.timer_margin
            )
            if not is_doubtful or self._is_on_time(self.target.measure_netlist(self._convert_view(view))):
                self._best = view

    def _convert_view(self, view: MappedView) -> Netlist:
        first = self._initial_netlist
        return first.with_logic(view.to_netlist(first.input_names, first.output_names))

    def _verify_view(
        self, view: MappedView, poll: PollCallback | None = None
    ) -> tuple[Netlist, Errors | None, MappedMetrics]:
        """The passes have proved `view`. This proves its conversion, and checks it against the source.

        Raises:
            ProofError: A check fails.
        """
        netlist, source, errors = self._convert_view(view), self.source, None
        wiring = view.wiring._replace(outputs=view.wiring.outputs[: len(netlist.outputs)])
        if not prove_translation(wiring, netlist, poll, checker=self.passes.checker):
            raise ProofError("the result's conversion to a netlist is undecided")
        if self._table is not None:
            errors = check_table(netlist, self._table, self.tolerance)
        elif isinstance(source, Netlist):
            cross_check(source, netlist, poll)
        if isinstance(source, Netlist) and (violation := find_violation(source, netlist, self.guarantees)):
            raise ProofError(f"the result {violation}")
        if (
            self._fixed_signals
            and find_changed_clock_output(self._convert_view(self._initial_view), netlist) is not None
        ):
            raise ProofError("the result changes the gates of a clock or an asynchronous pin")
        metrics = self.target.measure_netlist(netlist)
        if (
            metrics.delay > view.delay * (1 + _TIMER_TOLERANCE)
            or metrics.overload > view.overloads.sum() + _TIMER_TOLERANCE
        ):
            raise ProofError(
                f"the independent timer finds {self.target.format_delay(metrics.delay)} or an overload"
            )
        return replace(netlist, number=self.tolerance.number if self.tolerance else None), errors, metrics

    def get_progress(self) -> Progress:
        view, target = self._best, self.target
        best = {"luts": view.area, "depth": round(view.delay)}
        if isinstance(target, CellTarget):
            best = {"area": view.area + target.fixed_area, "delay": view.delay}
        return Progress(evaluations=self.evaluations, best=best)

    def get_state(self) -> State:
        passes = self.passes
        return {
            "evaluations": passes.finished_evaluations,
            "pass_count": passes.pass_count,
            "epoch": self._epoch,
            "epoch_end": self._epoch_end,
            "failed_epoch_count": self._failed_epoch_count,
            "start_area": self._start_area,
            "best": self._best.to_json(),
            "current": passes.view.to_json(),
            "failed_attempts": passes.view.failed_attempts,
        }

    def get_snapshots(self) -> Mapping[str, Snapshot]:
        return {"statistics": self.passes.statistics.take_snapshot()}

    def restore(self, state: State, snapshots: Mapping[str, Snapshot]) -> None:
        """An unfinished pass is repeated. Stored networks were proved before they were saved."""
        passes = self.passes
        for name in ("best", "current"):
            passes.view = MappedView.from_json(state[name], self._initial_view)
            try:
                self._verify_view(passes.view)
            except ProofError:
                raise InputError(WRONG_CIRCUIT) from None
            self._update_best(passes.view)
        passes.view.failed_attempts[:] = state["failed_attempts"]
        passes.finished_evaluations, passes.pass_count = (
            read_counter(state, "evaluations"),
            read_counter(state, "pass_count"),
        )
        self._epoch, self._epoch_end = read_counter(state, "epoch"), read_counter(state, "epoch_end")
        self._failed_epoch_count = read_counter(state, "failed_epoch_count")
        self._start_area = float(state["start_area"])
        if snapshots:
            passes.statistics.restore_snapshot(snapshots["statistics"])

    def get_feasible_best(self) -> MappedView | None:
        return None if self.passes.get_rank(self._best).lateness else self._best

    def build_netlist(
        self, best: MappedView, poll: PollCallback | None = None
    ) -> tuple[Netlist, Errors | None]:
        return self._verify_view(best, poll)[:2]

    @pause_garbage_collector()
    def finish(self, stop: Stop, seconds: float) -> Synthesis:
        self._update_best(self.passes.insert_finished_windows())
        netlist, errors, metrics = self._verify_view(self._best)
        target, first = self.target, self._initial_netlist
        if not self._is_on_time(metrics):
            raise UnmetDelayError(
                f"found no circuit of {target.format_delay(self.max_delay)} or less; the best has "
                f"{target.format_delay(metrics.delay)}. Raise {target.limit_name} or time"
            )
        limit = self.max_delay if self._has_limit else None
        details: dict[str, Any] = {"luts": netlist.gates, "max_depth": limit and int(limit)}
        if isinstance(target, CellTarget):
            details = {"area": metrics.area, "delay": metrics.delay, "max_delay": limit, "max_depth": None}
            details |= {"initial_area": self.initial.area, "initial_delay": self.initial.delay}
        return self.export_result(
            netlist=netlist,
            gate_set=target.name,
            gates=netlist.gates,
            depth=netlist.depth,
            cost=metrics.area,
            initial_gates=first.gates,
            initial_depth=first.depth,
            initial_cost=self.initial.area,
            evaluations=self.evaluations,
            search_seconds=seconds,
            stop=stop,
            errors=errors,
            protected_gates=len(self._fixed_signals),
            **details,
        )

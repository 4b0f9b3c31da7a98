"""What the searches for circuits share: checkpoint identity, output and result."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cgpkit.circuits.io.conversion import export_circuit
from cgpkit.circuits.io.formats import write_circuit
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.networks.number import Errors, Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.objective import Guarantees, Objective, Solution
from cgpkit.circuits.optimization.preservation import Replacement
from cgpkit.circuits.optimization.results import Synthesis
from cgpkit.circuits.verification.logic import PollCallback, ProofCancelled, make_poll
from cgpkit.runtime.budget import UNLIMITED, Stop
from cgpkit.runtime.checkpoint import Checkpoint, State
from cgpkit.runtime.driver import Driver, Search
from cgpkit.runtime.progress import Progress
from cgpkit.utils.errors import InputError, require_integer
from cgpkit.utils.files import PathLike
from cgpkit.utils.memory import pause_garbage_collector

WRONG_CIRCUIT = "its circuit does not implement this specification; give another path to start a new search"


class CircuitSearch[Best](Search[Synthesis]):
    """A search whose best circuit is verified before it is written or returned.

    Attributes:
        output: The file that receives the best circuit, if any.
    """

    tolerance: Tolerance | None = None

    def __init__(self, guarantees: Guarantees, seed: int, output: PathLike | None) -> None:
        self.guarantees, self.seed, self.output = guarantees, seed, output
        self._saved: Best | None = None

    @abstractmethod
    def get_feasible_best(self) -> Best | None:
        """Return the best circuit so far, unless it exceeds the limit on depth or delay."""

    @abstractmethod
    def build_netlist(self, best: Best, poll: PollCallback | None = None) -> tuple[Netlist, Errors | None]:
        """Return the verified netlist of `best`, and its errors."""

    def save_best(self, driver: Driver) -> None:
        if self.output is None or (best := self.get_feasible_best()) is None or best == self._saved:
            return
        poll = make_poll(driver.get_stop)
        with pause_garbage_collector(), suppress(ProofCancelled):  # the file keeps the previous result
            netlist = self.build_netlist(best, poll)[0]
            if netlist.design:  # reading it back takes seconds, and only the final write does that
                write_circuit(netlist, self.output)
            else:
                export_circuit(netlist, self.output, poll)
            self._saved = best

    def export_result(self, **fields: Any) -> Synthesis:
        """Complete the result and write it. If that fails, the `OSError` has it as `result`."""
        result = Synthesis(
            **fields, verified=True, seed=self.seed, tolerance=self.tolerance, preserved=self.guarantees.names
        )
        if self.output is not None:
            try:
                export_circuit(result.netlist, self.output)
            except OSError as error:
                error.result = result  # type: ignore[attr-defined]
                raise
        return result


class SynthesisSearch(CircuitSearch[Solution]):
    """A search for a network of two-input gates.

    Attributes:
        initial: The baseline that the result is compared with.
        replacement: The user's netlist, if there is one. The search's circuit is then its `region.logic`.
    """

    initial: Solution

    def __init__(
        self, objective: Objective, seed: int, output: PathLike | None, replacement: Replacement | None = None
    ) -> None:
        super().__init__(objective.guarantees, seed, output)
        self.objective, self.library, self.replacement = objective, objective.library, replacement
        self._max_evaluations = UNLIMITED  # chains may overshoot it, and the result must not

    @abstractmethod
    def get_best(self) -> Solution:
        """Return the best solution so far. This is cheap, and safe to call from `Driver.poll`."""

    @abstractmethod
    def compute_final_best(self) -> Solution:
        """Return the best solution after the work that only pays off at the end."""

    @abstractmethod
    def verify_network(
        self, network: Network, poll: PollCallback | None = None
    ) -> tuple[Netlist, Errors | None]:
        """Return `network` with the specification's ports, and its errors. Raise if it is incorrect."""

    def get_progress(self) -> Progress:
        metrics = self.get_best().metrics
        return Progress(evaluations=self.evaluations, best={"gates": metrics.gates, "depth": metrics.depth})

    def get_feasible_best(self) -> Solution | None:
        return None if (best := self.get_best()).rank.violation else best

    def finish(self, stop: Stop, seconds: float) -> Synthesis:
        """Verify and write the result."""
        best, initial = self.compute_final_best(), self.initial
        if best.rank.violation:
            hint = ", or preserve less" if any(self.objective.guarantees[1:]) else ""
            raise InputError(
                f"found no circuit of depth {self.objective.max_depth} or less; the shallowest has depth "
                f"{best.metrics.depth}. Allow more depth, more time or more kinds of gate{hint}"
            )
        with pause_garbage_collector():
            netlist, errors = self.build_netlist(best)
            gates, depth, cost = self._measure_solution(best)
            initial_gates, initial_depth, initial_cost = self._measure_solution(initial)
            return self.export_result(
                netlist=netlist,
                gate_set=self.library.name,
                gates=gates,
                depth=depth,
                cost=cost,
                initial_gates=initial_gates,
                initial_depth=initial_depth,
                initial_cost=initial_cost,
                max_depth=self.objective.max_depth,
                evaluations=min(self.evaluations, self._max_evaluations),
                search_seconds=seconds,
                stop=stop,
                errors=errors,
                protected_gates=self.replacement.protected_count if self.replacement else 0,
            )

    def build_netlist(
        self, best: Solution, poll: PollCallback | None = None
    ) -> tuple[Netlist, Errors | None]:
        netlist, errors = self.verify_network(best.network, poll)
        return self.replacement.merge_and_check(netlist) if self.replacement else netlist, errors

    def _measure_solution(self, solution: Solution) -> tuple[int, int, float]:
        if self.replacement and self.replacement.region.protected:
            return self.replacement.measure_logic(solution.network)
        return solution.metrics.gates, solution.metrics.depth, self.library.sum_costs(solution.network)

    def _read_network(self, document: dict[str, Any]) -> Network:
        """Read a checkpoint's network, and validate its structure, since kernels do not check indices."""
        ports = self.initial.network
        return Network.from_json(document, ports.input_count, len(ports.outputs))


def read_counter(state: State, name: str) -> int:
    """Return a checkpoint's counter, validated."""
    return require_integer(name, state[name], 0, UNLIMITED)


def create_checkpoint(
    path: PathLike | None,
    source: TruthTable | Netlist,
    goal: Mapping[str, Any],
    tolerance: Tolerance | None,
    chain_count: int | None,
    seed: int | None,
    preserved: tuple[str, ...] | None = None,
) -> Checkpoint:
    """Return the checkpoint of a search with these inputs. With `path` None it only resolves `seed`.

    Args:
        goal: The identity of the objective or of the mapping's target.
        preserved: The guarantees. None for a truth table, and for a search that predates guarantees.
    """
    identity: dict[str, Any] = {
        "input_count": source.inputs,
        "output_count": len(source.output_names),
        **goal,
        "circuit": path and hashlib.sha256(json.dumps(_describe_logic(source)).encode()).hexdigest()[:16],
        "chains": chain_count,
        "preserve": preserved,
    }
    if tolerance:
        identity |= zip(("max_error", "max_mean_error", "max_error_rate"), tolerance[1:], strict=True)
        identity |= {"number": tolerance.number.digits, "signed": tolerance.number.signed}
    hints = {"liberty": "That is a digest of the library's cells, and of which of them dont_use excludes"}
    return Checkpoint(path, "synth", identity, seed, hints=hints)


def _describe_logic(source: TruthTable | Netlist) -> list[Any]:
    """Return the logic of `source` as JSON values, without its names."""
    if isinstance(source, TruthTable):
        return [list(map(hex, source.columns)), list(map(hex, source.cares))]
    nodes = [(gate.name, fanins) for gate, fanins in source.nodes]
    return [nodes, source.outputs, source.dont_cares and _describe_logic(source.dont_cares)]

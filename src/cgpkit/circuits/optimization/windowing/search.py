"""The windowed search on gates: its first network, its checkpoint and its result."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cgpkit.circuits.networks.builder import build_netlist_from_table, convert_to_network
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.initial import portfolio
from cgpkit.circuits.optimization.library import INFINITE_COST, Library
from cgpkit.circuits.optimization.objective import Objective, Solution
from cgpkit.circuits.optimization.preservation import Replacement, find_violation
from cgpkit.circuits.optimization.search import WRONG_CIRCUIT, SynthesisSearch, read_counter
from cgpkit.circuits.optimization.windowing.gate_passes import (
    DEFAULTS,
    GatePasses,
    WindowingParameters,
    get_checker,
)
from cgpkit.circuits.optimization.windowing.insertion import (
    read_patches,
)
from cgpkit.circuits.optimization.windowing.view import NetworkView
from cgpkit.circuits.verification.logic import PollCallback
from cgpkit.circuits.verification.simulation import count_errors, count_sampled_errors
from cgpkit.circuits.verification.steps import (
    ProofError,
    ProofNetwork,
    cross_check,
    prove_translation,
)
from cgpkit.jit.snapshot import Snapshot
from cgpkit.runtime.budget import Stop
from cgpkit.runtime.checkpoint import State
from cgpkit.runtime.driver import Driver
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike
from cgpkit.utils.memory import pause_garbage_collector


class WindowedSearch(SynthesisSearch):
    """Optimizes a netlist of any input count. The current and the best network are always proved equivalent.

    Args:
        poll: Called during the proofs before the search, which it may abandon by raising.

    Raises:
        InputError: The netlist is too large, or the library cannot express its gates.
    """

    def __init__(
        self,
        source: TruthTable | Netlist,
        objective: Objective,
        seed: int,
        output: PathLike | None = None,
        parameters: WindowingParameters = DEFAULTS,
        poll: PollCallback | None = None,
        replacement: Replacement | None = None,
    ) -> None:
        super().__init__(objective, seed, output, replacement)
        self._startup_poll = poll
        with pause_garbage_collector():
            self.source = _convert_to_netlist(source, parameters.max_gates)
            self.passes = GatePasses(_map_netlist(self.source, objective, poll), objective, seed, parameters)
        self.initial = self.passes.initial

    @property
    def evaluations(self) -> int:
        return self.passes.evaluations

    @property
    def is_complete(self) -> bool:
        return not len(self.passes.view.gate_rows)

    def compile(self) -> None:
        self.passes.compile()

    def run_round(self, driver: Driver) -> Stop | None:
        return self.passes.run_pass(driver)

    def get_best(self) -> Solution:
        return self.passes.best

    def compute_final_best(self) -> Solution:
        self.passes.insert_finished_windows()
        return self.passes.best

    def verify_network(self, network: Network, poll: PollCallback | None = None) -> tuple[Netlist, None]:
        """The passes have proved `network`. This proves its conversion, and checks it against the source."""
        netlist = self._convert_network(network)
        # Structural hashing must decide this.
        if not prove_translation(ProofNetwork(*network), netlist, poll, checker=get_checker(self.objective)):
            raise ProofError("the result's conversion to a netlist is undecided")
        cross_check(self.source, netlist, poll)
        return netlist, None

    def get_state(self) -> State:
        passes = self.passes
        return {
            "evaluations": self.evaluations,
            "pass_start_evaluations": passes.finished_evaluations,
            "pass_count": passes.pass_count,
            "best": passes.best.network.to_json(),
            "current": passes.view.network.to_json(),
            "failed_attempts": passes.view.failed_attempts,
            "patches": [patch.to_json() for patch in passes.patches],
        }

    def get_snapshots(self) -> Mapping[str, Snapshot]:
        return {"statistics": self.passes.statistics.take_snapshot()}

    def restore(self, state: State, snapshots: Mapping[str, Snapshot]) -> None:
        """Stored networks were proved before they were saved, and are compared with the source here."""
        # The identity of a 0.2.0 file does not show whether those proofs started from this source.
        passes, digest = self.passes, state.get("initial_network_digest")
        needs_proof = digest is not None and digest != _compute_legacy_digest(passes.view)
        for name in ("best", "current"):
            view = NetworkView.from_network(self._read_network(state[name]), self.objective)
            passes.view = self._check_view(view, needs_proof=needs_proof)
            passes.update_best(view)
        passes.view.failed_attempts[:] = state["failed_attempts"]
        passes.pass_count = read_counter(state, "pass_count")
        passes.finished_evaluations = read_counter(
            state, "pass_start_evaluations" if snapshots else "evaluations"
        )
        patches = read_patches(state["patches"], passes.view)
        if not snapshots:
            if patches:  # their windows are unknown, so keep the gains, which were proved, and end the pass
                passes.end_pass(self._check_view(passes.insert_unproved_patches(patches)), self.evaluations)
            return
        passes.statistics.restore_snapshot(snapshots["statistics"])
        try:
            if patches:
                passes.resume_pass(patches, self._startup_poll)
        except ProofError:
            raise InputError(WRONG_CIRCUIT) from None

    def _check_view(self, view: NetworkView, *, needs_proof: bool = False) -> NetworkView:
        """Return a restored `view`, unless it is outside the library or differs from the source."""
        if view.metrics.cost >= INFINITE_COST:
            raise ValueError(f"a network has gates outside {self.library.name}")
        with suppress(ProofError):
            netlist, guarantees = self._convert_network(view.network), self.objective.guarantees
            is_wrong = count_sampled_errors(netlist, self.source) or find_violation(
                self.source, netlist, guarantees
            )
            if not is_wrong and (
                not needs_proof or prove_translation(self.source, view.wiring, self._startup_poll)
            ):
                return view
        raise InputError(WRONG_CIRCUIT)

    def _convert_network(self, network: Network) -> Netlist:
        source = self.source
        return source.with_logic(self.library.to_netlist(network, source.input_names, source.output_names))


def _compute_legacy_digest(view: NetworkView) -> str:
    """Return the digest by which 0.1.0 and 0.2.0 identified an initial network."""
    words = np.concatenate([view.outputs, np.zeros(view.node_count), view.gates])
    return hashlib.sha256(words.astype("<i4").tobytes()).hexdigest()[:16]


def _convert_to_netlist(source: TruthTable | Netlist, max_gates: int) -> Netlist:
    if isinstance(source, Netlist):
        netlist = source
    elif networks := portfolio.build_arithmetic_circuits(
        source
    ):  # windows cannot turn a decision diagram into adders
        smallest = min(networks, key=lambda network: len(network.gates))
        netlist = replace(
            Library().to_netlist(smallest, source.input_names, source.output_names), name=source.name
        )
    else:
        netlist = build_netlist_from_table(source)
    if netlist.gates > max_gates:
        raise InputError(f"{netlist.name} has {netlist.gates:,} gates, and the limit is {max_gates:,}")
    if isinstance(source, TruthTable) and count_errors(netlist, source):
        raise ProofError("the initial circuit differs from the table")
    return netlist


def _map_netlist(netlist: Netlist, objective: Objective, poll: PollCallback | None) -> NetworkView:
    """Return the best mapping of `netlist` that can be proved. It may be the netlist gate for gate."""
    library, network = objective.library, convert_to_network(netlist)
    networks = library.list_mappings(network)
    if not library.free_inverters:
        networks.insert(1, network)
    views = [NetworkView.from_network(one, objective) for one in networks]
    views = [view for view in views if view.metrics.cost < INFINITE_COST]
    if not views:
        raise InputError(
            f"the gates {library.name} cannot express those of {netlist.name}. Add {library.missing_gate}"
        )
    for view in sorted(views, key=lambda one: objective.get_rank(one.metrics.cost, one.depth).primary):
        if prove_translation(netlist, view.wiring, poll, checker=get_checker(objective)):
            return view
    raise ProofError(f"the mapping of {netlist.name} to the gates {library.name} is undecided")

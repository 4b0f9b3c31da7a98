"""An incremental equivalence proof, for circuits whose whole miter no SAT solver can decide.

The search supplies hints: which nodes it replaced, and a topological order. A wrong hint can make a step
fail, but never pass. Each window's replacement is proved separately, as a `Lemma`. The insertion of the
windows is proved by repeating it here, and finding a network structurally identical to the search's.

References:
    A. Mishchenko, S. Chatterjee, R. Brayton and N. Een, "Improvements to Combinational Equivalence
    Checking", ICCAD, 2006.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.number import Errors, Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.verification.logic import (
    DEFAULTS,
    FALSE,
    EncodedGate,
    EquivalenceChecker,
    PollCallback,
    ProofParameters,
)
from cgpkit.circuits.verification.simulation import count_errors, count_sampled_errors, measure_errors

_MERGE_GATE_LIMITS = (24, 300, 3000, -1)  # successive limits on the gates that the proof of a merge encodes


class ProofError(RuntimeError):
    """A check has refuted a result, which means that cgpkit has a bug."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"internal error: {reason}, so the circuit was not written")


class ProofNetwork(NamedTuple):
    """A logic network. Node 0 is false; inputs and gates follow. Literal 2n + 1 complements node n."""

    inputs: int
    gates: tuple[EncodedGate, ...]
    outputs: tuple[int, ...]


class Lemma(NamedTuple):
    """Proved: in `network`, with `gates` added, each node in `replacements` equals its literal."""

    network: ProofNetwork
    gates: dict[int, EncodedGate]
    replacements: dict[int, int]


def _resolve_literal(values: Mapping[int, int], literal: int) -> int:
    return values[literal >> 1] ^ literal & 1


def _add_network(logic: EquivalenceChecker, network: Netlist | ProofNetwork) -> list[int]:
    if isinstance(network, Netlist):
        return logic.add_netlist(network)
    values = dict(enumerate([FALSE, *logic.inputs]))
    logic.add_gates(enumerate(network.gates, len(values)), values)
    return [_resolve_literal(values, literal) for literal in network.outputs]


def _are_equivalent(
    logic: EquivalenceChecker, first: list[int], second: list[int], max_conflicts: int
) -> bool | None:
    return len(first) == len(second) and logic.are_equal(zip(first, second, strict=True), max_conflicts)


def prove_translation(
    original: Netlist | ProofNetwork,
    translation: Netlist | ProofNetwork,
    poll: PollCallback | None = None,
    parameters: ProofParameters = DEFAULTS,
    *,
    checker: type[EquivalenceChecker] = EquivalenceChecker,
) -> bool:
    """Prove `original` equivalent to `translation`, which has nearly the same structure.

    Here and in the other steps, `checker` defines the gates, and whether the logic has three values.

    Returns:
        False if the conflict limit left it undecided.

    Raises:
        ProofError: They differ.
    """
    logic = checker(original.inputs, poll, parameters)
    actual = logic.add_exactly(partial(_add_network, logic, translation))
    expected = _add_network(logic, original)
    is_equal = _are_equivalent(logic, expected, actual, parameters.step_conflicts)
    if is_equal is False:
        raise ProofError("a translation changed the function")
    return bool(is_equal)


def cross_check(
    first: Netlist, second: Netlist, poll: PollCallback | None = None, parameters: ProofParameters = DEFAULTS
) -> None:
    """Raise `ProofError` if random simulation or a brief SAT call on the miter finds a difference."""
    if count_sampled_errors(second, first):
        raise ProofError("the result differs from the netlist on random rows")
    if len(first.nodes) <= parameters.max_miter_gates:
        logic = EquivalenceChecker(first.inputs, poll, parameters)
        expected, actual = logic.add_netlist(first), logic.add_netlist(second)
        if _are_equivalent(logic, expected, actual, parameters.miter_conflicts) is False:
            raise ProofError("the search changed the function")


def check_table(netlist: Netlist, table: TruthTable, tolerance: Tolerance | None) -> Errors | None:
    """Simulate all rows, and return an approximate circuit's errors. Raise `ProofError` if it is wrong."""
    if tolerance is None:
        wrong_bit_count, errors = count_errors(netlist, table), None
    else:
        wrong_bit_count, errors = measure_errors(netlist, table, tolerance.number)
        if not tolerance.allows(errors):
            raise ProofError(f"the result has {errors}")
    if wrong_bit_count:
        raise ProofError(f"the result is wrong in {wrong_bit_count:,} bits")
    return errors


def prove_window(
    network: ProofNetwork,
    members: Iterable[int],
    gates: Mapping[int, EncodedGate],
    replacements: Mapping[int, int],
    poll: PollCallback | None = None,
    parameters: ProofParameters = DEFAULTS,
    *,
    checker: type[EquivalenceChecker] = EquivalenceChecker,
) -> Lemma | None:
    """Prove that each node in `replacements` equals its literal.

    Args:
        members: The nodes of `network` that the proof encodes. Their other fanins are free variables.
        gates: The new gates in topological order, by node numbers that `network` does not use.

    Returns:
        The lemma, or None if the conflict limit left it undecided.

    Raises:
        ProofError: There is a counterexample, or the hints are inconsistent.
    """
    first = network.inputs + 1
    end = first + len(network.gates)
    old_gates = {node: network.gates[node - first] for node in sorted(members) if first <= node < end}
    window = old_gates | dict(gates)
    fanins = {literal >> 1 for gate in window.values() for literal in gate[1:]}
    leaves = sorted(fanins.union(new >> 1 for new in replacements.values()) - window.keys() - {0})
    if min(gates, default=end) < end or not all(0 < node < end for node in (*leaves, *replacements)):
        raise ProofError("a window's new node numbers overlap the network's")
    try:
        if checker.value_count ** len(leaves) <= 2**parameters.max_simulated_leaves:
            is_equal: bool | None = checker.simulate_window(leaves, window.items(), replacements)
        else:
            logic = checker(len(leaves), poll, parameters)
            values = dict(zip(leaves, logic.inputs, strict=True)) | {0: FALSE}
            logic.add_exactly(partial(logic.add_gates, window.items(), values))
            pairs = [(values[old], _resolve_literal(values, new)) for old, new in replacements.items()]
            is_equal = logic.are_equal(pairs, parameters.step_conflicts)
    except LookupError:
        raise ProofError("a window's gates are not in topological order") from None
    if is_equal is False:
        raise ProofError("a window changed its function")
    return Lemma(network, dict(gates), dict(replacements)) if is_equal else None


def prove_insertion(
    before: ProofNetwork,
    lemmas: Iterable[Lemma],
    order: Iterable[int],
    after: ProofNetwork,
    *,
    checker: type[EquivalenceChecker] = EquivalenceChecker,
) -> None:
    """Prove that inserting the windows of `lemmas` into `before` gives `after`. `order` is topological."""
    gates: dict[int, EncodedGate] = dict(enumerate(before.gates, before.inputs + 1))
    replacements: dict[int, int] = {}
    for lemma in lemmas:
        if lemma.network is not before or not gates.keys().isdisjoint(lemma.gates):
            raise ProofError("a window is from another netlist")
        gates |= lemma.gates
        replacements |= lemma.replacements
    logic = checker(before.inputs)
    outputs = _add_result(logic, after)
    values = dict(enumerate([FALSE, *logic.inputs]))  # each equals its node, by induction

    def iter_kept_gates() -> Iterator[tuple[int, EncodedGate]]:
        for node in order:
            if node in replacements:
                values[node] = _resolve_literal(values, replacements[node])
            else:
                yield node, gates[node]

    try:
        logic.add_gates(iter_kept_gates(), values)
        _require_identical(values, before, outputs)
    except LookupError:
        raise ProofError("the stitched windows form a cycle") from None


def prove_merges(
    before: ProofNetwork,
    merges: Mapping[int, int],
    after: ProofNetwork,
    poll: PollCallback | None = None,
    parameters: ProofParameters = DEFAULTS,
    *,
    checker: type[EquivalenceChecker] = EquivalenceChecker,
) -> list[int]:
    """Prove a SAT sweep: each node in `merges` equals its earlier literal, and merging them gives `after`.

    Returns:
        The nodes whose merges the conflict limit left undecided. `after` is proved only if there are none.
    """
    logic = checker(before.inputs, poll, parameters)
    outputs = _add_result(logic, after)
    values = dict(enumerate([FALSE, *logic.inputs]))
    undecided = []
    for node, gate in enumerate(before.gates, len(values)):
        logic.add_gates([(node, gate)], values)
        if node in merges:
            literal = _resolve_literal(values, merges[node])
            for max_gates in _MERGE_GATE_LIMITS:
                is_equal = logic.are_equal([(values[node], literal)], parameters.step_conflicts, max_gates)
                if is_equal is not None:
                    break
            if is_equal is False:
                raise ProofError("two gates that differ were merged")
            if is_equal:
                values[node] = literal
            else:
                undecided.append(node)
    if not undecided:
        _require_identical(values, before, outputs)
    return undecided


def _add_result(logic: EquivalenceChecker, after: ProofNetwork) -> list[int]:
    if after.inputs != len(logic.inputs):
        raise ProofError("the stitched network has other inputs")
    return logic.add_exactly(partial(_add_network, logic, after))


def _require_identical(values: Mapping[int, int], before: ProofNetwork, outputs: list[int]) -> None:
    if outputs != [_resolve_literal(values, literal) for literal in before.outputs]:
        raise ProofError("the stitched network differs from the proved replacements")

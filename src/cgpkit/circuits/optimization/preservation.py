"""Which guarantees a search gives, and the checks of its result against the user's netlist."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from cgpkit.circuits.networks.builder import convert_to_network
from cgpkit.circuits.networks.clocking import LogicRegion
from cgpkit.circuits.networks.gates import Gate
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import Guarantees, Objective
from cgpkit.circuits.verification import preservation as checks
from cgpkit.circuits.verification.steps import ProofError
from cgpkit.jit.struct import Words
from cgpkit.utils.errors import InputError, require_choice


def parse_guarantees(preserve: str | Iterable[str]) -> Guarantees:
    """Read a list of names, or text such as "timing,paths". "none" and an empty list give no guarantee."""
    if not isinstance(preserve, Iterable):
        raise InputError(
            f"preserve must be a list of {', '.join(Guarantees._fields)}, or none, not {preserve!r}"
        )
    items = preserve.replace(",", " ").split() or [""] if isinstance(preserve, str) else preserve
    names = {require_choice("preserve", str(item).lower(), [*Guarantees._fields, "none"]) for item in items}
    if "none" in names and len(names) > 1:
        raise InputError("preserve cannot list none with other names")
    return Guarantees(*(name in names for name in Guarantees._fields))


def compute_forbidden_outputs(network: Network) -> Words:
    """Return, for each input, the words of the bit set of the outputs that it has no path to."""
    reached = [0] * (1 + network.input_count + len(network.gates))
    for index, literal in enumerate(network.outputs):
        reached[literal >> 1] |= 1 << index
    for node, (_, left, right) in reversed(list(enumerate(network.gates, 1 + network.input_count))):
        reached[left >> 1] |= reached[node]
        reached[right >> 1] |= reached[node]
    word_count = -(-len(network.outputs) // 64)
    rows = b"".join(one.to_bytes(8 * word_count, "little") for one in reached[1 : 1 + network.input_count])
    return ~np.frombuffer(rows, "<i8").reshape(network.input_count, word_count)


def find_violation(source: Netlist, result: Netlist, guarantees: Guarantees) -> str | None:
    """Describe a new path or a new unknown of `result` that `guarantees` forbid, if there is one."""
    if guarantees.paths and (path := checks.find_new_path(source, result)):
        return f"has a new path from {source.input_names[path[0]]} to {source.output_names[path[1]]}"
    if guarantees.unknowns and (output := checks.find_new_unknown(source, result)) is not None:
        return f"can make {source.output_names[output]} unknown where it was known"
    return None


class Replacement:
    """The user's netlist, and the terms on which its logic is replaced.

    Attributes:
        region: The logic that a search gets.
        objective: For that logic. With the guarantee `timing` it has a depth limit.
        protected_count: The protected gates, counted in the library's terms.
        protected_cost: Their cost.
        protected_depth: Their depth.

    Raises:
        InputError: The protected gates are deeper than the depth limit.
    """

    def __init__(
        self, region: LogicRegion, library: Library, max_depth: int | None, guarantees: Guarantees
    ) -> None:
        self.region, self._library, source = region, library, region.source
        measure_gate = cache(self._measure_gate)
        levels, self.protected_count, self.protected_cost = dict[int, int](), 0, 0.0
        for signal in region.protected:
            gate, fanins = source.nodes[signal - source.inputs]
            count, depth, cost = measure_gate(gate)
            levels[signal] = depth + max((levels.get(fanin, 0) for fanin in fanins), default=0)
            self.protected_count, self.protected_cost = (
                self.protected_count + count,
                self.protected_cost + cost,
            )
        self.protected_depth = max(levels.values(), default=0)
        input_levels = (*[0] * source.inputs, *map(levels.__getitem__, region.boundary)) if levels else ()
        # A netlist in other gates has a depth in these only once it is mapped.
        is_in_library = library.free_inverters or all(
            gate.is_wire or gate.name in library.costs for gate, _ in source.nodes
        )
        self._is_limited_by_source = max_depth is None and guarantees.timing and is_in_library
        if max_depth is None and guarantees.timing:
            network = convert_to_network(region.logic)
            mappings = (
                [network] if is_in_library and not library.free_inverters else library.list_mappings(network)
            )
            depth = min(library.measure_network(one, input_levels).depth for one in mappings)
            max_depth = max(depth, self.protected_depth)
        if max_depth is not None and max_depth < self.protected_depth:
            raise InputError(
                f"no circuit has depth {max_depth}: the gates of clocks and asynchronous pins stay as they "
                f"are, and have depth {self.protected_depth}"
            )
        self.objective = Objective(library, max_depth, guarantees, input_levels)

    def _measure_gate(self, gate: Gate) -> tuple[int, int, float]:
        """Return the gate count, depth and cost of a protected gate, which the library may lack."""
        library, ports = self._library, tuple("abc"[: gate.arity])
        if not library.free_inverters:
            return (0, 0, 0) if gate.is_wire else (1, 1, library.costs.get(gate.name, 1))
        netlist = Netlist(ports, ("y",), ((gate, tuple(range(gate.arity))),), (gate.arity,))
        network = library.map_network(convert_to_network(netlist))
        return *library.measure_network(network)[:2], library.sum_costs(network)

    def measure_logic(self, network: Network) -> tuple[int, int, float]:
        """Return the gate count, the depth and the cost of the netlist with `network` as its logic."""
        region, library = self.region, self._library
        if region.protected and region.logic is region.source:
            outputs = tuple(network.outputs[output] for output in region.free_outputs)
            network = network._replace(outputs=outputs).remove_dangling()
        gates, depth, _ = library.measure_network(network, self.objective.input_levels)
        cost = library.sum_costs(network) + self.protected_cost
        return gates + self.protected_count, max(depth, self.protected_depth), cost

    def merge_and_check(self, logic: Netlist) -> Netlist:
        """Return the netlist with `logic`, which is proved to implement `region.logic`.

        Raises:
            ProofError: The independent checks find that it breaks a guarantee.
        """
        region, objective, gate_set = self.region, self.objective, self._library.name
        source, result = region.source, region.merge_logic(logic)
        if region.protected:
            parts = [region.select_free_logic(one) for one in (region.logic, logic)]
            if not checks.is_same_composition([source, result], parts, region.boundary, region.free_outputs):
                raise ProofError("merging the protected gates changed the function")
        if (output := checks.find_changed_clock_output(source, result)) is not None:
            raise ProofError(
                f"the result changes the gates of {source.output_names[output]}, which must not glitch"
            )
        max_depth = (
            checks.measure_depth(source, gate_set) if self._is_limited_by_source else objective.max_depth
        )
        if max_depth is not None and (depth := checks.measure_depth(result, gate_set)) > max_depth:
            raise ProofError(f"the result has depth {depth}, and the limit is {max_depth}")
        if violation := find_violation(source, result, objective.guarantees):
            raise ProofError(f"the result {violation}")
        return result

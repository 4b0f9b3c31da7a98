"""The first mapping of a whole netlist, around the nodes that must stay as they are."""

import graphlib
import logging
from dataclasses import replace
from functools import cache

from cgpkit.circuits.mapping.nodes import MAX_FANINS
from cgpkit.circuits.mapping.target import Target
from cgpkit.circuits.networks.builder import convert_to_network, expand_mapped_nodes
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.clocking import LogicRegion
from cgpkit.circuits.networks.gates import Gate
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.verification.logic import EquivalenceChecker, PollCallback
from cgpkit.circuits.verification.mapping import prove_mapping
from cgpkit.circuits.verification.refinement import RefinementChecker
from cgpkit.circuits.verification.steps import ProofError, ProofNetwork, prove_translation
from cgpkit.utils.formatting import format_count


def find_fixed_signals(netlist: Netlist) -> list[int]:
    """Return the gates of clocks and asynchronous pins, and the instances that are marked as fixed."""
    return sorted({*LogicRegion(netlist, is_cut=False).protected, *netlist.fixed_signals})


def warn_about_instances(netlist: Netlist) -> None:
    """Log what a user would not expect of a mapping: delay cells may go, and black boxes fix their fanin."""
    log, fixed_signals = logging.getLogger("cgpkit"), set(find_fixed_signals(netlist))
    free_gates = [
        gate for signal, (gate, _) in enumerate(netlist.nodes, netlist.inputs) if signal not in fixed_signals
    ]
    if delay_count := sum(isinstance(gate, Cell) and gate.is_delay_cell for gate in free_gates):
        log.warning(
            "Hold times are not checked, and %s may be removed. Fix them afterwards, or set dont_touch.",
            format_count(delay_count, "delay cell"),
        )
    boxes = [item for item in netlist.design.contents if "black box" in item] if netlist.design else []
    if boxes and fixed_signals:
        log.warning(
            "The design has %s, and any pin of one may be a clock, so the logic before those pins stays as "
            "it is: %s of %s gates are fixed. A Liberty file of the macro would identify its data pins.",
            boxes[0],
            f"{len(fixed_signals):,}",
            f"{len(netlist.nodes):,}",
        )


def map_logic(
    logic: Netlist,
    target: Target,
    *,
    minimize_delay: bool,
    is_ternary: bool,
    has_ports: bool = True,
    poll: PollCallback | None = None,
) -> Netlist:
    """Map a netlist of plain gates, and prove the result.

    Raises:
        ProofError: The proof fails.
    """
    network = convert_to_network(logic)
    netlist, literals = target.map_network(network, minimize_delay=minimize_delay, has_ports=has_ports)
    checker = RefinementChecker if is_ternary else EquivalenceChecker
    is_translated = prove_translation(logic, ProofNetwork(*network), poll, checker=checker)
    if not (is_translated and prove_mapping(network, netlist, literals, poll, checker=checker)):
        raise ProofError("the first mapping could not be proved")
    return netlist


def expand_nodes(netlist: Netlist, poll: PollCallback | None = None) -> Netlist:
    """Return `netlist` in plain gates, proved node by node.

    Raises:
        ProofError: The proof fails.
    """
    if all(type(gate) is Gate for gate, _ in netlist.nodes):
        return netlist
    get_template = cache(lambda gate: convert_to_network(expand_mapped_nodes(_create_single_gate(gate))))
    literals, gates = list(range(2, 2 * netlist.inputs + 2, 2)), []
    for gate, fanins in netlist.nodes:
        template, local = get_template(gate), [0, *map(literals.__getitem__, fanins)]
        for gate_type, left, right in template.gates:
            gates.append((gate_type, local[left >> 1] ^ left & 1, local[right >> 1] ^ right & 1))
            local.append(2 * (netlist.inputs + len(gates)))
        literals.append(local[template.outputs[0] >> 1] ^ template.outputs[0] & 1)
    network = Network(netlist.inputs, tuple(gates), tuple(map(literals.__getitem__, netlist.outputs)))
    library = Library()
    logic = library.to_netlist(library.map_network(network), netlist.input_names, netlist.output_names)
    if not (
        prove_mapping(network, netlist, literals[netlist.inputs :], poll)
        and prove_translation(ProofNetwork(*network), logic, poll)
    ):
        raise ProofError("the expansion into gates could not be proved")
    return replace(netlist, nodes=logic.nodes, outputs=logic.outputs)


def _create_single_gate(gate: Gate) -> Netlist:
    ports = tuple(f"x{pin}" for pin in range(gate.arity))
    return Netlist(ports, ("y",), ((gate, tuple(range(gate.arity))),), (gate.arity,))


class SplitNetlist:
    """A netlist that is cut at its fixed nodes. If it is only partly mapped, it is also cut at its cells.

    Attributes:
        cut: The signals of those nodes.
        logic: The other nodes, as plain gates. Its inputs are the netlist's and then the cut nodes. Its
            outputs are the netlist's and then the distinct fanins of the cut nodes.
    """

    def __init__(self, source: Netlist, target: Target, poll: PollCallback | None = None) -> None:
        self._source, self._target, self._is_mapped = source, target, target.is_mapped(source)
        nodes, is_cut = list(enumerate(source.nodes, source.inputs)), set(find_fixed_signals(source))
        is_cut.update(signal for signal, (gate, _) in nodes if isinstance(gate, Cell) and not self._is_mapped)
        self.cut, others = sorted(is_cut), [signal for signal, _ in nodes if signal not in is_cut]
        indices = {signal: index for index, signal in enumerate([*range(source.inputs), *self.cut, *others])}
        self._cut_fanins = sorted({fanin for signal in self.cut for fanin in self._get_node(signal)[1]})
        self._outputs = [indices[signal] for signal in (*source.outputs, *self._cut_fanins)]
        logic = Netlist(
            tuple(f"x{index}" for index in range(source.inputs + len(self.cut))),
            tuple(f"y{index}" for index in range(len(self._outputs))),
            tuple(
                (gate, tuple([indices[fanin] for fanin in fanins]))
                for gate, fanins in map(self._get_node, others)
            ),
            tuple(self._outputs),
            name=source.name,
            dont_cares=None if self.cut else source.dont_cares,
        )
        self.logic = expand_nodes(logic, poll)

    def _get_node(self, signal: int) -> GateNode:
        return self._source.nodes[signal - self._source.inputs]

    def _implement_gate(self, gate: Gate) -> Netlist:
        """Map one cut node by itself, so that no gate of a clock merges with another."""
        single = _create_single_gate(gate)
        if gate.is_wire or (isinstance(gate, Cell) and gate.arity <= MAX_FANINS):
            return single
        return map_logic(
            expand_nodes(single), self._target, minimize_delay=False, is_ternary=False, has_ports=False
        )

    def join_logic(self, mapped: Netlist) -> Netlist:
        """Return the netlist with `mapped`, which is a mapping of `logic`."""
        source = self._source
        # An output that was wired to an input or a cut node gets no buffer, since it may be a clock.
        pairs = zip(self._outputs, mapped.outputs, strict=True)
        drivers = [old if old < mapped.inputs else new for old, new in pairs]
        pins, implement_gate = (
            dict(zip(self._cut_fanins, drivers[len(source.outputs) :], strict=True)),
            cache(self._implement_gate),
        )
        fanins_by_signal = {
            index: [pins[fanin] for fanin in self._get_node(signal)[1]]
            for index, signal in enumerate(self.cut, source.inputs)
        }
        fanins_by_signal |= {
            index: list(fanins) for index, (_, fanins) in enumerate(mapped.nodes, mapped.inputs)
        }
        signals, nodes = list(range(mapped.inputs + len(mapped.nodes))), list[GateNode]()
        order = graphlib.TopologicalSorter(fanins_by_signal).static_order() if self.cut else fanins_by_signal
        for index in filter(fanins_by_signal.__contains__, order):
            local = [signals[fanin] for fanin in fanins_by_signal[index]]
            if index < mapped.inputs:
                part = implement_gate(self._get_node(self.cut[index - source.inputs])[0])
                for gate, fanins in part.nodes:
                    nodes.append((gate, tuple([local[fanin] for fanin in fanins])))
                    local.append(source.inputs + len(nodes) - 1)
                signals[index] = local[part.outputs[0]]
            else:
                nodes.append((mapped.nodes[index - mapped.inputs][0], tuple(local)))
                signals[index] = source.inputs + len(nodes) - 1
        outputs = [signals[driver] for driver in drivers[: len(source.outputs)]]
        if self._is_mapped and (buffer := self._target.port_buffer):
            self._separate_ports(buffer, nodes, outputs)
        return replace(source, nodes=tuple(nodes), outputs=tuple(outputs), dont_cares=None)

    def _separate_ports(self, buffer: Gate, nodes: list[GateNode], outputs: list[int]) -> None:
        """Buffer the ports that have come to share a signal, since layout tools reject assignments."""
        source = self._source
        origins = {signal: signal for signal in range(source.inputs)}
        for index, old in enumerate(source.outputs[: source.ports[1]]):
            is_wire = old >= source.inputs and self._get_node(old)[0].is_wire
            if not is_wire and origins.setdefault(outputs[index], old) != old:
                nodes.append((buffer, (outputs[index],)))
                outputs[index] = source.inputs + len(nodes) - 1

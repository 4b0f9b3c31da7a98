"""Separating the gates that must stay as they are from those that a search may change.

Equivalent logic can glitch differently. That matters at a clock or an asynchronous pin, and at any output
that a clock reaches or that has a clock's name. The whole transitive fanin of those is protected.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from cgpkit.circuits.networks.netlist import GateNode, Netlist

# clk, CK, sck, sys_clk, pclk, clock2, clk_i, i_clk, clk_out, gclk[2]...
_CLOCK_NAME = re.compile(
    r"(.*_)?([a-z]?(clk|clock)|[gst]?ck)\d*(_?(i|in|o|out|n|p))?(\[\d+])?", re.IGNORECASE
)


class LogicRegion:
    """The part of a netlist that may change.

    Args:
        is_cut: Whether `logic` excludes the protected gates. Otherwise it is the whole of `source`, and
            `merge_logic` discards what a search made of the protected outputs.

    Attributes:
        protected: The signals of the protected gates, in topological order.
        protected_outputs: The indices of the outputs that they end at.
        free_outputs: The indices of the others.
        boundary: The protected gates that `logic` reads, as inputs after those of `source`.
        logic: The circuit to optimize. It is `source` itself if no gate is protected.
    """

    def __init__(self, source: Netlist, *, is_cut: bool = True) -> None:
        self.source = self.logic = source
        self.protected_outputs = _find_protected_outputs(source)
        self.free_outputs = sorted(set(range(len(source.outputs))).difference(self.protected_outputs))
        drivers = [source.outputs[output] for output in self.protected_outputs]
        self.protected = sorted(signal for signal in _collect_tfi(source, drivers) if signal >= source.inputs)
        self.boundary: list[int] = []
        if self.protected and is_cut:
            self.logic, self.boundary = _extract_outputs(source, self.free_outputs, set(self.protected))

    def select_free_logic(self, logic: Netlist) -> Netlist:
        """Return a circuit that has the ports of `self.logic` with only `free_outputs`."""
        return _extract_outputs(logic, self.free_outputs, set())[0] if self.logic is self.source else logic

    def merge_logic(self, logic: Netlist) -> Netlist:
        """Return the source with `logic` in place of `self.logic`."""
        source = self.source
        if not self.protected:
            return logic
        logic = self.select_free_logic(logic)
        signals = {signal: index for index, signal in enumerate([*range(source.inputs), *self.protected])}
        nodes = _copy_nodes(source, self.protected, signals)
        new_signals = [*range(source.inputs), *map(signals.__getitem__, self.boundary)]
        new_signals += range(len(signals), len(signals) + len(logic.nodes))
        nodes += _copy_nodes(logic, range(logic.inputs, len(new_signals)), new_signals)
        outputs = [signals.get(signal, 0) for signal in source.outputs]
        for output, signal in zip(self.free_outputs, logic.outputs, strict=True):
            outputs[output] = new_signals[signal]
        return replace(
            source, nodes=tuple(nodes), outputs=tuple(outputs), dont_cares=None, number=logic.number
        )


def _collect_tfi(netlist: Netlist, roots: Iterable[int], leaves: set[int] | None = None) -> set[int]:
    """Return the signals in the transitive fanin of `roots`, down to the inputs and `leaves`."""
    stack = list(signals := set(roots))
    while stack:
        if (signal := stack.pop()) >= netlist.inputs and not (leaves and signal in leaves):
            fanins = set(netlist.nodes[signal - netlist.inputs][1]) - signals
            signals |= fanins
            stack += fanins
    return signals


def _copy_nodes(
    netlist: Netlist, signals: Iterable[int], new_signals: Mapping[int, int] | Sequence[int]
) -> list[GateNode]:
    nodes = (netlist.nodes[signal - netlist.inputs] for signal in signals)
    return [(gate, tuple([new_signals[fanin] for fanin in fanins])) for gate, fanins in nodes]


def _extract_outputs(netlist: Netlist, outputs: list[int], leaves: set[int]) -> tuple[Netlist, list[int]]:
    """Return the logic of `outputs`, and those of `leaves` that it reads as additional inputs."""
    drivers = [netlist.outputs[output] for output in outputs]
    tfi = _collect_tfi(netlist, drivers, leaves)
    boundary, gates = sorted(tfi & leaves), sorted(one for one in tfi - leaves if one >= netlist.inputs)
    signals = {signal: index for index, signal in enumerate([*range(netlist.inputs), *boundary, *gates])}
    logic = Netlist(
        (*netlist.input_names, *(f"n{signal}" for signal in boundary)),
        tuple(netlist.output_names[output] for output in outputs),
        tuple(_copy_nodes(netlist, gates, signals)),
        tuple(signals[signal] for signal in drivers),
        name=netlist.name,
    )
    return replace(logic, number=netlist.number), boundary


def _find_clock_inputs(netlist: Netlist) -> set[int]:
    """Return the inputs that are clocks by their name or by their use.

    In a gated clock without a known clock, any port may be the clock; and without a port, any register.
    """
    inputs, ports = set(range(netlist.inputs)), set(range(netlist.ports[0]))
    drivers = {netlist.outputs[output] for output in netlist.clock_outputs}
    supports = [_collect_tfi(netlist, [driver]) & inputs for driver in drivers]
    known = {port for port in ports if _CLOCK_NAME.fullmatch(netlist.input_names[port])}
    known.update(*(support for support in supports if len(support) == 1))
    return known.union(*(support & ports or support for support in supports if known.isdisjoint(support)))


def _find_protected_outputs(netlist: Netlist) -> list[int]:
    clocked = _find_clock_inputs(netlist)
    for signal, (_, fanins) in enumerate(netlist.nodes if clocked else (), netlist.inputs):
        if not clocked.isdisjoint(fanins):
            clocked.add(signal)
    reached = (output for output, signal in enumerate(netlist.outputs) if signal in clocked)
    named = (port for port in range(netlist.ports[1]) if _CLOCK_NAME.fullmatch(netlist.output_names[port]))
    return sorted({*netlist.asynchronous_outputs, *reached, *named})

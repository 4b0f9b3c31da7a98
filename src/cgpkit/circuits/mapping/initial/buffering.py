"""Buffer trees for signals with a large load. Sizing later removes the buffers that do not pay."""

import heapq
import math
from dataclasses import replace

from cgpkit.circuits.mapping.initial.matching import BUFFER, INVERTER, DelayModel, get_pin_loads
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.verification.timing import TimingConstraints

type _Sink = tuple[float, int, int, float]
"""The delay from a pin to the outputs, its node (or -1 for an output), its index there, and its load."""


def insert_buffers(
    netlist: Netlist, model: DelayModel, constraints: TimingConstraints, max_load: float
) -> tuple[Netlist, list[tuple[int, int]]]:
    """Put the least critical sinks of each signal behind buffers, until no load exceeds `max_load`.

    A library without a buffer gets pairs of inverters, and only where a capacitance limit needs them.

    Returns:
        The netlist, and for each of its signals the original signal and whether it is the complement.
    """
    has_buffer = BUFFER in model.families
    repeater = model.choose_cell(BUFFER if has_buffer else INVERTER)
    (repeater_delay,), (repeater_load,) = model.estimate_delays(repeater), get_pin_loads(repeater)
    group_limit = min(max_load if has_buffer else math.inf, repeater.max_capacitance)
    cells = {gate for gate, _ in netlist.nodes if isinstance(gate, Cell)}
    pins = {cell: list(zip(model.estimate_delays(cell), get_pin_loads(cell), strict=True)) for cell in cells}
    limits = [driver.max_capacitance for driver in constraints.list_inputs(netlist.inputs)]
    limits += [gate.max_capacitance if isinstance(gate, Cell) else math.inf for gate, _ in netlist.nodes]
    gates = [None] * netlist.inputs + [gate for gate, _ in netlist.nodes]
    fanins = {signal: list(node[1]) for signal, node in enumerate(netlist.nodes, netlist.inputs)}
    fanins[-1] = list(netlist.outputs)
    sinks: list[list[_Sink]] = [[] for _ in gates]
    for index, output in enumerate(constraints.list_outputs(len(netlist.outputs))):
        load = max(output.rise_load, output.fall_load)
        sinks[netlist.outputs[index]].append((output.extra_delay, -1, index, load))
    order: list[tuple[int, int, int]] = []  # reversed: a signal, its original, and its phase
    for signal in reversed(range(len(limits))):
        heap, limit = sorted(sinks[signal]), min(limits[signal], max_load if has_buffer else math.inf)
        load = sum(sink[3] for sink in heap)
        while load > limit and (len(heap) > 1 or load > 2 * repeater_load):
            group = _pop_group(heap, group_limit, repeater_load)
            for _, node, index, _ in group:
                fanins[node][index] = len(gates)
            for phase in (0,) if has_buffer else (0, 1):
                order.append((len(gates), signal, phase))
                fanins[len(gates)] = [signal if has_buffer or phase else len(gates) + 1]
                gates.append(repeater)
            heapq.heappush(heap, (group[-1][0] + repeater_delay, len(gates) - 1, 0, repeater_load))
            load += repeater_load - sum(sink[3] for sink in group)
        order.append((signal, signal, 0))
        if isinstance(gate := gates[signal], Cell):
            tail = max(heap, default=(0.0,))[0] + model.unit_resistance * (load - model.load)
            for index, (delay, pin_load) in enumerate(pins[gate]):
                sinks[fanins[signal][index]].append((tail + delay, signal, index, pin_load))
    # The inputs come first, before their buffers.
    order.reverse()
    order.sort(key=lambda item: item[0] >= netlist.inputs)
    signals = {item[0]: index for index, item in enumerate(order)}
    nodes: list[GateNode] = [
        (gate, tuple([signals[fanin] for fanin in fanins[signal]]))
        for signal, _, _ in order
        if (gate := gates[signal])
    ]
    outputs = tuple(signals[signal] for signal in fanins[-1])
    return replace(netlist, nodes=tuple(nodes), outputs=outputs), [item[1:] for item in order]


def _pop_group(heap: list[_Sink], limit: float, repeater_load: float) -> list[_Sink]:
    """Pop the least critical sinks, up to a load of `limit`. It takes two, unless one is a large load."""
    group = [heapq.heappop(heap)]
    load = group[0][3]
    while heap and (load + heap[0][3] <= limit or (len(group) == 1 and load <= 2 * repeater_load)):
        group.append(heapq.heappop(heap))
        load += group[-1][3]
    return group

"""Checking that a result keeps the depth, paths, unknowns and clock gates of the user's netlist."""

import itertools
import random
import re
from collections.abc import Iterable, Iterator, Sequence

from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.verification.logic import EquivalenceChecker
from cgpkit.circuits.verification.refinement import enumerate_ternary_rails
from cgpkit.circuits.verification.simulation import SAMPLED_ROWS

MAX_ENUMERATED_INPUTS = 12

_MAX_BATCH_BITS = 2**30  # of one column for each signal
_CLOCK_NAME = r"(?i)(.*_)?([a-z]?(clk|clock)|[gst]?ck)\d*(_?(i|in|o|out|n|p))?(\[\d+])?"

type _Rails = tuple[int, int]
"""The rows on which a signal is known to be 0, and those on which it is known to be 1."""


def measure_depth(netlist: Netlist, gate_set: str) -> int:
    """Return the levels of `netlist`. In "aig" and "xaig", inverters are free and gates have two inputs."""
    weights = {"buf": 0, "true": 0, "false": 0}
    if gate_set in ("aig", "xaig"):
        weights |= {"not": 0, "mux": 2} | dict.fromkeys(("xor", "xnor"), 2 if gate_set == "aig" else 1)
    levels = [0] * netlist.inputs
    for gate, fanins in netlist.nodes:
        levels.append(max(map(levels.__getitem__, fanins), default=0) + weights.get(gate.name, 1))
    return max(map(levels.__getitem__, netlist.outputs), default=0)


def find_new_path(source: Netlist, result: Netlist) -> tuple[int, int] | None:
    """Return an input and an output that are connected in `result` but not in `source`."""
    batch_size = max(64, _MAX_BATCH_BITS // max(len(source.nodes), len(result.nodes), 1))
    for start in range(0, source.inputs, batch_size):
        marks = [1 << i - start if start <= i < start + batch_size else 0 for i in range(source.inputs)]
        old, new = ([*map(_propagate_marks(one, marks).__getitem__, one.outputs)] for one in (source, result))
        for output, (old_support, new_support) in enumerate(zip(old, new, strict=True)):
            if added := new_support & ~old_support:
                return start + added.bit_length() - 1, output
    return None


def _propagate_marks(netlist: Netlist, input_marks: Iterable[int]) -> list[int]:
    """Return, by signal, the OR of the marks of the inputs that reach it."""
    marks = list(input_marks)
    for _, fanins in netlist.nodes:
        mark = 0
        for fanin in fanins:
            mark |= marks[fanin]
        marks.append(mark)
    return marks


def find_new_unknown(source: Netlist, result: Netlist) -> int | None:
    """Return an output that is known in `source` and is not the same in `result`, on a ternary row.

    Up to `MAX_ENUMERATED_INPUTS` inputs that covers all rows. Above, it is a sample.
    """
    for inputs, row_mask in _iter_ternary_batches(source.inputs, max(len(source.nodes), len(result.nodes))):
        old, new = (_simulate_ternary(one, inputs, row_mask) for one in (source, result))
        cares = [row_mask] * len(old)
        if source.dont_cares:
            cares = [zeros for zeros, _ in _simulate_ternary(source.dont_cares, inputs, row_mask)]
        for output, ((old0, old1), (new0, new1), care) in enumerate(zip(old, new, cares, strict=True)):
            if (old0 & ~new0 | old1 & ~new1) & care:
                return output
    return None


def _iter_ternary_batches(input_count: int, node_count: int) -> Iterator[tuple[list[_Rails], int]]:
    if input_count > MAX_ENUMERATED_INPUTS:
        generator, row_mask, rails = random.Random(0), (1 << SAMPLED_ROWS) - 1, []
        for _ in range(input_count):
            value, unknown, rows = generator.getrandbits(SAMPLED_ROWS), generator.getrandbits(SAMPLED_ROWS), 0
            for _ in range(7):  # each eighth of the rows has half as many unknowns as the next
                rows = rows << SAMPLED_ROWS // 8 | (1 << SAMPLED_ROWS // 8) - 1
                unknown &= generator.getrandbits(SAMPLED_ROWS) | ~rows
            rails.append((row_mask & ~value & ~unknown, value & ~unknown))
        yield rails, row_mask
        return
    inner_count = max(count for count in range(input_count + 1) if 3**count * node_count <= _MAX_BATCH_BITS)
    row_mask = (1 << 3**inner_count) - 1
    for outer in itertools.product([(0, 0), (row_mask, 0), (0, row_mask)], repeat=input_count - inner_count):
        yield [*enumerate_ternary_rails(inner_count), *outer], row_mask


def _simulate_ternary(netlist: Netlist, inputs: Sequence[_Rails], row_mask: int) -> list[_Rails]:
    """Each gate is known where all values of its unknown fanins agree. A mux is its ANDs and its OR."""
    signals = list(inputs)

    def evaluate_table(table: int, fanins: Sequence[int], is_pessimistic: bool = False) -> _Rails:
        if table in (0, (1 << (1 << len(fanins))) - 1):
            return (0, row_mask) if table else (row_mask, 0)
        high, low = divmod(table, 1 << (1 << len(fanins) - 1))
        (low0, low1), (select0, select1) = evaluate_table(low, fanins[:-1]), signals[fanins[-1]]
        if low == high:
            return low0, low1
        high0, high1 = evaluate_table(high, fanins[:-1])
        ones = select0 & low1 | select1 & high1 | (0 if is_pessimistic else low1 & high1)
        return select0 & low0 | select1 & high0 | low0 & high0, ones

    for gate, fanins in netlist.nodes:
        if gate.arity == 2 and gate.table.bit_count() & 1:  # an AND with inverters: the common case
            inverted = gate.table.bit_count() >> 1
            row = (gate.table ^ 15 * inverted).bit_length() - 1
            a, b = signals[fanins[0]], signals[fanins[1]]
            on_row, off_row = a[row & 1] & b[row >> 1], a[~row & 1] | b[~row >> 1 & 1]
            signals.append((on_row, off_row) if inverted else (off_row, on_row))
        else:
            signals.append(evaluate_table(gate.table, fanins, gate.name == "mux"))
    return [signals[output] for output in netlist.outputs]


def find_changed_clock_output(source: Netlist, result: Netlist) -> int | None:
    """Return an output whose gates differ, among the asynchronous pins and the outputs of clocks."""
    clock_marks = _propagate_marks(source, _mark_clock_inputs(source))
    outputs = {*source.asynchronous_outputs, *(i for i, one in enumerate(source.outputs) if clock_marks[one])}
    outputs.update(i for i in range(source.ports[1]) if re.fullmatch(_CLOCK_NAME, source.output_names[i]))
    images: dict[int, int] = {}  # a one-to-one map of the gates, which compares their sharing too
    for output in sorted(outputs):
        pairs = [(source.outputs[output], result.outputs[output])]
        for old, new in pairs:
            if old in images or min(old, new) < source.inputs:
                if images.get(old, old) != new or (old < source.inputs) != (new < source.inputs):
                    return output
                continue
            (gate, fanins), (new_gate, new_fanins) = (
                source.nodes[old - source.inputs],
                result.nodes[new - source.inputs],
            )
            if gate != new_gate:
                return output
            images[old] = new
            pairs += zip(fanins, new_fanins, strict=True)
    return None if len(set(images.values())) == len(images) else min(outputs)


def _mark_clock_inputs(netlist: Netlist) -> list[bool]:
    """Return whether each input is a clock, as the manual defines one."""
    supports = []
    for signal in {netlist.outputs[output] for output in netlist.clock_outputs}:
        queue, seen = [signal], {signal}
        for one in queue:
            fanins = set(netlist.nodes[one - netlist.inputs][1]) - seen if one >= netlist.inputs else set()
            queue += fanins
            seen |= fanins
        supports.append({one for one in seen if one < netlist.inputs})
    ports = set(range(netlist.ports[0]))
    certain = {index for index in ports if re.fullmatch(_CLOCK_NAME, netlist.input_names[index])}
    certain.update(*(support for support in supports if len(support) == 1))
    clocks = certain.union(*(support & ports or support for support in supports if not support & certain))
    return [index in clocks for index in range(netlist.inputs)]


def is_same_composition(
    wholes: Sequence[Netlist], parts: Sequence[Netlist], boundary: Sequence[int], outputs: Sequence[int]
) -> bool:
    """Whether `outputs` of each of `wholes` are those of its part, by structural hashing.

    A part's inputs are those of the wholes, and then the signals `boundary` of the first whole.
    """
    logic = EquivalenceChecker(wholes[0].inputs)
    signals = logic.add_signals(wholes[0], logic.inputs)
    inputs = [*logic.inputs, *(signals[signal] for signal in boundary)]
    for whole, part in zip(wholes, parts, strict=True):
        whole_outputs, part_signals = logic.add_netlist(whole), logic.add_signals(part, inputs)
        if [whole_outputs[output] for output in outputs] != [part_signals[one] for one in part.outputs]:
            return False
    return True

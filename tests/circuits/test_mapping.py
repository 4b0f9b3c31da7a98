import itertools
import random
import re
from dataclasses import replace

import pytest
from cell_libraries import GENLIB, TEST_LIBRARY, create_random_network, list_library_files

from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.mapping.initial.covering import map_to_cells, map_to_luts
from cgpkit.circuits.networks.builder import Builder
from cgpkit.circuits.networks.cells import Cell, create_lut
from cgpkit.circuits.networks.network import AND, XOR, Network
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.verification.mapping import prove_mapping
from cgpkit.circuits.verification.timing import analyze_timing, choose_constraints
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.xdist_group("mapping")


def simulate_ternary(network, inputs):
    """Return the set of possible values of each literal, gate by gate, given those of the inputs."""
    values = [{0}, {1}]
    for options in inputs:
        values += [options, {1 - value for value in options}]
    for gate_type, left, right in network.gates:
        pairs = itertools.product(values[left ^ gate_type & 1], values[right ^ gate_type >> 1 & 1])
        options = {(a ^ b if gate_type & XOR else a & b) ^ gate_type >> 2 & 1 for a, b in pairs}
        values += [options, {1 - value for value in options}]
    return values


def tabulate_network(network):
    rows = range(1 << network.input_count)
    patterns = [[{row >> index & 1} for index in range(network.input_count)] for row in rows]
    values = [simulate_ternary(network, pattern) for pattern in patterns]
    return [sum(min(values[row][output]) << row for row in rows) for output in network.outputs]


def list_supports(input_count, fanin_lists):
    supports = [{index} for index in range(input_count)]
    for fanins in fanin_lists:
        supports.append(set().union(*(supports[fanin] for fanin in fanins if fanin >= 0)))
    return [*supports, set()]  # the constant has the index -1


def check_mapping(network, mapping):
    """Check the function, the proof, the paths and the unknowns."""
    netlist = mapping.netlist
    assert netlist.columns() == tabulate_network(network)
    assert prove_mapping(network, *mapping)
    old = list_supports(netlist.inputs, [(left // 2 - 1, right // 2 - 1) for _, left, right in network.gates])
    new = list_supports(netlist.inputs, [fanins for _, fanins in netlist.nodes])
    pairs = list(zip(netlist.outputs, network.outputs, strict=True))
    assert all(new[signal] <= old[literal // 2 - 1] for signal, literal in pairs)
    generator = random.Random(0)
    for _ in range(20):
        values = generator.choices([{0}, {1}, {0, 1}], k=netlist.inputs)
        expected = simulate_ternary(network, values)
        for gate, fanins in netlist.nodes:
            values.append({gate.value(*row) & 1 for row in itertools.product(*(values[f] for f in fanins))})
        assert all(values[signal] <= expected[literal] for signal, literal in pairs)


def build_multiplier(width):
    builder = Builder(2 * width)
    sums = [0] * (2 * width)
    for row in range(width):
        carry = 0
        for column in range(width):
            product = builder.and_(builder.inputs[row], builder.inputs[width + column])
            half_sum = builder.xor(sums[row + column], product)
            generate = builder.and_(sums[row + column], product)
            sums[row + column] = builder.xor(half_sum, carry)
            carry = builder.or_(generate, builder.and_(half_sum, carry))
        sums[row + width] = carry
    return builder.build_network(sums)


@pytest.fixture(scope="module")
def library():
    return read_libraries(TEST_LIBRARY)


@pytest.mark.parametrize("lut_size", [2, 3, 4, 6])
def test_lut_mapping_preserves_function_paths_and_unknowns(lut_size):
    for seed in range(20):
        network = create_random_network(seed, 7, 4 * seed)
        mapping = map_to_luts(network, lut_size, minimize_depth=seed % 2 == 0)
        check_mapping(network, mapping)
        assert all(gate.arity <= lut_size for gate, _ in mapping.netlist.nodes)


@pytest.mark.parametrize(
    ("name", "dont_use"),
    [
        ("test", []),
        ("test", ["XOR*", "BUF*", "TIE*", "NOR*", "AND*"]),
        ("sg13g2", []),
        ("asap7", []),
    ],
)
def test_cell_mapping_preserves_function_paths_and_unknowns(name, dont_use, request):
    library = read_libraries(list_library_files(name, request), dont_use)
    constraints = choose_constraints(library)
    for seed in range(12):
        network = create_random_network(seed, 7, 8 * seed)
        mapping = map_to_cells(
            network, library, constraints, minimize_delay=seed % 2 == 0, use_tie_cells=True
        )
        check_mapping(network, mapping)
        nodes = mapping.netlist.nodes
        assert all(gate in library.usable_cells or (dont_use and not fanins) for gate, fanins in nodes)
        assert not analyze_timing(mapping.netlist, constraints).violations


def test_genlib_library_is_mapped(tmp_path):
    (tmp_path / "cells.genlib").write_text(GENLIB)
    library, network = read_libraries(tmp_path / "cells.genlib"), build_multiplier(3)
    check_mapping(network, map_to_cells(network, library, choose_constraints(library)))


@pytest.mark.parametrize("network", [Network(0, (), (1, 0)), Network(2, (), ()), Network(1, (), (2, 3, 3))])
def test_network_without_gates(network, library):
    for mapping in (map_to_luts(network, 4), map_to_cells(network, library, choose_constraints(library))):
        assert mapping.netlist.columns() == tabulate_network(network)


def test_known_optimal_covers(library):
    builder = Builder(16)
    tree = builder.build_network([builder.and_all(builder.inputs)])
    netlist = map_to_luts(tree, 4).netlist
    assert (netlist.gates, netlist.depth) == (5, 2)
    builder = Builder(3)
    a, b, c = builder.inputs
    network = builder.build_network([builder.or_(a, builder.and_(b, c)) ^ 1])
    netlist = map_to_cells(network, library, choose_constraints(library), minimize_delay=False).netlist
    assert [gate.name for gate, _ in netlist.nodes] == ["AOI21_X1"]
    assert netlist.columns() == [~(get_input_columns(3)[0] | 0b11000000) & 255]


def test_depth_limit_trades_levels_for_luts():
    network = build_multiplier(8)
    shallowest = map_to_luts(network, 6).netlist
    smallest = map_to_luts(network, 6, minimize_depth=False).netlist
    assert shallowest.depth < smallest.depth and smallest.gates < shallowest.gates
    assert map_to_luts(network, 6, max_depth=shallowest.depth + 1).netlist.depth <= shallowest.depth + 1
    with pytest.raises(InputError, match=f"max_depth is 2, .* has {shallowest.depth} levels"):
        map_to_luts(network, 6, max_depth=2)


def test_delay_objective_trades_area_for_delay(library):
    network, constraints = build_multiplier(8), choose_constraints(library)
    fast, small = (
        analyze_timing(map_to_cells(network, library, constraints, minimize_delay=flag).netlist, constraints)
        for flag in (True, False)
    )
    assert fast.delay < small.delay and small.area < fast.area


@pytest.mark.parametrize("dont_use", [[], ["BUF*"]])
@pytest.mark.parametrize("minimize_delay", [True, False])
def test_high_fanout_keeps_capacitance_limits(dont_use, minimize_delay):
    library = read_libraries(TEST_LIBRARY, dont_use)
    gates = ((XOR, 2, 4), *((AND, 1004, 2 * index) for index in range(3, 502)))
    network, constraints = Network(501, gates, tuple(range(1006, 2004, 2))), choose_constraints(library)
    mapping = map_to_cells(network, library, constraints, minimize_delay=minimize_delay)
    assert not analyze_timing(mapping.netlist, constraints).violations
    assert prove_mapping(network, *mapping)


@pytest.mark.parametrize(
    ("dont_use", "load", "message"),
    [
        (["INV*"], 1, "no usable inverter"),
        (["*AND2*", "NOR2*"], 1, "no usable AND, OR, NAND or NOR"),
        ([], 1000, "exceed max_capacitance"),
    ],
)
def test_insufficient_library_is_rejected(dont_use, load, message):
    library = read_libraries(TEST_LIBRARY, dont_use)
    with pytest.raises(InputError, match=re.escape(message)):
        map_to_cells(build_multiplier(2), library, choose_constraints(library, load=load))


@pytest.mark.parametrize("use_cells", [False, True])
def test_proof_rejects_planted_faults(library, use_cells):
    network = build_multiplier(16)
    mapping = map_to_luts(network, 4)
    if use_cells:
        mapping = map_to_cells(network, library, choose_constraints(library))
    netlist, literals = mapping
    assert prove_mapping(network, netlist, literals)
    assert all(isinstance(gate, Cell) == use_cells for gate, _ in netlist.nodes)
    for index in random.Random(0).sample(range(len(literals)), 5):
        gate, fanins = netlist.nodes[index]
        complement = create_lut(gate.table ^ (1 << (1 << gate.arity)) - 1, gate.arity)
        for node in ((complement, fanins), (gate, (int(fanins[0] == 0), *fanins[1:]))):
            faulty = replace(netlist, nodes=(*netlist.nodes[:index], node, *netlist.nodes[index + 1 :]))
            assert not prove_mapping(network, faulty, literals)
    assert not prove_mapping(network, replace(netlist, outputs=netlist.outputs[::-1]), literals)
    assert not prove_mapping(network, netlist, [literals[0] ^ 1, *literals[1:]])
    assert not prove_mapping(network, netlist, literals[1:])

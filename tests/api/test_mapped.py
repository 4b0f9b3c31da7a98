"""`synthesize` with `liberty` and with `lut`."""

import json
import random
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from cell_libraries import GENLIB, TEST_LIBRARY
from netlists import make_random_netlist
from tools import abc_finds_equivalent, run

from cgpkit import Netlist, load_circuit, synthesize, synthesize_front
from cgpkit.circuits.io.formats import read_circuit
from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.mapping import preparation
from cgpkit.circuits.mapping.lut_moves import LutMoveParameters
from cgpkit.circuits.mapping.parameters import LUT_PARAMETERS
from cgpkit.circuits.mapping.passes import WindowPasses
from cgpkit.circuits.mapping.search import MappingSearch
from cgpkit.circuits.mapping.target import CellTarget, LutTarget
from cgpkit.circuits.mapping.view import MappedView
from cgpkit.circuits.mapping.windows import WindowLoader
from cgpkit.circuits.networks.cells import Cell, Lut, create_lut
from cgpkit.circuits.networks.table import TruthTable, get_input_columns
from cgpkit.circuits.optimization.objective import ALL_GUARANTEES, NO_GUARANTEES
from cgpkit.circuits.optimization.windowing.insertion import Patch
from cgpkit.circuits.optimization.windowing.passes import WindowResult
from cgpkit.circuits.verification.preservation import find_new_path, find_new_unknown
from cgpkit.circuits.verification.steps import ProofError
from cgpkit.circuits.verification.timing import analyze_timing, choose_constraints
from cgpkit.runtime.budget import Budget
from cgpkit.runtime.driver import Driver
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.xdist_group("mapping")

GATES = ("and", "or", "nand", "andnot", "ornot", "xor", "not")
CELLS = {"liberty": TEST_LIBRARY}
TARGETS = pytest.mark.parametrize("target", [CELLS, {"lut": 4}], ids=["cells", "luts"])
GATED_CLOCK = """.model gated
.inputs clk e0 e1 a b
.outputs q y
.names e0 e1 both\n11 1\n.names clk both gated\n11 1
.names a b n0\n11 1\n.names a b n1\n10 1\n.names n0 n1 d\n00 0
.names both d y\n11 1
.latch d q re gated 0
.end
"""


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_logic(inputs, seed=1):
    return make_random_netlist(seed, inputs, nodes=16 * inputs, outputs=2 * inputs, gates=GATES)


def make_mapped(inputs, target):
    return synthesize(make_logic(inputs), **target, preserve="timing", max_evaluations=0).netlist


def synthesize_briefly(source, evaluations=300_000, **options):
    return synthesize(
        source, **{"preserve": "timing,paths", "seed": 1} | options, max_evaluations=evaluations
    )


def assert_equivalent(first, second):
    first.save("first.aig")
    second.save("second.aig")
    assert abc_finds_equivalent("cec -n first.aig second.aig")


@pytest.mark.parametrize("inputs", [6, 12, 30])
def test_cells_shrink_within_the_delay_of_the_input(inputs):
    source, library = make_mapped(inputs, CELLS), read_libraries(TEST_LIBRARY)
    result = synthesize_briefly(source, **CELLS)
    before, after = (analyze_timing(one, choose_constraints(library)) for one in (source, result.netlist))
    assert (result.initial_area, result.initial_delay) == (before.area, before.delay)
    assert (result.area, result.delay) == (after.area, after.delay)
    assert after.area < 0.95 * before.area and after.delay <= before.delay + 1e-6 and not after.violations
    assert {gate for gate, _ in result.netlist.nodes if isinstance(gate, Cell)} <= set(library.usable_cells)
    assert find_new_path(source, result.netlist) is None
    assert_equivalent(source, result.netlist)


@pytest.mark.parametrize(("inputs", "size"), [(7, 3), (12, 6), (30, 4), (30, 5)])
def test_luts_shrink_within_the_levels_of_the_input(inputs, size):
    source = make_mapped(inputs, {"lut": size})
    result = synthesize_briefly(source, lut=size)
    assert result.luts == result.netlist.gates < source.gates and result.depth <= source.depth
    assert all(
        isinstance(gate, Lut) and gate.arity <= size for gate, _ in result.netlist.nodes if not gate.is_wire
    )
    assert find_new_path(source, result.netlist) is None
    assert_equivalent(source, result.netlist)


def test_repacking_alone_fills_the_luts_of_a_chain():
    """A carry chain of 21 inputs in five 5-LUTs. No two of them merge until spare pins have moved."""
    carry, a, b, c, d = get_input_columns(5)
    stage = create_lut((carry & a | b) & c | d, 5)
    nodes = [(stage, (20 + index, *range(4 * index, 4 * index + 4))) for index in range(5)]
    source = Netlist([f"x{index}" for index in range(21)], ["y"], nodes, [25])
    moves = LutMoveParameters(repack_probability=1, narrow_repack_probability=1)
    target = LutTarget(6, None, replace(LUT_PARAMETERS, lut_moves=moves))
    result = Driver(Budget(100_000)).run(MappingSearch(source, target, ALL_GUARANTEES, None, seed=1))
    assert (source.gates, result.luts) == (5, 4)
    assert_equivalent(source, result.netlist)


@pytest.mark.parametrize(("inputs", "size", "max_luts"), [(8, 6, 5), (7, 6, 3), (6, 4, 7), (7, 5, 7)])
def test_a_rom_takes_no_more_luts_than_its_shannon_expansion(inputs, size, max_luts):
    generator = random.Random(1)
    columns = [generator.getrandbits(1 << inputs) for _ in range(3)]
    ones = (1 << (1 << inputs)) - 1
    table = TruthTable(
        inputs, [ones, *columns, 0, columns[0], columns[1] ^ ones, get_input_columns(inputs)[2]]
    )
    source = synthesize(table, lut=size, max_evaluations=0).netlist
    result = synthesize_briefly(source, 400 * source.gates, lut=size, preserve="paths,unknowns")
    assert result.luts <= 3 * max_luts + 1 and result.netlist.columns() == list(table.columns)


@pytest.mark.parametrize(("target", "inputs"), [(CELLS, 7), (CELLS, 20), ({"lut": 4}, 20)])
def test_default_keeps_unknowns_from_gates_to_a_mapping(target, inputs):
    source = make_logic(inputs)
    result = synthesize_briefly(source, **target, preserve=None)
    assert result.preserved == ("timing", "paths", "unknowns") and result.cost < result.initial_cost
    assert find_new_unknown(source, result.netlist) is None
    assert_equivalent(source, result.netlist)


def test_a_table_has_no_delay_limit_and_a_full_adder_is_two_luts():
    result = synthesize_briefly(lambda a, b, c: (a ^ b ^ c, a + b + c > 1), 5000, lut=3)
    assert (result.luts, result.max_depth, result.preserved) == (2, None, ())
    result = synthesize_briefly("mult3", **CELLS)
    assert result.max_delay is None and result.netlist.to_table() == load_circuit("mult3")


def test_a_tighter_limit_is_met_and_costs_area():
    smallest = synthesize_briefly("add3", **CELLS)
    delays = [round(factor * smallest.delay) for factor in (0.8, 1.1)]
    front = synthesize_front(
        smallest.netlist,
        **CELLS,
        preserve="paths",
        max_delay=delays,
        max_evaluations=600_000,
        seed=1,
        output="m.v",
    )
    tight, loose = front.points
    assert tight.delay <= front.bounds[0] and loose.area < tight.area
    assert Path(f"m_ps{front.bounds[0]:g}.v").exists() and "delay (ps)" in Path("m_front.svg").read_text()
    assert Path("m_front.csv").read_text().startswith("bound,gates,area,delay,evaluations,seed\n")
    assert "before the search" in repr(front)


def test_a_front_goes_on_after_limits_that_it_cannot_meet(cli):
    """1 ps is refused at once, and the other limit after a search that has no evaluations."""
    source = make_mapped(6, CELLS)
    source.save("mapped.blif")
    delay = round(analyze_timing(source, choose_constraints(read_libraries(TEST_LIBRARY))).delay)
    command = ("synth", "mapped.blif", "--liberty", TEST_LIBRARY, "--max-evaluations", 0, "-o", "m.v")
    outcome = cli(*command, "--max-delay", f"1,{delay - 5},{delay + 5}", "--json")
    report = json.loads(outcome.out)
    assert report["unmet_bounds"] == [1, delay - 5] and not report["interrupted"]
    assert [point["bound"] for point in report["front"]] == [delay + 5] and outcome.err.count("omits") == 2
    assert {path.name for path in Path().glob("m_*")} == {f"m_ps{delay + 5}.v", "m_front.csv", "m_front.svg"}
    assert "unmet     1 ps\n" in cli(*command, "--max-delay", f"1,{delay + 5}").out
    with pytest.raises(InputError, match="Raise max_delay or time"):
        synthesize_front(source, **CELLS, max_delay=[1, delay - 5], max_evaluations=0)


def test_an_error_bound_can_meet_less_than_half_of_the_exact_delay():
    limit = 0.45 * synthesize("mult4", **CELLS, max_delay=10**6, max_evaluations=0).delay
    assert synthesize_briefly("mult4", **CELLS, max_error=64, max_delay=limit).delay <= limit


def test_an_error_bound_saves_area():
    exact, approximate = (synthesize_briefly("mult4", **CELLS, max_error=bound) for bound in (None, 16))
    assert approximate.area < 0.7 * exact.area and 0 < approximate.errors.worst <= 16
    columns = approximate.netlist.columns()
    products = [sum((column >> row & 1) << bit for bit, column in enumerate(columns)) for row in range(256)]
    assert max(abs(product - (row >> 4) * (row & 15)) for row, product in enumerate(products)) <= 16


def test_an_overloaded_input_still_shrinks_and_gets_no_worse():
    source, library = make_mapped(30, CELLS), read_libraries(TEST_LIBRARY)
    load = 1.5 * library.get_cell("INV_X1").max_capacitance
    result = synthesize_briefly(source, 100_000, **CELLS, load=load)
    before, after = (
        sum(
            one.load - one.limit
            for one in analyze_timing(netlist, choose_constraints(library, load=load)).violations
        )
        for netlist in (source, result.netlist)
    )
    assert result.area < result.initial_area and after <= before and before > 0


def test_dont_use_and_genlib():
    result = synthesize_briefly(make_logic(6), **CELLS, dont_use=["XOR*", "AOI21_X1"])
    assert not {gate.name for gate, _ in result.netlist.nodes} & {"XOR2_X1", "AOI21_X1", "NOR3_X1"}
    Path("cells.genlib").write_text(GENLIB)
    result = synthesize_briefly("add2", liberty="cells.genlib")
    assert {gate.name for gate, _ in result.netlist.nodes} <= {"inv", "nand", "nor2", "aoi"}


@TARGETS
def test_clock_gates_stay_separate(target):
    Path("gated.blif").write_text(GATED_CLOCK)
    result = synthesize_briefly("gated.blif", 20_000, **target, output="small.blif")
    netlist = result.netlist
    gate, fanins = netlist.nodes[netlist.outputs[netlist.clock_outputs[0]] - netlist.inputs]
    assert result.protected_gates >= 2 and gate.arity <= 2 and max(fanins) >= netlist.inputs
    assert netlist.columns() == load_circuit("gated.blif").columns()


@TARGETS
@pytest.mark.parametrize("inputs", [6, 30])
def test_a_result_depends_only_on_the_seed_and_the_evaluations(target, inputs):
    source = make_logic(inputs)
    expected = synthesize_briefly(source, 200_000, **target, jobs=1)
    synthesize_briefly(source, 90_000, **target, checkpoint="saved")
    resumed = synthesize_briefly(source, 200_000, **target, jobs=2, checkpoint="saved")
    repeated = synthesize_briefly(source, expected.evaluations, **target)
    assert resumed.netlist == expected.netlist == repeated.netlist


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda gates: gates[0].__setitem__(2, 10**6), "is damaged"),
        (lambda gates: gates[0].__setitem__(0, "lut9_0"), "is damaged"),
        (lambda gates: [gate.__setitem__(1, "1") for gate in gates if len(gate) > 2], "does not implement"),
    ],
)
def test_a_damaged_checkpoint_is_refused(damage, message):
    source = make_mapped(30, {"lut": 4})
    synthesize_briefly(source, 0, lut=4, checkpoint="saved")
    with pytest.raises(InputError, match="has lut=4"):
        synthesize_briefly(source, lut=5, checkpoint="saved")
    with zipfile.ZipFile("saved") as archive:
        header = json.loads(archive.read("header.json")) | {"snapshots": {}}
    damage(header["state"]["current"]["gates"])
    with zipfile.ZipFile("saved", "w") as archive:
        archive.writestr("header.json", json.dumps(header))
    with pytest.raises(InputError, match=message):
        synthesize_briefly(source, lut=4, checkpoint="saved")


def test_command_writes_files_that_other_tools_read(cli):
    make_mapped(6, CELLS).save("mapped.blif")
    options = ("--preserve", "timing,paths", "--max-evaluations", 50_000, "--seed", 1)
    outcome = cli(
        "synth", "mapped.blif", "--liberty", TEST_LIBRARY, "--load", 20, "-o", "small.v", *options, "--json"
    )
    report = json.loads(outcome.out)
    assert report["area"] < report["initial_area"] and report["delay"] <= report["initial_delay"] + 1e-6
    statistics = run("yosys", "-p", f"read_verilog small.v; stat -liberty {TEST_LIBRARY}")
    assert float(statistics.split("Chip area for")[1].split(":")[1].split()[0]) == pytest.approx(
        report["area"]
    )
    outcome = cli("synth", "mult3", "--lut", 4, "-o", "luts.blif", *options)
    assert f"-> {read_circuit('luts.blif', lut_size=4).gates} (lut4)" in outcome.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lut": 7}, "lut must be"),
        ({"lut": 4, **CELLS}, "lut cannot be combined with liberty"),
        ({"gates": "aig", "lut": 4}, "gates cannot be combined with lut"),
        ({"max_depth": 3, **CELLS}, "max_depth cannot be combined"),
        ({"max_delay": [400, 500], **CELLS}, "synthesize_front takes several"),
        ({"max_delay": 100}, "max_delay needs liberty"),
        ({"max_delay": 1, **CELLS}, "delay 1 ps is out of reach"),
        ({"driving_cell": "BUF_X9", **CELLS}, "BUF_X9"),
        ({"dont_use": "INV*", **CELLS}, "no usable inverter"),
        ({"output": "out.aig", **CELLS}, "only .v and .blif"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        synthesize("mult3", **options)


@pytest.mark.parametrize("inputs", [6, 30])
def test_a_wrong_window_is_caught(monkeypatch, inputs):
    def export_wrongly(self, window, export_patch=WindowLoader.export_patch):
        patch = export_patch(self, window)
        return patch._replace(replacements=patch.replacements[::-1])

    source = make_mapped(inputs, {"lut": 4})
    monkeypatch.setattr(WindowLoader, "export_patch", export_wrongly)
    with pytest.raises(ProofError, match="a window changed its function"):
        synthesize_briefly(source, lut=4, output="out.blif")
    assert not Path("out.blif").exists()


def test_only_the_patch_that_makes_a_path_late_is_rejected():
    """That patch creates no node: it replaces signal 5 by the equal but deeper signal 7."""
    and_, or_, xor = (create_lut(table, 2) for table in (0b1000, 0b1110, 0b0110))
    nodes = [(and_, (0, 1)), (and_, (1, 0)), (and_, (6, 0)), (xor, (5, 2)), (or_, (3, 4)), (or_, (4, 3))]
    source = Netlist(list("abcde"), list("wxyz"), nodes, [8, 7, 9, 10])
    view = MappedView.from_netlist(source, LutTarget(4, None).create_technology(source, ()))
    passes = WindowPasses(view, 2, NO_GUARANTEES, 0, 1, LUT_PARAMETERS)
    late_output, deep_literal, first_or, second_or = view.outputs.tolist()
    shallow_node = int(view.fanin_rows[late_output // 2 - view.first_gate, 0]) // 2
    patches = [
        Patch(view.node_count, [], [shallow_node], [deep_literal], gain=2),
        Patch(view.node_count, [], [second_or // 2], [first_or], gain=1),
    ]
    members = range(view.first_gate, view.node_count)
    results = [WindowResult(patch, passes._prove_patch(patch, members, None)) for patch in patches]
    inserted = passes._insert_results(results)
    assert (inserted.area, inserted.delay) == (5, 2) and inserted.outputs[2] == inserted.outputs[3]


def test_a_wrong_first_mapping_is_caught(monkeypatch):
    def join_wrongly(self, mapped, join_logic=preparation.SplitNetlist.join_logic):
        netlist = join_logic(self, mapped)
        gate, fanins = netlist.nodes[-1]
        inverted = create_lut(gate.table ^ (1 << (1 << gate.arity)) - 1, gate.arity)
        return replace(netlist, nodes=(*netlist.nodes[:-1], (inverted, fanins)))

    monkeypatch.setattr(preparation.SplitNetlist, "join_logic", join_wrongly)
    with pytest.raises(ProofError):
        synthesize_briefly(make_logic(30), 0, lut=4)


def test_a_fault_in_the_timer_cannot_give_a_late_result(monkeypatch):
    """The search is made to ignore the outputs' loads, which the independent timer does not."""

    def create_wrongly(self, *arguments, create_technology=CellTarget.create_technology):
        technology = create_technology(self, *arguments)
        technology.output_loads[:] = 0
        return technology

    source = make_mapped(6, CELLS)
    monkeypatch.setattr(CellTarget, "create_technology", create_wrongly)
    with pytest.raises(ProofError, match="timer"):
        synthesize_briefly(source, **CELLS, load=40)


def test_registers_adders_and_instance_names_survive(cli):
    Path("top.v").write_text("""
        module top(input clk, rst_n, a, b, c, output q, s, y, z);
          wire n0, n1, n2, n3, carry, clock;
          BUF_X4 clock_buffer (.A(clk), .Y(clock));
          INV_X4 u0 (.A(a), .Y(n0));
          INV_X4 u1 (.A(n0), .Y(n1));
          FA_X1 adder (.A(n1), .B(b), .CI(c), .S(s), .CO(carry));
          NAND2_X4 u2 (.A(carry), .B(q), .Y(n2));
          INV_X4 u3 (.A(n2), .Y(n3));
          DFFR_X1 state (.CK(clock), .RN(rst_n), .D(n3), .Q(q));
          BUF_X4 u4 (.A(a), .Y(y));
          BUF_X4 u5 (.A(a), .Y(z));
        endmodule""")
    run("yosys", "-V")
    result = synthesize_briefly("top.v", 50_000, **CELLS, output="small.v")
    text = Path("small.v").read_text()
    assert result.area < result.initial_area and result.delay <= result.initial_delay + 1e-6
    assert (
        all(f" {name} " in text for name in ("clock_buffer", "adder", "state")) and text.count("FA_X1") == 1
    )
    assert len({*result.netlist.outputs[2:4], 2}) == 3
    assert_equivalent(
        *(
            Netlist(one.input_names, one.output_names, one.nodes, one.outputs)
            for one in (load_circuit("top.v", **CELLS), result.netlist)
        )
    )


def test_a_clock_buffer_before_a_port_keeps_its_name():
    Path("top.v").write_text("""
        module top(input clk, rst_n, a, output q, forwarded);
          BUF_X4 port_buffer (.A(clk), .Y(forwarded));
          DFFR_X1 state (.CK(clk), .RN(rst_n), .D(a), .Q(q));
        endmodule""")
    run("yosys", "-V")
    synthesize_briefly("top.v", 0, **CELLS, output="small.v")
    assert "BUF_X4 port_buffer " in Path("small.v").read_text()


@pytest.mark.parametrize(("attribute", "is_removable"), [("", True), ("(* dont_touch *)", False)])
def test_delay_cells_and_black_boxes_get_a_warning(cli, attribute, is_removable):
    Path("cells.lib").write_text(Path(TEST_LIBRARY).read_text().replace("BUF_X4", "DLY_X4"))
    Path("top.v").write_text(f"""
        (* blackbox *) module ram(input address, output data); endmodule
        module top(input a, b, output y, z);
          wire address;
          {attribute} DLY_X4 hold (.A(a), .Y(y));
          INV_X4 decoder (.A(b), .Y(address));
          ram memory (.address(address), .data(z));
        endmodule""")
    run("yosys", "-V")
    messages = cli("synth", "top.v", "--liberty", "cells.lib", "--max-evaluations", 0).err
    assert ("1 delay cell may be removed" in messages) == is_removable and "has 1 black box" in messages


def test_a_checkpoint_of_other_usable_cells_names_dont_use():
    synthesize_briefly("add2", 0, **CELLS, checkpoint="saved")
    with pytest.raises(InputError, match="dont_use"):
        synthesize_briefly("add2", 0, **CELLS, dont_use="XOR*", checkpoint="saved")


def test_the_manuals_record_circuits_are_correct_and_of_the_stated_size(shared):
    docs = Path(__file__).parents[2] / "docs"
    listed = re.findall(
        r"\(\.\./circuits/(\w+)-lut6\.blif\) \| (\d+) / (\d+)", (docs / "benchmarks/mapping.md").read_text()
    )
    assert len(listed) == len(list((docs / "circuits").glob("*.blif"))) > 0
    for case, lut_count, depth in listed:
        netlist = load_circuit(docs / f"circuits/{case}-lut6.blif", lut=6)
        assert (netlist.gates, netlist.depth) == (int(lut_count), int(depth))
        assert all(isinstance(gate, Lut) or gate.is_wire for gate, _ in netlist.nodes)
        if netlist.inputs <= 16:  # the shared data lacks the wide originals
            assert netlist.columns() == load_circuit(shared / f"data/circuits/aig/{case}.aig").columns()

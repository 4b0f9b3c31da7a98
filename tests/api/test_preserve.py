"""`synthesize` keeps a netlist's depth, paths, unknowns and clock gates, and checks that it did."""

import json
import random
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from netlists import REFERENCE_GATES, make_random_netlist
from tools import run, simulate_verilog

from cgpkit import Netlist, synthesize, synthesize_front
from cgpkit.circuits.networks import clocking
from cgpkit.circuits.networks.clocking import LogicRegion
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.networks.registers import Register
from cgpkit.circuits.optimization import preservation, problem
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.optimization.windowing import gate_passes
from cgpkit.circuits.verification.preservation import find_new_path, find_new_unknown, measure_depth
from cgpkit.circuits.verification.refinement import RefinementChecker
from cgpkit.circuits.verification.steps import ProofError, ProofNetwork, prove_merges, prove_window
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.xdist_group("synthesis")

RELEASED = Path(__file__).parents[1] / "released/0.2.0"
BINARY_GATES = ("and", "or", "nand", "andnot", "ornot", "xor", "mux", "not")
X = None


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_netlist(inputs, outputs, registers=(), **gates):
    """`gates` maps each name to a gate and its fanins, such as "and a b", in topological order."""
    signals = [*inputs.split(), *gates]
    words = [text.split() for text in gates.values()]
    nodes = [(GATES[gate], [signals.index(fanin) for fanin in fanins]) for gate, *fanins in words]
    drivers = [signals.index(name) for name in outputs.split()]
    names = [f"{name}_{index}" for index, name in enumerate(outputs.split())]
    return Netlist(inputs.split(), names, nodes, drivers, state=registers)


def simulate_unknowns(netlist, row):
    """A gate is known if every completion of its fanins agrees. A mux is its two ANDs and its OR."""

    def evaluate(name, *operands):
        if name == "mux":
            low, high, select = operands
            return evaluate("or", evaluate("andnot", low, select), evaluate("and", high, select))
        completions = product(*[(0, 1) if operand is X else (operand,) for operand in operands])
        values = {int(REFERENCE_GATES[name](*bits)) for bits in completions}
        return values.pop() if len(values) == 1 else X

    values = list(row)
    for gate, fanins in netlist.nodes:
        values.append(evaluate(gate.name, *(values[fanin] for fanin in fanins)))
    return [values[output] for output in netlist.outputs]


def masks_the_same_unknowns(source, result, rows):
    pairs = (zip(simulate_unknowns(source, row), simulate_unknowns(result, row), strict=True) for row in rows)
    return all(old in (X, new) for outputs in pairs for old, new in outputs)


def list_supports(netlist):
    supports = [{index} for index in range(netlist.inputs)]
    for _, fanins in netlist.nodes:
        supports.append(set().union(*(supports[fanin] for fanin in fanins)))
    return [supports[output] for output in netlist.outputs]


def has_no_new_path(source, result):
    return all(map(set.issubset, list_supports(result), list_supports(source), strict=True))


def make_logic(seed, inputs):
    return make_random_netlist(seed, inputs, nodes=20 * inputs, outputs=3 * inputs, gates=BINARY_GATES)


def make_swap(extra_inputs=0):
    """Two multiplexers, which are smaller with shared XORs, but then pass on the X that is not selected."""
    unused = "".join(f" u{index}" for index in range(extra_inputs))
    return build_netlist(f"s a b{unused}", "y z", y="mux a b s", z="mux b a s")


def make_handshake(extra_inputs=0):
    """`ready` has no path from `valid`, and the smallest equivalent circuits give it one."""
    unused = "".join(f" u{index}" for index in range(extra_inputs))
    return build_netlist(
        f"a b c valid{unused}",
        "ready status accept",
        n0="xnor b c",
        ready="and a n0",
        n1="ornot a valid",
        n2="and b n1",
        status="xor c n2",
        n3="and a b",
        accept="and n3 valid",
    )


def make_gated_clocks():
    """The clock `g2` is `clk` without `g0`, which is one gate less and glitches."""
    return build_netlist(
        "clk e0 e1 d q0 q2",
        "exported y d g0 d g2",
        [Register("re"), Register("re")],
        both="and e0 e1",
        g0="and clk both",
        other="nand e0 e1",
        g2="and clk other",
        first="and clk e0",
        exported="and first e1",
        t0="and both d",
        t1="andnot both d",
        y="or t0 t1",
    )


@pytest.mark.parametrize("gates", ["xaig", "aig", "nand"])
@pytest.mark.parametrize("inputs", [4, 7, 14, 24])
def test_default_result_is_smaller_and_keeps_all_three(inputs, gates):
    source, generator = make_logic(inputs, inputs), random.Random(0)
    result = synthesize(source, gates=gates, max_evaluations=300_000, seed=1)
    assert result.preserved == ("timing", "paths", "unknowns")
    assert result.gates < 0.95 * result.initial_gates and result.depth <= result.initial_depth
    assert has_no_new_path(source, result.netlist)
    rows = [generator.choices((0, 1, X), (4, 4, weight), k=inputs) for weight in (1, 2, 4) * 40]
    assert masks_the_same_unknowns(source, result.netlist, rows)


@pytest.mark.parametrize("extra_inputs", [0, 20])
def test_swap_stays_known_unless_unknowns_are_given_up(extra_inputs):
    source = make_swap(extra_inputs)
    rows = [(*row, *[X] * extra_inputs) for row in product((0, 1, X), repeat=3)]
    kept, free = (
        synthesize(source, preserve=one, max_depth=9, max_evaluations=50_000, seed=1)
        for one in ("unknowns", "none")
    )
    assert masks_the_same_unknowns(source, kept.netlist, rows)
    assert free.gates < kept.gates and not masks_the_same_unknowns(source, free.netlist, rows)


@pytest.mark.parametrize("extra_inputs", [0, 20])
def test_ready_gains_no_path_from_valid(extra_inputs):
    source = make_handshake(extra_inputs)
    kept, free = (
        synthesize(source, preserve=one, max_evaluations=200_000, seed=1) for one in ("paths", "none")
    )
    assert has_no_new_path(source, kept.netlist)
    assert free.gates < kept.gates and not has_no_new_path(source, free.netlist)


@pytest.mark.parametrize("preserve", [None, "none"])
def test_clock_gates_stay_and_other_gates_shrink(preserve):
    source = make_gated_clocks()
    result = synthesize(source, preserve=preserve, max_evaluations=50_000, seed=1)
    assert result.netlist.nodes == source.nodes[:6] and result.netlist.columns() == source.columns()
    assert (result.initial_gates, result.gates, result.protected_gates) == (9, 6, 6)
    assert "6 gates of clocks and asynchronous pins" in repr(result)


def test_logic_after_protected_gates_keeps_the_depth():
    """`y` reads the reset's three levels, so it has only one level left for `a` to `d`."""
    source = build_netlist(
        "clk a b c d e f q",
        "y y clk r2",
        [Register("$_DFF_PP0_")],
        r0="and a b",
        r1="xor r0 c",
        r2="or r1 d",
        n0="and e a",
        n1="and f a",
        n2="or n0 n1",
        y="and r2 n2",
    )
    result = synthesize(source, max_evaluations=50_000, seed=1)
    assert (result.gates, result.depth, result.max_depth, result.protected_gates) == (6, 4, 4, 3)
    assert result.netlist.columns() == source.columns()
    with pytest.raises(InputError, match="stay as they are, and have depth 3"):
        synthesize(source, max_depth=2)


def test_an_enable_of_a_gated_clock_is_not_a_clock():
    source = build_netlist(
        "clk en a q", "y a gated", [Register("re")], gated="and clk en", n0="and en a", y="or n0 en"
    )
    assert synthesize(source, max_evaluations=10_000, seed=1).gates == 1


@pytest.mark.parametrize(
    ("clock", "output", "is_protected"),
    [
        ("CK", "y", True),
        ("a", "clk_out", True),
        ("a", "gclk[0]", True),
        ("ack", "lock", False),
        ("clk_en", "y", False),
    ],
)
def test_a_port_can_be_a_clock_by_its_name(clock, output, is_protected):
    source = build_netlist(f"{clock} en", "y", n0=f"and {clock} en", y=f"and n0 {clock}")
    result = synthesize(
        replace(source, output_names=[output]), preserve="none", max_evaluations=10_000, seed=1
    )
    assert (result.gates, result.protected_gates) == ((2, 2) if is_protected else (1, 0))


@pytest.mark.parametrize("second", ["xor a b", "xnor a b"])
def test_a_multiplexer_between_two_forms_of_one_xor_is_translated(second):
    unused = "".join(f" u{index}" for index in range(20))
    source = build_netlist(
        f"a b s{unused}",
        "y",
        p="and a b",
        q="nor a b",
        first="nor p q",
        second=second,
        y="mux first second s",
    )
    assert synthesize(source, max_evaluations=20_000, seed=1).gates <= 2


def test_gated_clocks_do_not_glitch_in_simulation():
    synthesize(make_gated_clocks(), preserve="none", max_evaluations=50_000, seed=1, output="small.v")
    Path("bench.v").write_text("""
        module bench;
          reg clk = 0; wire exported; integer edges = 0;
          circuit dut(.clk(clk), .e0(1'b1), .e1(1'b1), .d(1'b1), .exported_0(exported));
          always @(posedge exported) edges = edges + 1;
          initial begin #5 clk = 1; #5 clk = 0; #5 $display("%b %b %0d", dut.q0_reg, dut.q2_reg, edges); end
        endmodule""")
    assert simulate_verilog("bench.v", "small.v") == ["1", "x", "1"]


def test_a_parent_module_gains_no_combinational_loop():
    synthesize(make_handshake(), max_evaluations=200_000, seed=1, output="small.v")
    Path("top.v").write_text("""
        module top(input a, b, c, request, output status, accept);
          wire ready;
          circuit block(a, b, c, ready & request, ready, status, accept);
        endmodule""")
    assert "0 problems" in run(
        "yosys", "-p", "hierarchy -top top; flatten; check -assert", "top.v", "small.v"
    )


def test_max_depth_overrides_timing():
    result = synthesize(make_swap(), max_depth=100, preserve="timing", max_evaluations=50_000, seed=1)
    assert result.max_depth == 100 and result.depth > result.initial_depth


def test_tables_and_approximations_preserve_less(cli):
    Path("cubes.pla").write_text(".i 3\n.o 1\n11- 1\n1-1 1\n.e\n")
    for spec in ("add2", "cubes.pla"):
        assert json.loads(cli("synth", spec, "--max-evaluations", 1000, "--json").out)["preserved"] == []
    source = synthesize("mult3", max_evaluations=20_000, seed=1).netlist
    [result] = synthesize_front(source, max_error=[4], max_evaluations=50_000, seed=1).points
    assert result.preserved == ("timing", "paths") and has_no_new_path(source, result.netlist)
    assert result.gates < result.initial_gates and result.depth <= result.initial_depth


def test_dont_cares_are_used_with_unknowns():
    source = replace(build_netlist("a b", "y", y="xor a b"), dont_cares=build_netlist("a b", "y", y="buf b"))
    assert synthesize(source, max_evaluations=10_000, seed=1).gates == 0


def test_summary_and_json_name_what_is_preserved(cli):
    make_swap().save("swap.blif")
    arguments = ("synth", "swap.blif", "--max-evaluations", 1000)
    assert "preserved timing, paths, unknowns\n" in cli(*arguments).out
    assert json.loads(cli(*arguments, "--preserve", "Paths, timing", "--json").out)["preserved"] == [
        "timing",
        "paths",
    ]
    assert "preserved" not in cli(*arguments, "--preserve", "none").out


@pytest.mark.parametrize(
    ("preserve", "message"),
    [("path", "paths"), ("none,timing", "none with other"), ("", "preserve"), (True, "must be a list")],
)
def test_bad_preserve_is_refused(preserve, message):
    with pytest.raises(InputError, match=message):
        synthesize(make_swap(), preserve=preserve)


@pytest.mark.parametrize("inputs", [7, 24])
def test_checkpoint_resumes_exactly_and_only_with_the_same_guarantees(inputs):
    source = make_logic(2, inputs)
    synthesize(source, max_evaluations=40_000, seed=1, checkpoint="saved")
    resumed = synthesize(source, max_evaluations=100_000, checkpoint="saved")
    assert resumed.netlist == synthesize(source, max_evaluations=100_000, seed=1).netlist
    with pytest.raises(InputError, match="has preserve="):
        synthesize(source, preserve="none", checkpoint="saved")


def test_checkpoint_of_0_2_0_resumes_as_none_each_time(caplog):
    options = {
        "gates": "nand",
        "max_depth": 12,
        "checkpoint": shutil.copy(RELEASED / "synth-netlist.checkpoint", "."),
    }
    with pytest.raises(InputError, match="has preserve=None"):
        synthesize(RELEASED / "add3.blif", preserve="paths", **options)
    for preserve in (None, None, "none"):
        caplog.clear()
        result = synthesize(RELEASED / "add3.blif", preserve=preserve, max_evaluations=60_000, **options)
        assert result.preserved == () and "resumes as --preserve none" in caplog.text


def remove_guarantees(monkeypatch):
    """Plant a fault: the search ignores its guarantees, which only the final checks still know."""
    initialize = preservation.Replacement.__init__

    def initialize_wrongly(self, *arguments):
        initialize(self, *arguments)
        self.checked_objective, self.objective = self.objective, Objective(self.objective.library)

    def check(self, logic, merge_and_check=preservation.Replacement.merge_and_check):
        self.objective = self.checked_objective
        return merge_and_check(self, logic)

    monkeypatch.setattr(preservation.Replacement, "__init__", initialize_wrongly)
    monkeypatch.setattr(preservation.Replacement, "merge_and_check", check)


@pytest.mark.parametrize("extra_inputs", [0, 20])
@pytest.mark.parametrize(
    ("make_source", "preserve", "message"),
    [
        (make_swap, "timing", "has depth 3, and the limit is 2"),
        (make_swap, "unknowns", "unknown where it was known"),
        (make_handshake, "paths", "new path from valid to ready"),
    ],
)
def test_a_broken_guarantee_is_caught_before_the_write(
    monkeypatch, make_source, preserve, message, extra_inputs
):
    remove_guarantees(monkeypatch)
    with pytest.raises(ProofError, match=message):
        synthesize(
            make_source(extra_inputs), preserve=preserve, max_evaluations=200_000, seed=1, output="out.v"
        )
    assert not Path("out.v").exists()


def test_a_changed_clock_gate_is_caught_before_the_write(monkeypatch):
    monkeypatch.setattr(clocking, "_find_protected_outputs", lambda _: [])
    with pytest.raises(ProofError, match="must not glitch"):
        synthesize(make_gated_clocks(), max_evaluations=50_000, seed=1, output="out.v")
    assert not Path("out.v").exists()


def test_a_wrong_merge_with_the_protected_gates_is_caught(monkeypatch):
    def merge_wrongly(self, logic, merge_logic=LogicRegion.merge_logic):
        merged = merge_logic(self, logic)
        return replace(merged, outputs=(merged.outputs[0], 1, *merged.outputs[2:]))

    monkeypatch.setattr(LogicRegion, "merge_logic", merge_wrongly)
    with pytest.raises(ProofError, match="changed the function"):
        synthesize(make_gated_clocks(), max_evaluations=1000, seed=1)


def test_a_window_that_loses_an_unknown_is_caught_by_its_proof(monkeypatch):
    def create_binary_chain(objective, chain_class=gate_passes.WindowChain):
        return chain_class(Objective(objective.library))

    monkeypatch.setattr(gate_passes, "WindowChain", create_binary_chain)
    with pytest.raises(ProofError, match="a window changed"):
        synthesize(make_swap(20), preserve="unknowns", max_depth=9, max_evaluations=50_000, seed=1)


@pytest.mark.parametrize("width", [2, 12])
def test_refinement_is_proved_in_one_direction_only(width):
    """Node `plain` is the AND of all inputs. `redundant` is `a & (~a | rest)`, which an X on `a` spoils."""
    gates = [(0, 2 * width + 2 * index if index else 4, 2 * index + 4) for index in range(width - 1)]
    rest = 2 * (width + len(gates))
    gates += [(0, 2, rest), (0, 2, rest + 1), (0, 2, rest + 5)]
    plain, redundant = rest // 2 + 1, rest // 2 + 3
    network = ProofNetwork(width, tuple(gates), (2 * plain, 2 * redundant))
    members = range(redundant + 1)
    assert prove_window(network, members, {}, {redundant: 2 * plain}, checker=RefinementChecker)
    assert prove_window(network, members, {}, {plain: 2 * redundant})
    with pytest.raises(ProofError):
        prove_window(network, members, {}, {plain: 2 * redundant}, checker=RefinementChecker)


def test_a_merge_into_a_more_pessimistic_gate_is_refuted():
    before = ProofNetwork(2, ((0, 2, 5), (0, 2, 7), (0, 2, 4)), (8, 10))
    after = ProofNetwork(2, before.gates[:2], (8, 8))
    assert prove_merges(before, {5: 8}, after) == []
    with pytest.raises(ProofError):
        prove_merges(before, {5: 8}, after, checker=RefinementChecker)


@pytest.mark.parametrize("seed", range(40))
def test_checks_agree_with_the_oracles(seed):
    first, second = (make_random_netlist(2 * seed + index, 3, 5, 1) for index in range(2))
    assert (find_new_path(first, second) is None) == has_no_new_path(first, second)
    simplified = synthesize(first, preserve="none", max_evaluations=2000, seed=1).netlist
    for pair in ((first, simplified), (simplified, first)):
        assert (find_new_unknown(*pair) is None) == masks_the_same_unknowns(
            *pair, product((0, 1, X), repeat=3)
        )
    assert measure_depth(first, "and,not") == first.depth


def test_constructed_circuits_that_break_a_guarantee_are_not_used(monkeypatch):
    """A decision diagram omits the consensus term, which masks an unknown `s`."""
    source = build_netlist("a b s", "y", chosen="mux a b s", both="and a b", y="or chosen both")
    assert synthesize(source, preserve="unknowns", max_evaluations=0, seed=1).gates > 3
    monkeypatch.setattr(problem.TableProblem, "keeps_guarantees", lambda *_: True)
    with pytest.raises(ProofError, match="unknown where it was known"):
        synthesize(source, preserve="unknowns", max_evaluations=0, seed=1)

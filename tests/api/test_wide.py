"""`synthesize` on netlists of more than 16 inputs, and on those with state."""

import json
import math
import signal
from dataclasses import replace
from functools import reduce
from pathlib import Path

import pytest
from netlists import assert_multiplies, make_random_netlist
from tools import abc_finds_equivalent, run, simulate_verilog

from cgpkit import load_circuit, synthesize
from cgpkit.circuits.networks.builder import Builder, strash_netlist
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.optimization.search import create_checkpoint
from cgpkit.circuits.optimization.windowing import gate_passes, passes
from cgpkit.circuits.optimization.windowing.annealing import WindowChain
from cgpkit.circuits.optimization.windowing.gate_passes import WindowingParameters
from cgpkit.circuits.optimization.windowing.partitioning import PartitionParameters, WindowParameters
from cgpkit.circuits.optimization.windowing.search import WindowedSearch
from cgpkit.circuits.verification import steps
from cgpkit.circuits.verification.logic import EquivalenceChecker
from cgpkit.circuits.verification.steps import ProofError
from cgpkit.runtime.budget import Budget
from cgpkit.runtime.driver import Driver, DriverParameters
from cgpkit.utils.errors import InputError

AIG = Objective(Library("aig"))
MACHINE = """
module machine (input clk, input rst_n, input enable, input [7:0] step, output reg [7:0] total, output done);
  reg [1:0] phase;
  assign done = phase == 3;
  always @(posedge clk or negedge rst_n)
    if (!rst_n) begin phase <= 0; total <= 8'h5a; end
    else if (enable) case (phase)
      0: if (step[0]) phase <= 1;
      1: begin total <= total + step; phase <= 2; end
      2: begin total <= total - (step >> 1); phase <= total > step ? 3 : 1; end
      3: phase <= 0;
    endcase
endmodule
"""
BENCH = """
module bench;
  reg clk = 0, rst_n = 1, enable = 0; reg [7:0] step = 0; wire [7:0] total; wire done;
  machine dut (.clk(clk), .rst_n(rst_n), .enable(enable), .step(step), .total(total), .done(done));
  initial begin
    #1 rst_n = 0;
    repeat (1000) begin
      #1 rst_n = $random % 40 != 0; enable = $random % 4 != 0; step = $random;
      #1 $display("%b%b", total, done); clk = 1; #1 clk = 0;
    end
  end
endmodule
"""


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_multiplier(bits=9):
    """An array of full adders of 11 ANDs each, where 7 would do."""
    builder = Builder(2 * bits, use_xor=False)
    total = [0] * (2 * bits)
    for row, a in enumerate(builder.inputs[:bits]):
        carry = 0
        for index, b in enumerate(builder.inputs[bits:], row):
            x, y = total[index], builder.and_(a, b)
            total[index] = builder.xor(builder.xor(x, carry), y)
            carry = builder.or_all([builder.and_(x, y), builder.and_(y, carry), builder.and_(x, carry)])
        total[row + bits] = carry
    return builder.build_netlist(total, name="product")


def make_random_logic(seed):
    return make_random_netlist(seed, inputs=18, nodes=400, outputs=40)


def strip_timing(result):
    return replace(result, search_seconds=0, stop=None)


def test_a_multiplier_gets_the_smallest_full_adders():
    result = synthesize(make_multiplier(), gates="aig", preserve="none", max_evaluations=2_000_000, seed=1)
    assert result.gates <= 81 + 7 * 63 + 3 * 9 + 5 < result.initial_gates
    assert_multiplies(result.netlist)


@pytest.mark.parametrize(
    ("gates", "costs"),
    [
        ("aig", None),
        ("xaig", None),
        ("xaig", {"xor": 4}),
        ("nand", None),
        ("and,xor", None),
        ("or,not", None),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_any_netlist_keeps_its_function_in_any_gates(gates, costs, seed):
    source = make_random_logic(seed)
    result = synthesize(source, gates=gates, costs=costs, max_evaluations=60_000, seed=seed)
    assert result.netlist.columns() == source.columns()
    assert result.cost < result.initial_cost
    if "aig" not in gates:
        assert {gate.name for gate, _ in result.netlist.nodes} <= {*gates.split(","), "true", "false"}
        assert (result.netlist.gates, result.netlist.depth) == (result.gates, result.depth)
    again = synthesize(result.netlist, gates=gates, costs=costs, max_evaluations=3000, seed=seed)
    assert again.cost <= result.cost


def test_windows_use_satisfiability_dont_cares_of_their_tfi(monkeypatch):
    """A chain of multiplexers over decoded states needs no priority: two gates a state, not three."""
    states, buses = 12, 12
    builder = Builder(8 + states * buses, use_xor=False)
    bits, data = builder.inputs[:8], iter(builder.inputs[8:])
    codes = [[bit ^ code >> index & 1 for index, bit in enumerate(bits)] for code in range(5, 256, 21)]
    decoded = [builder.and_all(code[shift % 8 :] + code[: shift % 8]) for shift, code in enumerate(codes)]
    chains = [
        reduce(lambda rest, state: builder.mux(rest, next(data), state), decoded, 0) for _ in range(buses)
    ]
    source = builder.build_netlist(chains)
    monkeypatch.setattr(gate_passes, "find_equivalences", lambda _: None)  # sweeping would find this too

    def optimize_with(kind):
        parameters = WindowingParameters(PartitionParameters(window_kinds=(kind,)))
        return Driver(Budget(150_000)).run(WindowedSearch(source, AIG, seed=1, parameters=parameters))

    with_context = optimize_with(WindowParameters(6, 12, 0.2, 3, tfi_ratio=20, max_side_divisors=20))
    without_context = optimize_with(WindowParameters(6, 12, 0.2, 3))
    assert with_context.gates <= without_context.gates - states * buses // 2
    with_context.save("small.aig")
    source.save("source.aig")
    assert abc_finds_equivalent("cec -n source.aig small.aig")


@pytest.mark.parametrize("gates", ["aig", "nand"])
def test_a_depth_limit_is_kept_or_reached(gates):
    depth = synthesize(make_multiplier(), gates=gates, max_evaluations=0).depth
    result = synthesize(make_multiplier(), gates=gates, max_depth=depth, max_evaluations=200_000, seed=1)
    assert result.depth <= depth and result.gates < result.initial_gates
    builder = Builder(40)
    chain = builder.build_netlist([reduce(builder.and_, builder.inputs)])
    result = synthesize(chain, gates=gates, max_depth=16, max_evaluations=100_000, seed=1)
    assert result.depth <= 16 < 39 <= result.initial_depth
    with pytest.raises(InputError, match="no circuit of depth 4"):
        synthesize(make_multiplier(), gates=gates, max_depth=4, max_evaluations=20_000, output="out.v")
    assert not Path("out.v").exists()


def test_the_result_depends_only_on_the_seed_and_evaluation_count():
    timed = synthesize(make_multiplier(), time=0.15, jobs=3, seed=2)
    counted = synthesize(make_multiplier(), max_evaluations=timed.evaluations, jobs=1, seed=2)
    assert strip_timing(timed) == strip_timing(counted)


def test_a_resumed_search_equals_an_uninterrupted_one():
    for limit in (10, 9000, 31_000, 90_000):
        resumed = synthesize(make_multiplier(), max_evaluations=limit, seed=3, checkpoint="saved")
    assert strip_timing(resumed) == strip_timing(
        synthesize(make_multiplier(), max_evaluations=90_000, seed=3)
    )
    with pytest.raises(InputError, match="has circuit="):
        synthesize(replace(make_multiplier(), outputs=make_multiplier().outputs[::-1]), checkpoint="saved")


def test_the_output_is_saved_periodically_and_ctrl_c_keeps_the_best():
    saved = []

    def interrupt_once_saved(*_):
        if Path("out.aig").exists() and not saved:
            saved.append(load_circuit("out.aig"))
            signal.raise_signal(signal.SIGINT)

    parameters = DriverParameters(output_seconds=0.05)
    driver = Driver(Budget(max_seconds=60), progress=interrupt_once_saved, parameters=parameters)
    result = driver.run(WindowedSearch(make_multiplier(), AIG, seed=1, output="out.aig"))
    assert result.interrupted
    for netlist in (saved[0], load_circuit("out.aig"), result.netlist):
        assert_multiplies(netlist)


@pytest.mark.parametrize("step", ["prove_merges", "prove_window"])
@pytest.mark.parametrize("stop", ["interrupted", "time"])
def test_a_stop_during_a_proof_keeps_the_last_proved_result(monkeypatch, step, stop):
    source, objective, clock = make_random_logic(0), Objective(Library()), [0.0]

    def poll_until_stopped(*arguments, **_):
        if stop == "interrupted":
            signal.raise_signal(signal.SIGINT)
        else:
            clock[0] = math.inf
        while True:
            arguments[-1]()

    monkeypatch.setattr(WindowedSearch, "compile", lambda _: None)
    monkeypatch.setattr(gate_passes, step, poll_until_stopped)
    with create_checkpoint("saved", source, objective.get_identity(), None, None, seed=1) as checkpoint:
        driver = Driver(Budget(max_seconds=600), checkpoint=checkpoint, clock=lambda: clock[0])
        result = driver.run(WindowedSearch(source, objective, seed=1, output="out.blif"))
    assert result.stop == stop
    assert load_circuit("out.blif").columns() == source.columns()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gate_passes, step, getattr(steps, step))
        repeated = synthesize(source, preserve="none", max_evaluations=result.evaluations, seed=1)
        assert strip_timing(result) == strip_timing(repeated)
        resumed = synthesize(source, preserve="none", max_evaluations=20_000, checkpoint="saved")
        assert strip_timing(resumed) == strip_timing(
            synthesize(source, preserve="none", max_evaluations=20_000, seed=1)
        )


def test_an_undecided_merge_is_dropped_and_the_others_are_kept(monkeypatch):
    builder = Builder(18)
    a, b, c, *others = builder.inputs
    triples = [(a, b, c), tuple(others[:3])]
    source = builder.build_netlist(
        [reduce(builder.and_, order) for one in triples for order in (one, one[::-1])]
    )
    options = {"gates": "aig", "max_evaluations": 32, "seed": 1}  # one sweep of 8 gates
    assert synthesize(source, **options).gates == 4
    are_equal, undecided = EquivalenceChecker.are_equal, []

    def leave_first_merge_undecided(logic, pairs, conflicts, gates=None):
        if gates is not None and len(undecided) < len(steps._MERGE_GATE_LIMITS):
            return undecided.append(gates)
        return are_equal(logic, pairs, conflicts, gates or -1)

    monkeypatch.setattr(EquivalenceChecker, "are_equal", leave_first_merge_undecided)
    result = synthesize(source, **options)
    assert result.gates == 6 and result.netlist.columns() == source.columns()


def test_an_incorrect_patch_fails_its_proof(monkeypatch):
    original = WindowChain.export_patch

    def inject_error(chain, window):
        patch = original(chain, window)
        patch.gates[-1][1] ^= 1
        return patch

    monkeypatch.setattr(WindowChain, "export_patch", inject_error)
    with pytest.raises(ProofError, match="window"):
        synthesize(make_multiplier(), max_evaluations=50_000, seed=1, output="out.v")
    assert not Path("out.v").exists()


def test_an_incorrect_merge_fails_its_proof(monkeypatch):
    def inject_error(sweeper):
        sweeper.replacements[-1] = 2 * (len(sweeper.replacements) - 2)

    monkeypatch.setattr(WindowedSearch, "compile", lambda _: None)
    monkeypatch.setattr(gate_passes, "find_equivalences", inject_error)
    with pytest.raises(ProofError, match="differ were merged"):
        synthesize(make_multiplier(), max_evaluations=50_000, seed=1, output="out.v")
    assert not Path("out.v").exists()


def test_an_incorrect_insertion_fails_its_proof(monkeypatch):
    original = passes.insert_patches

    def inject_error(inserter):
        original(inserter)
        inserter.new_gates[3 * (inserter.node_count // 2) + 1] ^= 1

    monkeypatch.setattr(WindowedSearch, "compile", lambda _: None)
    monkeypatch.setattr(passes, "insert_patches", inject_error)
    with pytest.raises(ProofError, match="stitched"):
        synthesize(make_multiplier(), max_evaluations=50_000, seed=1, output="out.v")
    assert not Path("out.v").exists()


@pytest.mark.parametrize("name", ["aig/router.aig", "blif/C432.blif", "aig/adder.aig"])
def test_abc_confirms_the_results_for_public_files(cli, shared, name):
    source = shared / "data/circuits" / name
    outcome = cli("synth", source, "-o", "out.blif", "--max-evaluations", 100_000, "--seed", 1, "--json")
    report = json.loads(outcome.out)
    assert report["gates"] < 0.8 * report["initial_gates"]
    assert abc_finds_equivalent(f"cec -n {source} out.blif")


def test_a_wide_pla_and_a_wide_table_are_taken():
    Path("wide.pla").write_text(
        ".i 30\n.o 1\n" + "".join(f"{'1' * 28}{tail} 1\n" for tail in ("00", "01", "1-"))
    )
    assert synthesize("wide.pla", max_evaluations=50_000, seed=1).gates == 27
    assert synthesize("add9", max_evaluations=50_000, seed=1).gates == 45
    assert synthesize("epar17", max_evaluations=50_000, seed=1).gates == 16


def test_a_state_machine_goes_from_verilog_and_back(cli):
    Path("machine.v").write_text(MACHINE)
    Path("bench.v").write_text(BENCH)
    run("yosys", "-q", "-p", "read_verilog machine.v; synth -flatten -top machine; write_blif machine.blif")
    assert "$_DFFE_PN0P_" in Path("machine.blif").read_text()
    expected = simulate_verilog("bench.v", "machine.v")
    assert len(set(expected)) > 100
    for output in ("small.v", "small.blif"):
        outcome = cli("synth", "machine.blif", "-o", output, "--max-evaluations", 200_000, "--seed", 1)
        assert "bits of state" in outcome.out and "proved equivalent" in outcome.out
    before, after = load_circuit("machine.blif"), load_circuit("small.blif")
    assert after.state == before.state and after.gates < strash_netlist(before).gates
    run("yosys", "-q", "-p", "read_blif -wideports small.blif; write_verilog back.v")
    assert simulate_verilog("bench.v", "small.v") == simulate_verilog("bench.v", "back.v") == expected


def test_a_netlist_above_the_gate_limit_is_refused():
    with pytest.raises(InputError, match="the limit is 1,000"):
        WindowedSearch(make_multiplier(12), AIG, seed=1, parameters=WindowingParameters(max_gates=1000))


def test_a_narrow_circuit_keeps_its_state_too(shared):
    source = shared / "data/circuits/blif/s27.blif"
    result = synthesize(source, max_evaluations=20_000, seed=1, output="out.blif")
    assert result.to_dict()["state_bits"] == 3
    assert abc_finds_equivalent(f"dsec {source} out.blif")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("held.blif -o out.aig", "would lose"),
        ("wide.aig --gates and,or", "cannot express"),
        ("wide.aig --max-error 3", "approximate search takes up to 16"),
        ("wide.aig -o wide.aig", "being read"),
    ],
)
def test_bad_input_is_refused_before_any_search(cli, monkeypatch, arguments, message):
    Path("held.blif").write_text(".model m\n.inputs a c\n.outputs y\n.latch a y re c 0\n.end\n")
    make_multiplier().save("wide.aig")
    monkeypatch.setattr(Driver, "run", None)
    outcome = cli("synth", *arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err

import json
import math
import pickle
import re
import shutil
import signal
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from netlists import compute_oracle_columns, make_integer_table

import cgpkit
from cgpkit.circuits.io import formats
from cgpkit.circuits.io.formats import load_circuit, load_table
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.optimization.population import PopulationSearch
from cgpkit.circuits.optimization.problem import TableProblem
from cgpkit.circuits.optimization.search import create_checkpoint
from cgpkit.circuits.verification.simulation import count_errors
from cgpkit.runtime.budget import Budget
from cgpkit.runtime.driver import Driver, DriverParameters


def synthesize(spec, **options):
    result = cgpkit.synthesize(spec, **{"seed": 1, "jobs": 1, "max_evaluations": 200_000} | options)
    assert count_errors(result.netlist, load_table(spec)) == 0
    return result


def run_with_frequent_writes(max_evaluations, progress, output, checkpoint=None):
    """Synthesize mult4, with every periodic task due after every slice."""
    table, objective = load_table("mult4"), Objective(Library())
    parameters = DriverParameters(0, 0, 0, max_overhead=math.inf)
    with create_checkpoint(checkpoint, table, objective.get_identity(), None, None, seed=1) as opened:
        driver = Driver(Budget(max_evaluations), checkpoint=opened, progress=progress, parameters=parameters)
        return driver.run(PopulationSearch(TableProblem(table, objective), opened.seed, output))


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def full_adder(a, b, carry):
    return a ^ b ^ carry, a + b + carry > 1


def list_gate_names(result):
    return [gate.name for gate, _ in result.netlist.nodes]


@pytest.mark.parametrize(
    ("gates", "minimum"), [("aig", 7), ("xaig", 5), ("nand", 9), ("nor", 9), ("and,or,not", 9)]
)
def test_a_full_adder_reaches_its_known_minimum_size(gates, minimum):
    result = synthesize(full_adder, gates=gates)
    assert result.gates == minimum
    assert (result.netlist.name, result.netlist.input_names) == ("full_adder", ("a", "b", "carry"))
    if gates not in ("aig", "xaig"):
        assert set(list_gate_names(result)) <= set(gates.split(","))
        assert (result.netlist.gates, result.netlist.depth) == (result.gates, result.depth)


def test_costs_choose_the_gates():
    few_ands = synthesize(full_adder, gates="and,xor", costs={"and": 10})
    assert (list_gate_names(few_ands).count("and"), few_ands.cost) == (1, 14)
    assert "xor" not in list_gate_names(synthesize(full_adder, gates="nand,xor", costs={"xor": 5}))


def test_a_monotone_function_needs_no_inverter():
    result = synthesize(lambda a, b, c, d, e: a + b + c + d + e > 2, gates="and,or")
    assert result.gates == 10
    assert set(list_gate_names(result)) == {"and", "or"}


def test_dont_cares_are_used():
    assert synthesize(lambda a, b: None if a and b else a ^ b, gates="aig").gates == 1


def test_depth_can_be_traded_for_gates():
    free, limited = (synthesize("add4", max_depth=depth, max_evaluations=600_000) for depth in (None, 6))
    assert (free.gates, free.depth) == (20, 9)
    assert limited.depth <= 6
    assert 20 < limited.gates < 32


def test_a_depth_that_is_not_reached_writes_nothing(tmp_path):
    with pytest.raises(
        cgpkit.InputError, match="found no circuit of depth 2 or less; the shallowest has depth 4"
    ):
        synthesize("epar4", gates="aig", max_depth=2, output=tmp_path / "out.v")
    assert not list(tmp_path.iterdir())


def test_the_summary_reports_increased_depth():
    result = replace(synthesize("add2", max_evaluations=0), initial_depth=3, depth=5)
    assert "3 -> 5 (it has grown; --max-depth 3" in repr(result)


@pytest.mark.parametrize("gates", ["aig", "xaig", "nand", "and,or,not"])
def test_a_netlist_never_grows(gates):
    small = synthesize("mult3", gates=gates)
    for evaluations in (0, 1000):
        again = synthesize(small.netlist, gates=gates, seed=2, max_evaluations=evaluations)
        assert again.gates <= again.initial_gates == small.gates


@pytest.mark.parametrize("gates", ["aig", "nand"])
@pytest.mark.parametrize(
    "spec",
    [lambda a, b, unused: (0, 1, a, a, 1 - b, a & b, 1 - (a & b)), lambda: 1, cgpkit.TruthTable(2, [])],
    ids=["wires", "no inputs", "no outputs"],
)
def test_trivial_ports_work(spec, gates):
    assert synthesize(spec, gates=gates, max_evaluations=100_000).gates <= 3


def test_reaching_the_lower_bound_ends_the_search():
    result = synthesize("epar8", max_evaluations=10**12)
    assert (result.gates, result.depth, result.stop) == (7, 3, "target")


def test_a_timed_run_is_reproducible_with_another_thread_count():
    timed = synthesize("mult4", max_evaluations=None, time=0.3, jobs=2)
    repeated = synthesize("mult4", max_evaluations=timed.evaluations)
    assert timed.stop == "time"
    assert (repeated.netlist, repeated.evaluations) == (timed.netlist, timed.evaluations)


def test_a_longer_search_is_never_worse_and_survives_restarts():
    results = [synthesize("mult2", gates="aig", max_evaluations=count) for count in (0, 1, 80_000, 1_500_000)]
    sizes = [(result.gates, result.depth) for result in results]
    assert sizes == sorted(sizes, reverse=True)
    assert results[-1].gates == 8


def test_the_output_is_saved_periodically_and_ctrl_c_keeps_the_best(tmp_path):
    path = tmp_path / "best.blif"

    def interrupt_once_saved(*_):
        if path.exists():
            assert count_errors(load_circuit(path), load_table("mult4")) == 0
            signal.raise_signal(signal.SIGINT)

    result = run_with_frequent_writes(10**8, interrupt_once_saved, path)
    assert result.interrupted
    assert synthesize("mult4", max_evaluations=result.evaluations).netlist == result.netlist
    assert pickle.loads(pickle.dumps(result)) == result


def test_ctrl_c_before_the_search_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(PopulationSearch, "compile", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        synthesize("add2", output=tmp_path / "out.v", checkpoint=tmp_path / "saved")
    assert not list(tmp_path.iterdir())
    (tmp_path / "out.v").write_text("an hour's work")
    with pytest.raises(KeyboardInterrupt):
        synthesize("add2", output=tmp_path / "out.v")
    assert (tmp_path / "out.v").read_text() == "an hour's work"


@pytest.mark.parametrize("spec", ["mult3", "mult6"])
def test_a_resumed_search_equals_an_uninterrupted_one(spec, tmp_path):
    for count in (0, 30_000, 170_000, 250_000):
        resumed = synthesize(
            spec, max_evaluations=count, checkpoint=tmp_path / "parts", seed=None if count else 1
        )
    whole = synthesize(spec, max_evaluations=250_000, checkpoint=tmp_path / "whole")
    assert replace(resumed, search_seconds=0) == replace(whole, search_seconds=0)
    assert "chain0" in read_members(tmp_path / "whole")
    assert read_members(tmp_path / "parts") == read_members(tmp_path / "whole")
    with pytest.raises(cgpkit.InputError, match="has gates='xaig', but this search has gates='aig'"):
        synthesize(spec, gates="aig", checkpoint=tmp_path / "whole")


def test_a_wrong_circuit_is_caught_and_not_written(tmp_path, monkeypatch):
    original = Library.to_netlist

    def reverse_outputs(library, network, *names):
        return original(library, network._replace(outputs=network.outputs[::-1]), *names)

    monkeypatch.setattr(Library, "to_netlist", reverse_outputs)
    with pytest.raises(RuntimeError, match="wrong in"):
        synthesize("add2", max_evaluations=10, output=tmp_path / "out.v")
    assert not list(tmp_path.iterdir())


def test_a_file_that_differs_from_the_verified_circuit_is_not_written(tmp_path, monkeypatch):
    correct = formats.RENDERERS[".blif"]
    monkeypatch.setitem(formats.RENDERERS, ".blif", lambda netlist: correct(netlist).replace("11 1", "1- 1"))
    with pytest.raises(RuntimeError, match="differs"):
        synthesize("add2", max_evaluations=10, output=tmp_path / "out.blif")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def output_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(name).mkdir()


@pytest.mark.usefixtures("output_directories")
def test_failed_checkpoint_writes_do_not_stop_the_search(caplog):
    result = run_with_frequent_writes(
        200_000, lambda *_: shutil.rmtree("a", ignore_errors=True), "b/out.blif", "a/saved"
    )
    assert result.netlist == synthesize("mult4").netlist
    assert load_table(Path("b/out.blif")) == load_table("mult4")
    assert caplog.text.count("The search continues") == 1 and "error: cannot write" in caplog.text


@pytest.mark.usefixtures("output_directories")
def test_a_failed_output_write_attaches_the_result_and_keeps_the_checkpoint():
    with pytest.raises(OSError, match=r"out\.blif") as raised:
        run_with_frequent_writes(
            200_000, lambda *_: shutil.rmtree("b", ignore_errors=True), "b/out.blif", "a/saved"
        )
    resumed = synthesize("mult4", max_evaluations=0, checkpoint="a/saved")
    assert (raised.value.result.netlist, raised.value.result.evaluations) == (resumed.netlist, 200_000)


def test_the_command_prints_json_and_writes_the_file(cli, tmp_path):
    outcome = cli(
        "synth", "add3", "-o", tmp_path / "add3.aig", "--max-evaluations", "1e5", "--seed", 3, "--json"
    )
    document = json.loads(outcome.out)
    assert outcome.code == 0
    assert {
        "gate_set": "aig",
        "seed": 3,
        "evaluations": 100_000,
    }.items() <= document.items()
    assert int((tmp_path / "add3.aig").read_bytes().split()[5]) == document["gates"] == 21
    assert document.keys() >= {"depth", "search_seconds", "verified"}
    expected = make_integer_table(lambda a, b, carry: a + b + carry, (3, 3, 1), 4)
    assert compute_oracle_columns(load_circuit(tmp_path / "add3.aig")) == list(expected.columns)
    outcome = cli("synth", "add3", "-o", tmp_path / "add3.aig", "--gates", "xaig", "--max-evaluations", 0)
    assert "--gates aig gives it the fewest" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add2 --gates and,or", "cannot express the output s[0]: they make only monotone"),
        ("add2 --gates nadn", "did you mean 'nand'"),
        ("add2 --gates aig,xor", "whole set"),
        ("add2 --gates mux", "one or two inputs"),
        ("add2 --costs xor", "pairs such as"),
        ("add2 --costs nor=2", "not among the gates: and, xor"),
        ("add2 --costs xor=0", "more than 0"),
        ("add2 --costs xor=nan", "finite"),
        ("add2 --costs xor=1e9", "times as much"),
        ("add2 --max-depth -1", "at least 0"),
        ("add4 --max-depth 3", "depends on 9 inputs"),
        ("add2 --time 0", "more than 0"),
        ("add2 --chains 0", "at least 1"),
        ("add8 --chains 2", "cut into windows"),
        ("add2 -o absent/out.v", "does not exist"),
        ("add2 -o out.docx", "cannot write"),
        ("add2 -o out.pla", "holds no gates"),
        ("add2 -o out.json --checkpoint ./out.json", "it is the checkpoint"),
    ],
)
def test_bad_input_is_refused_before_any_search(cli, monkeypatch, arguments, message):
    monkeypatch.setattr(Driver, "run", None)
    outcome = cli("synth", *arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_specification_is_not_overwritten(tmp_path):
    cgpkit.convert("add2", tmp_path / "add2.blif")
    with pytest.raises(cgpkit.InputError, match="it is the file being read"):
        synthesize(tmp_path / "add2.blif", output=tmp_path / "add2.blif")


def test_a_contest_function_reaches_its_record(shared):
    assert synthesize(shared / "data/circuits/truth/ex41.truth", gates="aig").gates == 17


def test_the_manuals_record_circuits_are_correct_and_of_the_stated_size(shared):
    docs = Path(__file__).parents[2] / "docs"
    listed = re.findall(
        r"\(\.\./circuits/(\w+)-(\w+)\.aig\) \| (\d+)", (docs / "benchmarks/synthesis.md").read_text()
    )
    assert len(listed) == len(list((docs / "circuits").glob("*.aig"))) > 0
    for case, gates, size in listed:
        path = docs / f"circuits/{case}-{gates}.aig"
        assert load_table(path) == load_table(shared / f"data/circuits/truth/{case}.truth")
        ands = int(path.read_bytes().split()[5])
        assert ands == int(size) or (gates == "xaig" and int(size) < ands <= 3 * int(size))

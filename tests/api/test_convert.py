import json
from pathlib import Path

import pytest
from netlists import make_unusual_names

import cgpkit
from cgpkit.api.convert import convert
from cgpkit.circuits.io import formats
from cgpkit.circuits.io.formats import load_circuit, load_table
from cgpkit.circuits.io.names import group_ports
from cgpkit.circuits.networks.benchmarks import build_benchmark
from cgpkit.circuits.networks.builder import build_netlist_from_table
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.verification.logic import EquivalenceChecker
from cgpkit.genome.functions import Function
from cgpkit.genome.genome import Genome
from cgpkit.genome.grid import Grid
from cgpkit.utils.errors import InputError

FORMULA = Genome(Grid(1, 1, 2), [Function("add", 2)], [0, 0, 0, 0, 0, 0, 1], domain="regression")
CIRCUIT = Genome(Grid(2, 1, 2), [GATES["and"]], [0, 1, 0, 0, 0, 0, 2], domain="circuit")


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_kind_of_spec_loads():
    table = build_benchmark("epar2")
    netlist = build_netlist_from_table(table)
    netlist.save("parity.blif")
    specs = [
        "epar2",
        "parity.blif",
        Path("parity.blif"),
        lambda a, b: a == b,
        table,
        netlist,
        netlist.to_genome(),
    ]
    assert [load_table(spec) for spec in specs] == [table] * len(specs)
    assert load_circuit(netlist) is netlist


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mutl3", "did you mean 'mult3'"),
        ("add3.pla", "add3.pla: No such file"),
        ("data/add3", "data/add3: No such file"),
        (42, "not 42"),
        (FORMULA, "not a circuit"),
        (make_unusual_names(), "at most 20"),
    ],
)
def test_invalid_spec_error_gives_the_reason(spec, message):
    with pytest.raises(InputError, match=message):
        load_table(spec)


@pytest.mark.parametrize("suffix", formats.RENDERERS)
def test_a_table_converts_to_every_format(suffix, cli):
    result = cli("convert", "mult2", "-o", f"out{suffix}", "--json")
    report = json.loads(result.out)
    assert (result.code, result.err) == (0, "")
    assert (report["inputs"], report["outputs"], report["verified"]) == (4, 4, True)
    assert Path(f"out{suffix}").stat().st_size > 0


def test_a_wide_circuit_is_called_verified_only_after_a_proof(monkeypatch):
    conversion = convert(make_unusual_names(), "out.aig")
    assert conversion.verified
    assert str(conversion) == "out.aig: 32 inputs, 32 outputs, 32 gates, depth 1; proved equivalent"
    monkeypatch.setattr(EquivalenceChecker, "are_equal", lambda *_: None)
    conversion = convert(make_unusual_names(), "out.aig")
    assert not conversion.verified and str(conversion).endswith("checked on 4,096 random rows")


@pytest.mark.parametrize(("old", "new"), [("11 1", "1- 1"), ("re c 1", "re c 0"), (" re ", " fe ")])
def test_writer_bug_that_random_simulation_misses_is_detected(old, new, monkeypatch):
    inputs = " ".join(f"a{index}" for index in range(40))
    Path("in.blif").write_text(
        f".model m\n.inputs c {inputs}\n.outputs q\n.latch y q re c 1\n.names {inputs} y\n{'1' * 40} 1\n.end"
    )
    correct = formats.RENDERERS[".blif"]
    monkeypatch.setitem(formats.RENDERERS, ".blif", lambda netlist: correct(netlist).replace(old, new, 1))
    with pytest.raises(RuntimeError, match="differs"):
        convert("in.blif", "out.blif")
    assert not Path("out.blif").exists()


@pytest.mark.parametrize("source", ["add2", make_unusual_names()])
def test_failed_check_leaves_the_existing_file(source, monkeypatch):
    correct = formats.RENDERERS[".blif"]
    monkeypatch.setitem(formats.RENDERERS, ".blif", lambda netlist: correct(netlist).replace("10 1", "11 1"))
    Path("out.blif").write_text("earlier work")
    with pytest.raises(RuntimeError, match="differs"):
        convert(source, "out.blif")
    assert Path("out.blif").read_text() == "earlier work"


def test_losing_dont_cares_is_reported(cli):
    convert(TruthTable(2, [0b0110], [0b0111]), "spec.pla")
    assert cli("convert", "spec.pla", "-o", "out.pla").err == ""
    for name in ("out.blif", "out.truth"):
        assert "don't-cares" in cli("convert", "spec.pla", "-o", name).err


def test_any_genome_can_be_drawn(cli):
    FORMULA.save("formula.json")
    assert cli("convert", "formula.json", "-o", "formula.dot").code == 0
    assert Path("formula.dot").read_text() == FORMULA.to_dot()
    refusal = cli("convert", "formula.json", "-o", "formula.v")
    assert refusal.code == 2 and "not a circuit" in refusal.err


def test_a_circuits_genome_keeps_its_inactive_nodes():
    convert(CIRCUIT, "copy.json")
    assert Genome.load("copy.json") == CIRCUIT
    convert("copy.json", "grid.svg", grid=True)
    assert Path("grid.svg").read_text().count("<!-- and -->") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.blif -o ./in.blif", "the file being read"),
        ("in.blif -o out.svg --grid", "only a genome"),
        ("in.blif -o out.v --functions and", "only .cgp and .chr"),
        ("in.v -o out.aig --functions and", "only .cgp and .chr"),
        ("in.blif -o out.v --top add2", "only to Verilog"),
    ],
)
def test_bad_input_exits_2(arguments, message, cli):
    for name in ("in.blif", "in.v"):
        convert("add2", name)
    result = cli("convert", *arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_help_lists_every_registered_format(cli):
    assert set(formats.FORMATS) <= set(cli("convert", "--help").out.split())


@pytest.mark.parametrize("suffix", [".blif", ".aig", ".json", ".pla"])
def test_ascending_vector_keeps_the_weights_of_its_bits(suffix):
    # Yosys lists `output [0:1] y` from its least significant bit, y[1].
    blif = ".model m\n.inputs a b\n.outputs y[1] y[0]\n.names a y[1]\n1 1\n.names a b y[0]\n11 1\n.end\n"
    Path("m.blif").write_text("# Generated by Yosys 0.23\n" + blif)
    cgpkit.convert("m.blif", f"copy{suffix}")
    assert group_ports(cgpkit.load_circuit(f"copy{suffix}"))[-1].bits == [0, 1]

"""Interoperability with ABC, Yosys, Icarus Verilog, Graphviz and a C compiler."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from netlists import compute_oracle_columns, make_all_gates, make_random_netlist, make_unusual_names
from tools import abc_finds_equivalent, run, simulate_verilog

from cgpkit.api.convert import convert
from cgpkit.circuits.io.formats import load_table, read_circuit, write_circuit
from cgpkit.circuits.networks.benchmarks import build_benchmark
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.table import TruthTable, get_input_columns
from cgpkit.circuits.verification.simulation import count_sampled_errors

MANUAL = Path(__file__).parents[3] / "docs/circuit-files.md"
STRICT_C = ("cc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def transpose_bits(columns, count):
    return [sum((column >> row & 1) << bit for bit, column in enumerate(columns)) for row in range(count)]


@pytest.mark.parametrize("suffix", [".blif", ".aig", ".v", ".pla"])
def test_abc_reads_written_files(suffix):
    netlist = make_all_gates()
    netlist.save(f"ours{suffix}")
    columns = compute_oracle_columns(netlist)
    for flipped in (0, 1):
        rows = enumerate(transpose_bits([columns[0] ^ flipped, *columns[1:]], 16))
        cubes = [f"{row:04b}"[::-1] + " " + f"{bits:017b}"[::-1] for row, bits in rows]
        header = [
            ".i 4",
            ".o 17",
            ".ilb " + " ".join(netlist.input_names),
            ".ob " + " ".join(netlist.output_names),
        ]
        Path("spec.pla").write_text("\n".join([*header, *cubes, ".e", ""]))
        assert abc_finds_equivalent(f"cec spec.pla ours{suffix}") != flipped


def test_abc_reads_our_truth_files_as_we_do():
    for name in ("ours.truth", "ours.v"):
        write_circuit(build_benchmark("mux3"), name)  # its select is a vector of one bit
    assert abc_finds_equivalent("read_truth -xf ours.truth; cec -n ours.v")


def test_abc_parses_public_files_identically(shared):
    # ABC cannot read cubes that are split by spaces or lines, and its `cec` fails on .exdc.
    unsupported_by_abc = {
        "amd.pla",
        "dekoder.pla",
        "cps.pla",
        "dekoder.blif",
        "wim.blif",
        "inc.blif",
        "s27.blif",
        "s8.blif",
    }
    directory = shared / "data/circuits"
    paths = [*directory.glob("pla/*"), *directory.glob("blif/*"), *directory.glob("aig/[acdr]*.aig")]
    commands = []
    for path in (path for path in paths if path.name not in unsupported_by_abc):
        shutil.copy(path, path.name)
        circuit = read_circuit(path)
        if path.suffix == ".pla" and min(load_table(circuit).cares).bit_count() < 1 << circuit.inputs:
            continue  # the tools may give the don't-cares different values
        write_circuit(circuit, f"{path.name}.aig")
        commands.append(f"cec -n {path.name} {path.name}.aig")
    assert (
        run("berkeley-abc", "-q", "; ".join(commands)).count("Networks are equivalent") == len(commands) > 40
    )


@pytest.mark.parametrize("suffix", [".blif", ".aig"])
def test_unusual_names_pass_through_abc(suffix):
    make_unusual_names().save(f"ours{suffix}")
    run("berkeley-abc", "-q", f"read ours{suffix}; strash; write_aiger -s theirs.aig")
    external = read_circuit("theirs.aig")
    assert count_sampled_errors(external, make_unusual_names()) == 0
    assert {"wire", "a[0]", "1GAT(0)", "вход", "n0"} <= set(external.input_names)


@pytest.mark.parametrize(("reader", "suffix"), [("verilog", ".v"), ("verilog -sv", ".v"), ("blif", ".blif")])
def test_unusual_names_pass_through_yosys(reader, suffix):
    netlist = make_unusual_names()
    netlist.save(f"ours{suffix}")
    run("yosys", "-q", "-p", f"read_{reader} ours{suffix}; techmap; write_blif theirs.blif")
    external = read_circuit("theirs.blif")
    assert count_sampled_errors(external, make_unusual_names()) == 0
    assert {"wire", "a[0]", "1GAT(0)", "вход", "n0"} <= set(external.input_names)


@pytest.mark.parametrize(("reader", "suffix"), [("verilog", ".v"), ("blif", ".blif")])
def test_yosys_reads_every_gate(reader, suffix):
    make_all_gates().save(f"ours{suffix}")
    run("yosys", "-q", "-p", f"read_{reader} ours{suffix}; techmap; write_blif theirs.blif")
    external = load_table("theirs.blif")
    assert external.input_names == make_all_gates().input_names
    actual = dict(zip(external.output_names, external.columns, strict=True))
    assert actual == dict(
        zip(make_all_gates().output_names, compute_oracle_columns(make_all_gates()), strict=True)
    )


def test_icarus_simulates_every_gate():
    make_all_gates().save("ours.v")
    Path("bench.v").write_text("""
        module bench; reg [4:0] a; wire [16:0] y; sample circuit(.a(a[3:0]), .y(y));
        initial for (a = 0; a < 16; a = a + 1) #1 $display("%d", y); endmodule""")
    assert list(map(int, simulate_verilog("bench.v", "ours.v"))) == transpose_bits(
        compute_oracle_columns(make_all_gates()), 16
    )


def test_icarus_takes_unusual_names():
    make_unusual_names().save("ours.v")
    Path("bench.v").write_text(r"""
        module bench; wire y; \*/_my_module circuit(.\1GAT(0) (1'b1), .a_b_3(1'b0), .\1GAT(0)_2 (y));
        initial #1 $display("%b", y); endmodule""")
    assert simulate_verilog("bench.v", "ours.v") == ["1"]


def run_manual_commands(cli, steps):
    section = MANUAL.read_text().partition("## From Verilog and back")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    for command in re.split(r"\n(?=\w)", script)[:steps]:
        program, *arguments = shlex.split(command)
        if program == "cgpkit":
            done = cli(*arguments, "--max-evaluations", "1e5", "--seed", 1, "--json")
            assert done.code == 0, done.err
            assert json.loads(done.out)["gates"] < json.loads(done.out)["initial_gates"]
        else:
            run(program, *arguments)


def test_documented_yosys_script_keeps_initial_values(cli):
    Path("alu.v").write_text("""
        module alu(input clk, input go, input [1:0] d, output reg [3:0] q = 9, output [1:0] y);
          reg [1:0] memory [0:1]; initial begin memory[0] = 1; memory[1] = 2; end
          always @(posedge clk) if (go) begin q <= d == 3 ? 0 : q + d; memory[q[0]] <= d; end
          assign y = memory[d[0]];
        endmodule""")
    Path("parent.v").write_text("""
        module parent; reg clk = 0; reg [2:0] i; wire [3:0] q; wire [1:0] y;
          alu unit(.clk(clk), .go(i[2]), .d(i[1:0]), .q(q), .y(y));
          initial repeat (99) begin i = $random; #1 $display("%b", {q, y}); clk = 1; #1 clk = 0; #1; end
        endmodule""")
    run_manual_commands(cli, 2)
    original = simulate_verilog("parent.v", "alu.v")
    assert simulate_verilog("parent.v", "alu_small.v") == original
    assert original[0].startswith("1001") and len(set(original)) > 10


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assign q = a ? b : 1'bz;", "tri-state driver"),
        ("reg r = 1; assign q = r; always @(posedge a, posedge b) if (b) r <= 0; else r <= !r;", "Assertion"),
    ],
)
def test_documented_yosys_script_rejects_lossy_designs(body, message, cli):
    Path("alu.v").write_text(f"module alu(input a, input b, output q); {body} endmodule")
    with pytest.raises(AssertionError, match=message):
        run_manual_commands(cli, 2)


def test_documented_proof_handles_case_tables(cli):
    rows = " ".join(f"{index}: y = {index * 7 % 13};" for index in range(16))
    Path("alu.v").write_text(
        f"module alu(input [3:0] a, output reg [3:0] y); always @* case (a) {rows} endcase endmodule"
    )
    run_manual_commands(cli, 3)
    assert read_circuit("alu.blif").simulate([1, 0, 0, 0]) == [1, 1, 1, 0]


def test_documented_yosys_flow_gives_a_drop_in_module(cli):
    Path("alu.v").write_text("""
        module step(input [2:0] x, output [2:0] y); assign y = x + 3'd1; endmodule
        module alu(output [4:0] p, input [0:2] a, input [5:3] b, input \\wire , output [0:1] q, output z);
          wire [2:0] c; step inner(b, c);
          assign p = \\wire ? a * c : a - b, q = {a[0], b[5] ^ a[2]}, z = 0;
        endmodule""")
    Path("parent.v").write_text("""
        module parent; reg [7:0] i; wire [4:0] p; wire [1:0] q; wire z;
          alu unit(.p(p), .a(i[2:0]), .b(i[5:3]), .\\wire (i[6]), .q(q), .z(z));
          initial for (i = 0; i < 128; i = i + 1) #1 $display("%b", {p, q, z});
        endmodule""")
    run_manual_commands(cli, 3)
    original = simulate_verilog("parent.v", "alu.v")
    assert simulate_verilog("parent.v", "alu_small.v") == original
    assert len(original) == 128 and len(set(original)) > 50


def test_verilog_of_nands_holds_only_nands():
    make_random_netlist(3, gates=("nand",)).save("ours.v")
    values = re.findall(r"assign \S+ = (.*);", Path("ours.v").read_text())
    assert {re.sub(r"\w+(\[\d\])?", "x", value) for value in values} == {"~(x & x)", "x"}


def test_a_gate_may_read_one_signal_twice():
    """NAND-only circuits invert that way."""
    nand = GATES["nand"]
    netlist = Netlist(("a", "b"), ("y",), [(nand, (0, 0)), (nand, (2, 1))], (3,))
    for name in ("ours.blif", "ours.v", "ours.aig"):
        netlist.save(name)
    assert abc_finds_equivalent("cec ours.blif ours.aig") and abc_finds_equivalent("cec ours.v ours.aig")
    run("yosys", "-q", "-p", "read_blif ours.blif; techmap; write_blif theirs.blif")
    assert load_table("theirs.blif") == TruthTable(2, [0b1011])


def run_c(body):
    Path("main.c").write_text(f'#include <stdio.h>\n#include "ours.c"\nint main(void) {{ {body} }}\n')
    run(*STRICT_C, "-o", "main", "main.c")
    return [int(word) for word in run("./main").split()]


def test_c_computes_every_gate():
    make_all_gates().save("ours.c")
    actual = run_c("""
        uint64_t in[] = {0xAAAA, 0xCCCC, 0xF0F0, 0xFF00}, out[17];
        sample_words(in, out);
        for (int i = 0; i < 17; i++) printf("%d ", (int)(out[i] & 0xFFFF));""")
    assert actual == compute_oracle_columns(make_all_gates())


def test_c_is_a_function_of_integers():
    write_circuit(build_benchmark("mult3"), "ours.c")
    actual = run_c('for (unsigned i = 0; i < 64; i++) printf("%d ", (int)mult3_eval(i / 8, i % 8));')
    assert actual == [a * b for a in range(8) for b in range(8)]


def test_c_takes_unusual_names_and_no_inputs():
    make_unusual_names().save("ours.c")
    body = 'uint64_t in[99] = {1}, out[99]; circuit____my_module_words(in, out); printf("%d", (int)out[0]);'
    assert run_c(body) == [1]
    write_circuit(TruthTable(0, [0, 1], name="main"), "ours.c")
    assert run_c('uint64_t a, b; main_eval(&a, &b); printf("%d %d", (int)a, (int)b);') == [0, 1]


def test_graphviz_takes_unusual_names():
    make_unusual_names().save("ours.dot")
    assert ">1GAT(0)<" in run("dot", "-Tsvg", "ours.dot")


def build_named_netlist(name="m"):
    names = ("a", "#", "$a", "\\a", "a b", "a|b", "bell\a", "null\0")
    nodes = [(GATES["andnot"], (index, (index + 1) % 8)) for index in range(8)]
    return Netlist(names, [f"y[{index}]" for index in range(8)], nodes, range(8, 16), name=name)


@pytest.mark.parametrize(
    ("suffix", "reader", "renamed"),
    [
        (".v", "read_verilog", ["#", "a b"]),
        (".blif", "read_blif", ["#", "$a", "\\a", "a b"]),
        (".aig", "read_aiger", ["a b"]),
        (".pla", None, ["#", "a b", "a|b"]),
    ],
)
def test_special_characters_in_names_keep_every_port(suffix, reader, renamed, caplog):
    netlist = build_named_netlist()
    write_circuit(netlist, f"ours{suffix}")
    listed = [name for name in netlist.input_names if f"{name!r} as " in caplog.text]
    assert listed == [*renamed, "bell\a", "null\0"]
    if reader:
        run("yosys", "-q", "-p", f"{reader} ours{suffix}; techmap; aigmap; write_aiger -symbols theirs.aig")
    else:
        run("berkeley-abc", "-q", "read ours.pla; strash; write_aiger -s theirs.aig")
    external = read_circuit("theirs.aig")
    if reader == "read_aiger":  # which sorts the ports by name
        names = read_circuit("ours.aig").input_names
        indices = [names.index(name.removeprefix("\\")) for name in external.input_names]  # Yosys's escape
        assert external.simulate(
            [get_input_columns(8)[index] for index in indices]
        ) == compute_oracle_columns(netlist)
    else:
        assert compute_oracle_columns(external) == compute_oracle_columns(netlist)


def test_icarus_simulates_ports_with_special_characters():
    build_named_netlist().save("ours.v")
    Path("bench.v").write_text(f"""
        module bench; reg [8:0] a; wire [7:0] y; m circuit({", ".join(f"a[{bit}]" for bit in range(8))}, y);
        initial for (a = 0; a < 256; a = a + 1) #1 $display("%d", y); endmodule""")
    expected = transpose_bits(compute_oracle_columns(build_named_netlist()), 256)
    assert list(map(int, simulate_verilog("bench.v", "ours.v"))) == expected


@pytest.mark.parametrize(("suffix", "grid"), [(".svg", False), (".svg", True), (".dot", False)])
def test_drawings_of_control_characters_are_valid_xml(suffix, grid, caplog):
    convert(build_named_netlist("m\x1b").to_genome(), f"ours{suffix}", grid=grid)
    drawing = run("dot", "-Tsvg", "ours.dot") if suffix == ".dot" else Path("ours.svg").read_text()
    assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert "bell_" in drawing and r"'bell\x07' as 'bell_', 'null\x00' as 'null_'" in caplog.text


def test_c_lists_its_renamed_parameters(caplog):
    build_named_netlist("m*/").save("ours.c")
    assert run_c('printf("%d", (int)m___eval(1, 0, 1, 0, 0, 0, 0, 0));') == [0b101]
    assert "'m*/' as 'm__'" in caplog.text and "'in_$a' as 'in__a'" in caplog.text


def test_a_clock_named_nil_stays_a_clock():
    Path("in.blif").write_text(".model m\n.inputs d c\n.outputs q\n.latch d q re c 0\n.end\n")
    netlist = replace(read_circuit("in.blif"), input_names=("d", "NIL", "q"))
    netlist.save("ours.blif")
    assert read_circuit("ours.blif").state == netlist.state


def test_gateinit_reaches_blif_and_verilog():
    Path("in.blif").write_text(
        ".model m\n.inputs c e d\n.outputs y z\n.subckt $_DFFE_PP_ C=c D=d E=e Q=q\n.names q y\n1 1\n"
        ".subckt $_DFFE_PN_ C=c D=d E=e Q=z\n.gateinit y=1\n.gateinit z=0\n.end\n"
    )
    convert("in.blif", "ours.blif")
    convert("ours.blif", "ours.v")
    Path("bench.v").write_text(
        'module bench; wire y, z; m circuit(.y(y), .z(z)); initial #1 $display("%b", {y, z}); endmodule'
    )
    assert simulate_verilog("bench.v", "ours.v") == ["10"]


def test_abc_outputs_written_as_properties_are_read():
    Path("in.blif").write_text(".model m\n.inputs d\n.outputs y\n.latch d q 1\n.names q y\n0 1\n.end\n")
    run("berkeley-abc", "-q", "read in.blif; strash; write_aiger -s theirs.aig")
    assert Path("theirs.aig").read_bytes().startswith(b"aig 2 1 1 0 0 1")
    convert("theirs.aig", "ours.blif")
    assert abc_finds_equivalent("dsec in.blif ours.blif")

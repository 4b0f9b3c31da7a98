import pickle
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import pytest
from cell_libraries import TEST_LIBRARY

import cgpkit
from cgpkit.circuits.io import verilog
from cgpkit.circuits.io.conversion import export_circuit
from cgpkit.circuits.io.libraries import read_libraries
from cgpkit.circuits.networks.cells import create_lut
from cgpkit.circuits.verification.constraints import compute_instance_area, derive_constraints
from cgpkit.circuits.verification.timing import analyze_timing
from cgpkit.utils.errors import InputError

VERILOG = """module top(clk, rn, a, b, y, z);
  input clk, rn;
  input signed a, b;
  output y, z;
  wire ck, n1, n2, n3, s, co, q, one, unused;
  BUF_X4 clock_buffer (.A(clk), .Y(ck));
  INV_X1 first (.A(a), .Y(n1));
  INV_X1 second (.A(n1), .Y(n2));
  INV_X1 duplicate (.A(a), .Y(unused));
  (* keep = 1 *) NAND2_X1 kept (.A(q), .B(q), .Y(n3));
  FA_X1 adder (.A(n2), .B(b), .CI(n3), .S(s), .CO(co));
  FA_X1 carry (.A(co), .B(b), .CI(a), .CO(y));
  TIEHI tie (.Y(one));
  DFFR_X1 state (.CK(ck), .RN(rn), .D(s), .Q(q));
  DFFR_X1 shift (.CK(ck), .RN(one), .D(q), .Q(z));
endmodule
"""
BLIF = """.model top
.inputs clk rn a b
.outputs y z
.gate BUF_X4 A=clk Y=ck
.cname clock_buffer
.gate INV_X1 A=a Y=n1
.gate INV_X1 A=n1 Y=n2
.gate INV_X1 A=a Y=unused
.subckt NAND2_X1 A=q B=q Y=n3
.cname kept
.attr keep 00000000000000000000000000000001
.subckt FA_X1 A=n2 B=b CI=n3 S=s CO=co
.cname adder
.subckt FA_X1 A=co B=b CI=a CO=y
.cname carry
.gate TIEHI Y=one
.cname tie
.subckt DFFR_X1 CK=ck RN=rn D=s Q=q
.cname state
.subckt DFFR_X1 CK=ck RN=one D=q Q=z
.cname shift
.end
"""
CELL_COUNTS = {"BUF_X4": 1, "INV_X1": 3, "NAND2_X1": 1, "FA_X1": 2, "TIEHI": 1, "DFFR_X1": 2}
RTL = """module top #(parameter WIDTH = 2) (input clk, rst, en, input [WIDTH-1:0] d, output [4:0] y);
  reg [WIDTH-1:0] enabled;
  reg cleared, preset, initialized = 1;
  always @(posedge clk) if (rst) enabled <= 1; else if (en) enabled <= d;
  always @(posedge clk or posedge rst) if (rst) cleared <= 0; else if (!en) cleared <= ^d;
  always @(posedge clk or posedge rst) if (rst) preset <= 1; else preset <= &d;
  always @(posedge clk) initialized <= |d;
  assign y = {enabled, cleared, preset, initialized};
endmodule
"""
MACROS = """library (macros) {
  time_unit : "1ns"; capacitive_load_unit (1, pf);
  type (pair) { bit_from : 1; bit_to : 0; }
  cell (FILL) { area : 1; }
  cell (RAM) {
    area : 100; is_macro_cell : true;
    pin (CK) { direction : input; clock : true; }
    bus (D) { bus_type : pair; direction : input; }
    bus (Q) { bus_type : pair; direction : output; }
  }
  cell (TBUF) {
    area : 5;
    pin (A) { direction : input; }
    pin (E) { direction : input; }
    pin (Z) { direction : output; function : "A"; three_state : "!E"; }
  }
}
"""


def require_tool(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


needs_yosys = require_tool("yosys")


@pytest.fixture(scope="module")
def library():
    return read_libraries(TEST_LIBRARY)


@pytest.fixture(scope="module", params=[pytest.param(".v", marks=needs_yosys), ".blif"])
def mapped(request, library, tmp_path_factory):
    path = tmp_path_factory.mktemp("mapped") / f"top{request.param}"
    return load_text(path, VERILOG if request.param == ".v" else BLIF, liberty=library)


def load_text(path, text, **options):
    path.write_text(text)
    return cgpkit.load_circuit(path, **options)


def run_tool(directory, *command):
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout


def measure_design(netlist, library):
    report = analyze_timing(netlist, derive_constraints(netlist, library, "BUF_X1", 5.0))
    return report.delay, report.area + compute_instance_area(netlist)


def list_fixed_names(netlist):
    return sorted(netlist.nodes[signal - netlist.inputs][0].instance.name for signal in netlist.fixed_signals)


def test_every_instance_counts_once(mapped, library):
    expected = sum(library.descriptions[name].area * count for name, count in CELL_COUNTS.items())
    assert measure_design(mapped, library)[1] == expected


def test_clock_tree_and_protected_cells_are_fixed(mapped):
    assert list_fixed_names(mapped) == ["adder", "adder", "carry", "clock_buffer", "kept", "tie"]
    assert pickle.loads(pickle.dumps(mapped)) == mapped


def test_pin_roles_come_from_the_library(mapped):
    assert {mapped.output_names[index] for index in mapped.clock_outputs} == {"state.CK", "shift.CK"}
    asynchronous = {mapped.output_names[index] for index in mapped.asynchronous_outputs}
    assert asynchronous == {"state.CK", "shift.CK", "state.RN", "shift.RN"}


@pytest.mark.parametrize("suffix", [pytest.param(".v", marks=needs_yosys), ".blif"])
def test_round_trip_keeps_instances_and_timing(mapped, library, suffix, tmp_path):
    path = tmp_path / f"written{suffix}"
    cgpkit.convert(mapped, path)
    assert Counter(re.findall(r"\b(?:\w+_X\d|TIEHI)\b", path.read_text())) == CELL_COUNTS
    written = cgpkit.load_circuit(path, liberty=TEST_LIBRARY)
    assert list_fixed_names(written) == list_fixed_names(mapped)
    assert {one.instance.name for one in written.instances} == {"state", "shift"}
    assert measure_design(written, library) == pytest.approx(measure_design(mapped, library))


@require_tool("sta")
def test_delay_is_the_minimum_period_of_opensta(mapped, library, tmp_path):
    cgpkit.convert(mapped, tmp_path / "top.v")
    (tmp_path / "sta.tcl").write_text(
        f"read_liberty {{{TEST_LIBRARY}}}\nread_verilog top.v\nlink_design top\n"
        "set_cmd_units -time ps -capacitance fF\ncreate_clock -name clk -period 0 [get_ports clk]\n"
        "set_input_delay 0 -clock clk [get_ports {rn a b}]\nset_output_delay 0 -clock clk [all_outputs]\n"
        "set_driving_cell -lib_cell BUF_X1 [all_inputs]\nset_load 5 [all_outputs]\n"
        "report_checks -path_delay max -format end -digits 3\n"
    )
    report = run_tool(tmp_path, "sta", "-no_init", "-no_splash", "-exit", "sta.tcl")
    period = max(map(float, re.findall(r"-([\d.]+) \(VIOLATED", report)))
    assert measure_design(mapped, library)[0] == pytest.approx(period, rel=0.001)


def test_other_formats_refuse_instances(mapped, tmp_path):
    with pytest.raises(InputError, match="would lose the sequential cells"):
        cgpkit.convert(mapped, tmp_path / "top.aig")


def test_latch_among_cells_stays_a_register(library, tmp_path):
    netlist = load_text(
        tmp_path / "top.blif", BLIF.replace(".end", ".latch co r re clk 0\n.end"), liberty=library
    )
    assert (len(netlist.state), len(netlist.instances)) == (1, 2)
    assert cgpkit.convert(netlist, tmp_path / "written.blif").verified


@needs_yosys
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BUF_X4", "BUF_X9", "unknown cell 'BUF_X9' of the instance 'clock_buffer'; it is not in cells.lib"),
        (".A(clk)", ".VDD(a), .A(clk)", "connects VDD, which is not a signal pin"),
        (".A(clk), .Y(ck)", "ck, clk", "by position"),
        (".A(clk), ", "", "the input A of the instance 'clock_buffer' is not connected"),
        (".Y(unused)", ".Y(n1)", "'n1' has 2 drivers"),
        ("first (.A(a)", "first (.A(n2)", "combinational loop"),
        (
            "endmodule",
            "(* keep *) sub u(a); endmodule module sub(input i); wire w = ~i; endmodule",
            "flat design",
        ),
    ],
)
def test_bad_mapped_verilog_is_rejected(library, old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path / "top.v", VERILOG.replace(old, new), liberty=library)


@needs_yosys
def test_declared_tap_is_kept_as_a_black_box(library, tmp_path):
    text = "module TAP(); endmodule\n" + VERILOG.replace("endmodule", "TAP tap (); endmodule")
    cgpkit.convert(load_text(tmp_path / "top.v", text, liberty=library), tmp_path / "out.v")
    assert re.search(r"TAP tap\s+\(", (tmp_path / "out.v").read_text())


@needs_yosys
def test_library_replaces_declared_cell(library, tmp_path):
    model = "module INV_X1(input A, output Y); assign Y = ~A; endmodule\n"
    netlist = load_text(tmp_path / "top.v", model + VERILOG, liberty=library)
    assert sum(gate.name == "INV_X1" for gate, _ in netlist.nodes) == 3


@needs_yosys
@pytest.mark.parametrize(("old", "new"), [("FA_X1 carry (.A(", "FA_X1 carry (.A(~"), (".D(", ".D(~")])
def test_read_back_detects_a_wrong_connection(library, old, new, tmp_path, monkeypatch):
    netlist = load_text(tmp_path / "top.v", VERILOG, liberty=library)
    text = verilog.render(netlist).replace(old, new)
    monkeypatch.setattr("cgpkit.circuits.io.formats.render_circuit", lambda *_: text.encode())
    with pytest.raises(RuntimeError, match="differs from its source"):
        export_circuit(netlist, tmp_path / "written.v")


@needs_yosys
def test_macros_fillers_and_buses_survive(tmp_path):
    (tmp_path / "macros.lib").write_text(MACROS)
    text = """module top(input clk, a, b, output [1:0] q, output bus);
      FILL filler ();
      RAM ram (.CK(clk), .D({a, b}), .Q(q));
      TBUF first (.A(a), .E(b), .Z(bus));
      TBUF second (.A(b), .E(a), .Z(bus));
    endmodule"""
    paths = [TEST_LIBRARY, tmp_path / "macros.lib"]
    assert cgpkit.convert(load_text(tmp_path / "top.v", text, liberty=paths), tmp_path / "out.v").verified
    written = cgpkit.load_circuit(tmp_path / "out.v", liberty=paths)
    instances = {one.instance.name: one for one in written.instances}
    assert compute_instance_area(written) == 111
    assert written.input_names[written.outputs[instances["ram"].endpoints["D[1]"]]] == "a"
    assert instances["first"].startpoints == instances["second"].startpoints


@needs_yosys
@require_tool("iverilog")
def test_registers_become_flip_flops(library, tmp_path, caplog):
    netlist = load_text(tmp_path / "rtl.v", RTL, liberty=library)
    assert {one.instance.name for one in netlist.instances} == {
        "enabled[0]_reg",
        "enabled[1]_reg",
        "cleared_reg",
    }
    assert netlist.input_names[-len(netlist.state) :] == ("initialized", "preset")
    assert "cannot hold an initial value" in caplog.text and "no usable flip-flop" in caplog.text
    assert cgpkit.convert(netlist, tmp_path / "out.v").verified
    (tmp_path / "bench.v").write_text("""
      module DFFR_X1(input CK, RN, D, output reg Q); always @(posedge CK or negedge RN) Q <= RN & D; endmodule
      module bench; reg clk = 0, rst = 1, en = 0; reg [1:0] d = 0; wire [4:0] y; top dut(clk, rst, en, d, y);
        initial repeat (200) begin
          #1 clk = 1; #1 clk = 0; {en, d} = $random; rst = ($random & 7) == 0;
          #1 $display("%b %b", y, dut.enabled);
        end
      endmodule""")
    traces = []
    for name in ("rtl.v", "out.v"):
        run_tool(tmp_path, "iverilog", "-o", "bench", "bench.v", name)
        traces.append(run_tool(tmp_path, "vvp", "bench"))
    assert traces[0] == traces[1] and "x" not in traces[0]


@needs_yosys
def test_dont_use_applies_to_flip_flops(library, tmp_path):
    netlist = load_text(tmp_path / "rtl.v", RTL, liberty=library, dont_use="DFF*")
    assert (len(netlist.state), netlist.instances) == (5, ())


@needs_yosys
@pytest.mark.parametrize("suffix", [".v", ".sv"])
def test_design_with_luts_is_read_back(suffix, tmp_path):
    netlist = load_text(tmp_path / "rtl.v", RTL)
    nodes = [(create_lut(gate.table, gate.arity), fanins) for gate, fanins in netlist.nodes]
    assert cgpkit.convert(replace(netlist, nodes=nodes), tmp_path / f"luts{suffix}").verified


def test_lut_keyword_keeps_tables(tmp_path):
    (tmp_path / "in.blif").write_text(
        ".model m\n.inputs a b c d\n.outputs y\n.names a b c d y\n1111 1\n.end\n"
    )
    assert cgpkit.convert(tmp_path / "in.blif", tmp_path / "out.blif", lut=4).gates == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lut": 7}, "from 3 to 6"),
        ({"lut": 4, "liberty": TEST_LIBRARY}, "cannot be combined"),
        ({"dont_use": "INV*"}, "only with liberty"),
    ],
)
def test_bad_keywords_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        cgpkit.load_circuit("mult2", **options)

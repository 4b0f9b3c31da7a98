"""What survives from a Verilog design to the written one, checked with Icarus Verilog and Yosys."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from designs import (
    compare_simulations,
    convert_design,
    has_print_cells,
    is_proved_equivalent,
    load_design,
    make_random_testbench,
    requires_yosys,
    simulate,
)
from tools import run

import cgpkit
from cgpkit.circuits.io import verilog
from cgpkit.circuits.networks.gates import GATES

pytestmark = requires_yosys

HEADER = "module top(input clk, input [11:0] in, output [7:0] out);"
BEHAVIOURS = {
    "arithmetic": "assign out = $signed(in[3:0]) * $signed(in[7:4]) + (in >> in[10:8]) - (in[5:0] < 9);",
    "case table": "reg [7:0] r; assign out = r; always @* case (in[3:0]) "
    + " ".join(f"{index}: r = {index * 37 % 256};" for index in range(16))
    + " endcase",
    "resets": """reg [1:0] a = 2, b, c = 1, d; assign out = {a, b, c, d}; wire rst_n = !in[0];
        always @(posedge clk) if (in[1]) a <= a + 1;
        always @(posedge clk or negedge rst_n) if (!rst_n) b <= 1; else if (in[2]) b <= b ^ in[4:3];
        always @(negedge clk) if (in[5]) c <= in[6] ? 2 : c + a;
        always @(posedge clk) if (in[0]) d <= 3; else if (in[7]) d <= d - 1;""",
    "set and reset": """reg [3:0] a = 0; assign out = {a, in[7:4]}; reg set = 0, clear = 0;
        always @(negedge clk) {set, clear} <= {in[3:1] == 1, in[3:1] == 2};
        always @(posedge clk, posedge clear, posedge set)
          if (clear) a <= 0; else if (set) a <= 15; else a <= a + in[5:3];""",
    "SystemVerilog": """typedef enum logic [1:0] {IDLE, BUSY, DONE} state_t; state_t state;
        typedef struct packed { logic [2:0] high, low; } pair_t; pair_t pair; assign out = {state, pair};
        function automatic [2:0] twice(input [2:0] x); twice = x + x; endfunction
        always_ff @(posedge clk) if (in[0]) state <= IDLE; else if (in[1]) state <= BUSY; else state <= DONE;
        assign pair = {twice(in[4:2]), in[7:5]};""",
    "undefined default": """reg [3:0] r = 0, v; assign out = {r, v & {4{in[2:1] != 3}}};
        always @* case (in[2:1]) 0: v = in[6:3]; 1: v = ~in[6:3]; 2: v = r; default: v = 4'bx; endcase
        always @(posedge clk) r <= r + in[9:7];""",
    "latch": "reg [7:0] r = 5; assign out = r; always @* if (clk) r = in[7:0] ^ in[11:4];",
    "state machine": """reg [7:0] state = 0; assign out = state == 77;
        always @(posedge clk) case (state) 0: if (in[1]) state <= 5; 5: state <= 77; default: state <= 0;
        endcase""",
    "partial register": """reg [7:0] r = 0; assign out = r;
        always @(posedge clk) r <= {r[6:4], in[1], 1'b0, in[2], in[2], r[0] ^ in[3]};""",
    "memory": """reg [7:0] words [0:7]; reg [7:0] q = 3; integer i; assign out = q ^ words[in[5:3]];
        initial for (i = 0; i < 8; i = i + 1) words[i] = i * 29;
        always @(posedge clk) begin if (in[1] ^ in[2]) words[in[8:6]] <= in[11:4];
        if (in[3]) q <= words[in[4:2]]; end""",
    "kept module": """half first(clk, in[3:0], out[3:0]); half #(3) second(clk, in[7:4], out[7:4]); endmodule
        (* keep_hierarchy *) module half #(parameter STEP = 1)
        (input clk, input [3:0] d, output reg [3:0] q = 0);
        always @(posedge clk) q <= (q ^ d) + STEP;""",
}
TRISTATES = {
    "constant": "assign out = {4'bz, in[3:1], 1'bz};",
    "nested": "assign out = in[0] ? in[11:4] : in[1] ? ~in[11:4] : 8'bz;",
    "partial": "assign out = in[1] & in[2] ? in[11:4] : {4'bz, in[7:4]};",
    "case": """reg [7:0] r; assign out = r; always @* case (in[2:1]) 0: r = 8'bz; 1: r = in;
        default: r = 3; endcase""",
    "primitive": "bufif1 driver(out[0], in[1] ^ in[2], in[3]); assign out[7:1] = in;",
    "kept module": """pad p(in[1], in[2], out[0]); pad q(in[3], in[4], out[0]); assign out[7:1] = in;
        endmodule
        (* keep_hierarchy *) module pad(input e, d, inout p); assign p = e ? !d : 1'bz;""",
    "flattened": """pad p(in[1], in[2], out[0]); pad q(in[3], in[4], out[0]); assign out[7:1] = in; endmodule
        module pad(input e, d, inout p); assign p = e ? !d : 1'bz;""",
    "bus": """wire [3:0] bus; assign bus = in[1] ? in[7:4] : 4'bz; assign bus = in[2] ? in[11:8] : 4'bz;
        assign out = {bus, bus & in[3:0]};""",
    "undriven": "assign out[6:0] = {1'bz, in[5:0] + 6'd1};",
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_module(path, top):
    run("yosys", "-q", "-p", f"read_verilog -sv {path}; proc; write_json module.json")
    return json.loads(Path("module.json").read_text())["modules"][top]


def get_output_names(netlist, indices):
    return {netlist.output_names[index] for index in indices}


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_result_simulates_identically_and_is_proved(name):
    convert_design(f"{HEADER} {BEHAVIOURS[name]} endmodule")
    assert len(set(compare_simulations(make_random_testbench(12, 8)))) > 1
    assert is_proved_equivalent("top")


@pytest.mark.parametrize("name", ["resets", "memory", "kept module"])
def test_synthesized_design_is_proved(name, cli):
    Path("design.v").write_text(f"{HEADER} {BEHAVIOURS[name]} endmodule")
    done = cli("synth", "design.v", "-o", "small.v", "--max-evaluations", 20_000, "--seed", 1, "--json")
    assert done.code == 0, done.err
    summary = json.loads(done.out)
    assert (summary["inputs"], summary["outputs"]) == (13, 8)
    assert summary["hierarchy"] == ("kept (half, half_2)" if name == "kept module" else "a single module")
    assert is_proved_equivalent("top")


@pytest.mark.parametrize("name", ["arithmetic", "resets", "memory", "kept module"])
def test_documented_proof_rejects_a_changed_gate(name):
    _, text = convert_design(f"{HEADER} {BEHAVIOURS[name]} endmodule")
    Path("small.v").write_text(text.replace(" ^ ", " | "))
    assert not is_proved_equivalent("top")


@pytest.mark.parametrize("name", TRISTATES)
def test_high_impedance_survives(name):
    convert_design(f"{HEADER} {TRISTATES[name]} endmodule")
    assert any("z" in line for line in compare_simulations(make_random_testbench(12, 8)))


def test_inout_port_is_driven_and_read():
    netlist, _ = convert_design("""module top(inout pad, inout sense, input e, a, output y);
        assign pad = e ? !a : 1'bz; assign y = pad & sense; endmodule""")
    lines = compare_simulations("""module testbench; reg [4:0] i; wire y; wire sense = i[3];
        wire pad = i[0] ? 1'bz : i[2]; top dut(pad, sense, i[0], i[1], y);
        initial for (i = 0; i < 16; i = i + 1) #1 $display("%b%b", pad, y); endmodule""")
    assert set(lines) == {"00", "10", "11"}
    assert netlist.interface == "2 inputs, 1 output, 2 inout bits, 1 tri-state driver"


def test_ports_keep_order_ranges_signedness_and_names():
    convert_design(r"""module \top+ (output signed [3:-2] \wire ,
        input [0:3] up, inout [5:4] pad, input \a[0] ,
        output reg [1:2] \reg , input \a[1] ,
        input signed [7:7] n0, output \1$x;y , input \вход , output pin0);
        assign \wire = up + n0, \1$x;y = \a[0] & ~\a[1] , pin0 = \вход ^ pad[5];
        always @(posedge \a[0] ) \reg <= up[0:1]; endmodule""")
    for path in ("design.v", "small.v"):
        run("yosys", "-q", "-p", f"read_verilog {path}; write_rtlil {path}.il")
    original, written = (
        sorted(re.findall(r"wire .*(?:put|inout) \d+ .*", Path(f"{path}.il").read_text()))
        for path in ("design.v", "small.v")
    )
    assert written == original and len(original) == 10


def test_attributes_kept_wires_and_duplicate_registers_survive():
    netlist, _ = (
        convert_design("""(* vendor = "a b" *) module top((* clock_buffer = "none" *) input clk, input a, b,
        output y); (* keep *) wire probe = a ^ b; (* ASYNC_REG = "TRUE" *) reg [1:0] synchronizer;
        reg first, second; (* keep *) reg unread; (* mark_debug = "true" *) wire next = b ? a : first;
        always @(posedge clk) begin synchronizer <= {synchronizer[0], a}; first <= next; second <= next;
        unread <= b; end
        assign y = synchronizer[1] & first & second; endmodule""")
    )
    module = read_module("small.v", "top")
    attributes = {name: wire["attributes"] for name, wire in module["netnames"].items()}
    assert module["attributes"]["vendor"] == "a b" and attributes["clk"]["clock_buffer"] == "none"
    assert attributes["synchronizer"]["ASYNC_REG"] == "TRUE" and int(attributes["probe"]["keep"], 2) == 1
    assert set(netlist.input_names[3:]) == {"first", "second", "synchronizer[0]", "synchronizer[1]", "unread"}
    compare_simulations("""module testbench; reg [2:0] i = 0; top dut(i[0], i[1], i[2], );
        initial repeat (30) begin #1 i[2:1] = $random; #1 i[0] = !i[0]; #1 $display(dut.probe, dut.next); end
        endmodule""")


def test_testbench_reads_register_arrays_and_aliases():
    convert_design(f"""{HEADER} reg [3:0] words [0:1]; wire [7:0] result = {{words[0], ~words[1]}};
        assign out = result;
        always @(posedge clk or posedge in[0]) if (in[0]) begin words[0] <= 1; words[1] <= 2; end
        else words[in[1]] <= in[5:2]; endmodule""")
    testbench = make_random_testbench(12, 8).replace('"%b", out', "dut.words[1], dut.result")
    assert len(set(compare_simulations(testbench))) > 10


@pytest.mark.parametrize(
    "ports",
    [
        "if (we) words[address] <= d; q <= words[address];",
        "if (we & !re) words[address] <= d; if (re | d[0]) q <= words[address + 1'b1];",
        "if (we) words[address] <= d; held <= address; end always @* begin q = words[held];",
        "if (we) begin words[address] <= d; q <= d; end else q <= words[address];",
        "if (we) words[address][3:0] <= d; if (re) words[address][7:4] <= d; q <= words[address];",
    ],
)
def test_memory_still_infers_a_block_ram(ports):
    convert_design(f"""module top(input clk, we, re, input [5:0] address, input [7:0] d, output reg [7:0] q);
        (* ram_style = "block" *) reg [7:0] words [0:63]; initial words[5] = 8'hff; reg [5:0] held;
        always @(posedge clk) begin {ports} end endmodule""")
    run(
        "yosys",
        "-q",
        "-p",
        "read_verilog small.v; synth_ice40 -run :map_ffram; delete =p:*; write_json mapped.json",
    )
    cells = json.loads(Path("mapped.json").read_text())["modules"]["top"]["cells"].values()
    [ram] = [cell for cell in cells if cell["type"].startswith("SB_RAM40")]
    assert sum(value.count("1") for name, value in ram["parameters"].items() if name.startswith("INIT_")) == 8
    assert 'ram_style = "block"' in Path("small.v").read_text()


def test_black_box_keeps_parameters_and_unused_outputs():
    library = """module macro #(parameter N = 0, S = "", parameter real R = 0) (input [1:0] a, output y);
        assign y = ^a; initial $display("%0d %s %f", N, S, R); endmodule"""
    Path("library.v").write_text(library)
    Path("stub.v").write_text(f"(* blackbox *) {library.split('assign')[0]} endmodule")
    Path("design.v").write_text("""module top(input a, b, output y);
        (* LOC = "X1" *) macro #(.N(-3), .S("01"), .R(2.5)) unused(.a({a & b, 1'b1}), .y());
        macro used({a, b}, y); endmodule""")
    netlist = cgpkit.load_circuit(["design.v", "stub.v"])
    cgpkit.convert(netlist, "small.v")
    assert get_output_names(netlist, netlist.asynchronous_outputs) == {
        "unused.a[1]",
        "used.a[0]",
        "used.a[1]",
    }
    lines = compare_simulations("module testbench; top dut(1'b1, 1'b0, ); endmodule", "library.v")
    assert "-3 01 2.500000" in lines
    assert read_module("small.v", "top")["cells"]["unused"]["attributes"]["LOC"] == "X1"


def test_documented_proof_compares_the_pins_of_a_black_box():
    stub = "(* blackbox *) module macro(input a, output y); endmodule\n"
    _, text = convert_design(f"""{stub} module top(input a, b, output y);
        wire w; macro m(.a(a ^ b), .y(w)); assign y = w & a; endmodule""")
    Path("small.v").write_text(stub + text)
    assert is_proved_equivalent("top")
    Path("small.v").write_text(stub + text.replace(" ^ ", " | "))
    assert not is_proved_equivalent("top")


@pytest.mark.parametrize("body", ["assign out = in;", "assign out = 0;", "wire unused = clk;"])
def test_synthesized_design_may_have_no_gates(body):
    load_design(f"{HEADER} {body} endmodule")
    assert cgpkit.synthesize("design.v", output="small.v", max_evaluations=1000).gates == 0
    assert len(compare_simulations(make_random_testbench(12, 8, cycles=5))) == 10


def test_display_is_kept_or_refused():
    text = f"""{HEADER} reg [7:0] r = 0; assign out = r;
        always @(posedge clk) begin r <= r + in; if (r[0] ^ in[1]) $display("sum=%h", r + 8'd3);
        end endmodule"""
    if not has_print_cells():
        with pytest.raises(cgpkit.InputError, match=r"design\.v.*would drop \$display"):
            load_design(text)
        return
    netlist, _ = convert_design(text)
    assert sum("sum=" in line for line in compare_simulations(make_random_testbench(12, 8))) > 20
    assert netlist.design.clock_outputs


def test_initial_display_is_kept_or_refused():
    text = 'module top(input a, output y); assign y = !a; initial $display("version 3"); endmodule'
    if not has_print_cells():
        with pytest.raises(cgpkit.InputError, match=r"would drop \$display"):
            load_design(text)
        return
    convert_design(text)
    assert compare_simulations("module testbench; top dut(1'b0, ); endmodule") == ["version 3"]


@pytest.mark.parametrize(("limit", "holds"), [(7, True), (6, False)])
def test_assertion_is_kept(limit, holds):
    convert_design(
        f"""module top(input [1:0] a, b, output y); assign y = a < b;
        always @* assert (a + b + 1 <= {limit}); endmodule"""
    )
    lowering = "chformal -lower;" if has_print_cells() else ""
    log = run("yosys", "-p", f"read_verilog -sv small.v; proc; {lowering} sat -prove-asserts")
    assert ("SUCCESS" in log) == holds


def test_blif_with_an_assertion_is_read_with_a_warning(caplog):
    Path("design.v").write_text(
        "module top(input a, b, output y); assign y = a & b; always @* assert (a); endmodule"
    )
    run("yosys", "-q", "-p", "read_verilog -sv design.v; synth -flatten; write_blif design.blif")
    assert cgpkit.load_circuit("design.blif").columns() == [0b1000]
    assert "read the Verilog directly" in caplog.text


def test_parameter_override_must_equal_the_fixed_value():
    convert_design(
        """module top #(parameter WIDTH = 2, NAME = "a", OFFSET = -1, parameter real GAIN = 1.5)
        (output [7:0] y);
        localparam ONE = 1; assign y = WIDTH + OFFSET + ONE; endmodule""",
        parameter={"WIDTH": 5},
    )
    testbench = "module testbench; wire [7:0] y; top #({}) dut(y); initial #1 $display(y); endmodule"
    assert compare_simulations(testbench.format('5, "a", -1')) == ["  5"]
    for override, name in ((".WIDTH(2)", "WIDTH"), ('.NAME("b")', "NAME"), (".GAIN(2.5)", "GAIN")):
        Path("testbench.v").write_text(testbench.format(override))
        with pytest.raises(AssertionError, match=f"parameter_{name}_was_fixed"):
            simulate("testbench.v", "small.v")


def test_clock_gates_are_not_simplified():
    netlist, _ = convert_design("""module top(input clk, a, b, s, d, output reg q);
        wire gated = s & a | ~s & b | a & b; wire inverted = ~gated; wire delayed = ~inverted;
        always @(posedge delayed) q <= d; endmodule""")
    assert sorted(gate.name for gate, _ in netlist.nodes) == [*["and"] * 3, *["not"] * 3, *["or"] * 2]


def test_latch_based_clock_gates_simulate_without_races():
    convert_design(f"""{HEADER} reg [1:0] address; always @* if (!clk) address = in[2:1];
        wire first = clk & address == 3, second = clk & address != 3; reg [3:0] a = 0, b = 0, c = 0;
        always @(posedge clk) c <= in[7:4] ^ a; always @(posedge first) a <= c;
        always @(posedge second) b <= c + a;
        assign out = {{a, b}}; endmodule""")
    assert len(set(compare_simulations(make_random_testbench(12, 8)))) > 20


def test_clock_and_asynchronous_pins_are_found_through_kept_modules():
    netlist = load_design("""
        (* keep_hierarchy *) module gate(input c, e, output g); assign g = c & e; endmodule
        (* keep_hierarchy *) module export_gate(input c, e, output g); assign g = c | e; endmodule
        module store(input c, r, d, output reg q); always @(posedge c, posedge r) if (r) q <= 0;
        else q <= d; endmodule
        module top(input clk, a, b, d, e, output q, exported); wire gated;
          gate g(clk, !e, gated); export_gate x(clk, d, exported);
          (* keep_hierarchy *) store s(gated, a & b, a ^ d, q); endmodule""")
    clocks = get_output_names(netlist, netlist.clock_outputs)
    assert clocks == {"g.c[0]", "g.e[0]", "gate/g", "s.c[0]", "store/q.C", "export_gate/c", "x.g[0]"}
    assert get_output_names(netlist, netlist.asynchronous_outputs) - clocks == {"s.r[0]", "store/q.R"}


def test_read_of_another_modules_input_is_tied_to_zero():
    netlist = load_design("""(* keep_hierarchy *) module part(input a, output y); assign y = !a; endmodule
        module top(input a, output y); part p(a, y); endmodule""")
    first, inner = netlist.inputs + len(netlist.nodes), netlist.output_names.index("part/y")
    nodes = (*netlist.nodes, (GATES["xor"], (netlist.outputs[inner], 0)), (GATES["xor"], (first, 0)))
    outputs = [first + 1 if index == inner else signal for index, signal in enumerate(netlist.outputs)]
    assert cgpkit.convert(replace(netlist, nodes=nodes, outputs=outputs), "small.v").verified
    assert is_proved_equivalent("top")


def test_hierarchy_is_reported():
    text = """module a(input i, output o); assign o = !i; endmodule {} module b(input i, output o);
        a u(i, o); endmodule
        module top(input i, output o); b u(i, o); endmodule"""
    assert load_design(text.format("")).design.hierarchy == "flattened"
    assert load_design(text.format("(* keep_hierarchy *)")).design.hierarchy == "flattened, except b"


@pytest.mark.parametrize(
    ("old", "new"),
    [(" ^ ", " | "), ("negedge clk", "posedge clk"), ("= 2'b10", "= 2'b11"), ("<= 1'b1", "<= 1'b0")],
)
def test_read_back_catches_a_writer_error(old, new, monkeypatch):
    netlist, render = load_design(f"{HEADER} {BEHAVIOURS['resets']} endmodule"), verilog._render_module
    monkeypatch.setattr(verilog, "_render_module", lambda *arguments: render(*arguments).replace(old, new))
    with pytest.raises(RuntimeError, match="internal error"):
        cgpkit.convert(netlist, "small.v")
    assert not Path("small.v").exists()


def test_loading_is_deterministic():
    text = f"{HEADER} {BEHAVIOURS['memory']} endmodule"
    assert len({load_design(text), load_design(text)}) == 1


def test_other_formats_hold_only_gates_and_registers():
    netlist = load_design(f"{HEADER} {BEHAVIOURS['resets']} endmodule")
    assert cgpkit.convert(netlist, "small.blif").verified
    assert cgpkit.load_circuit("small.blif").state == netlist.state
    assert cgpkit.convert(load_design(f"{HEADER} {BEHAVIOURS['arithmetic']} endmodule"), "small.aig").verified
    load_design(f"{HEADER} {BEHAVIOURS['memory']} endmodule")
    with pytest.raises(cgpkit.InputError, match=r"\.blif would lose 1 memory; use \.v"):
        cgpkit.synthesize("design.v", output="memory.blif")

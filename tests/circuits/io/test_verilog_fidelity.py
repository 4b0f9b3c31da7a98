"""Zero-delay races, parameter values and undefined constants, which Boolean equivalence does not cover."""

from pathlib import Path

import pytest
from designs import (
    compare_simulations,
    convert_design,
    is_proved_equivalent,
    load_design,
    requires_yosys,
    simulate,
)
from tools import run

import cgpkit
from cgpkit.utils.errors import InputError

pytestmark = requires_yosys

HEADER = "module top(input clk, input [3:0] in, output reg [3:0] q = 0);"
TESTBENCH = """module testbench; reg clk = 0; reg [3:0] in = 0; wire [3:0] q; top dut(clk, in, q);
    initial repeat (600) begin #1 in = $random; #1 $display(q); clk = 1; #1 $display(q); clk = 0; end
    endmodule"""
LATCHES = {
    "case": "always @* case (in[1:0]) 0: q = in[2]; 1: q = {2{in[3]}}; endcase",
    "clear": "always @* if (in[0]) q = 0; else if (in[1]) q = in[3:2];",
    "set and clear": "always @* if (in[0]) q = 0; else if (in[1]) q = 7; else if (in[2]) q = in[3];",
}
TRIGGERS = {
    f"reset at {count}": f"""wire rst = q == {count};
        always @(posedge clk or posedge rst) if (rst) q <= 0; else q <= q + in[1:0];"""
    for count in (6, 9, 10)
} | {
    f"clock at {count}": f"""reg [3:0] count = 0; wire tick = count == {count};
        always @(posedge clk) count <= in; always @(posedge tick) q <= q + 1;"""
    for count in (1, 9)
}
PLL = "(* blackbox *) module pll #(parameter real F = 1e-9, G = 1.0) (input a); endmodule"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", LATCHES)
def test_latch_has_no_race_and_is_inferred(name):
    convert_design(f"{HEADER} {LATCHES[name]} endmodule")
    assert len(set(compare_simulations(TESTBENCH))) > 1
    run("yosys", "-q", "-p", "read_verilog small.v; synth; select -assert-min 1 t:$_DLATCH*; check -assert")


def test_documented_proof_covers_a_latch_with_a_reset():
    _, text = convert_design(
        "module top(input r, e, d, output reg q); always @* if (r) q = 0; else if (e) q = d; endmodule"
    )
    assert is_proved_equivalent("top")
    Path("small.v").write_text(text.replace("q <= q;", "q <= 1;"))
    assert not is_proved_equivalent("top")


@pytest.mark.parametrize(
    "cell",
    [
        "$_DLATCH_P_ D=b E=late",
        "$_DLATCH_PP0_ D=b E=late R=off",
        "$_DLATCHSR_PPP_ D=b E=late R=off S=off",
        "$_SR_PP_ S=b R=glitch",
    ],
)
def test_blif_latch_ignores_delta_cycles(cell):
    Path("latch.blif").write_text(
        ".model top\n.inputs a b off\n.outputs q\n.names a off n\n00 1\n.names n off late\n00 1\n"
        f".names a late glitch\n01 1\n.subckt {cell} Q=q\n.end\n"
    )
    cgpkit.convert("latch.blif", "small.v")
    Path("testbench.v").write_text("""module testbench; reg a, b; wire q; top dut(a, b, 1'b0, q);
        initial begin #1 {a, b} = 3; #1 {a, b} = 0; #1 $display(q); end endmodule""")
    assert simulate("testbench.v", "small.v") == ["1"]


@pytest.mark.parametrize("name", TRIGGERS)
def test_decoded_trigger_does_not_glitch(name):
    convert_design(f"{HEADER} {TRIGGERS[name]} endmodule")
    assert len(set(compare_simulations(TESTBENCH))) > 5


@pytest.mark.parametrize("override", [".F(2.5e-9)", ".F(6.6666667)", ".F(20.0 / 3)", ".F(P)", "1.00000001"])
def test_rounded_real_parameter_is_refused(override):
    with pytest.raises(InputError, match=r"real parameter \S+ of the instance 'u'"):
        load_design(f"{PLL} module top(input a); localparam P = 1e-8; pll #({override}) u(a); endmodule")


@pytest.mark.parametrize(
    ("value", "expected"),
    [("0.0", "0.000000"), ("10.0", "10.000000"), ("-6.667", "-6.667000"), ("5.0 / 4", "1.250000")],
)
def test_exact_real_parameter_is_kept(value, expected):
    _, text = convert_design(f"{PLL} module top(input a); pll #(.F({value})) u(a); endmodule")
    assert f".F({expected})" in text


def test_override_is_converted_to_the_declared_type():
    convert_design(
        """module top #(parameter signed [7:0] K = -3, parameter [3:0] M = ~0, parameter U = 4'd3,
        parameter real R = 1.5) (output [7:0] y); assign y = K + M + U + (R > 2); endmodule""",
        parameter={"R": 2.5},
    )
    testbench = """module testbench; wire [7:0] y; top #({}) dut(y);
        initial #1 $display("%0d %0d %.1f", y, dut.K, dut.R); endmodule"""
    assert compare_simulations(testbench.format(".K(-3), .M(~0), .U(3), .R(2.5)")) == ["16 -3 2.5"]
    for override in ("K(3)", "M(7)", "U(19)", "R(1.5)"):
        Path("testbench.v").write_text(testbench.format(f".{override}"))
        with pytest.raises(AssertionError, match=f"parameter_{override[0]}_was_fixed"):
            simulate("testbench.v", "small.v")


def test_rounded_real_option_is_refused():
    with pytest.raises(InputError, match="round the real parameter R"):
        load_design(
            "module top #(parameter real R = 1)(output y); assign y = R > 0; endmodule", parameter="R=1e-9"
        )


@pytest.mark.parametrize("expression", ["^a !== 1'bx", "a === 2'bxx", "a === 2'b1x", "a[0] === 1'bz"])
def test_comparison_with_an_undefined_constant_is_refused(expression):
    with pytest.raises(InputError, match="comparison on line 1 has a constant x or z"):
        load_design(f"module top(input [1:0] a, output y); assign y = {expression}; endmodule")


@pytest.mark.parametrize(
    "statement",
    [
        "casez (in) 4'b1?00: q = 1; default: q = in; endcase",
        "casex (in) 4'b1x0z: q = 1; default: q = in; endcase",
        "if (in == 4'b1x00) q = 1; else q = in;",
        "if (in[0] != 1'bx) q = 1; else q = in;",
    ],
)
def test_condition_with_an_undefined_constant_matches_the_source(statement):
    convert_design(f"{HEADER} always @* {statement} endmodule")
    assert len(set(compare_simulations(TESTBENCH))) > 1


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("(inout p, input a, output y); assign y = p & a;", "'p' is an inout port"),
        ("(input a, output y, p); assign y = !a, p = 1'bz;", "'p' is z, x or undriven"),
    ],
)
def test_port_that_blif_loses_causes_a_warning(module, message, caplog):
    Path("design.v").write_text(f"module top{module} endmodule")
    run("yosys", "-q", "-p", "read_verilog design.v; synth; write_blif design.blif")
    cgpkit.load_circuit("design.blif")
    assert message in caplog.text


@pytest.mark.parametrize("item", ["4'bxxxx", "2, 4'b1x00", "4'b0z01"])
def test_case_item_with_an_undefined_constant_is_refused(item):
    with pytest.raises(InputError, match="in the module 'top' has a constant x or z"):
        load_design(f"{HEADER} always @* case (in) {item}: q = 1; default: q = in; endcase endmodule")

"""Helpers for tests of Verilog designs. They work in the current directory."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from tools import run

import cgpkit

MANUAL = Path(__file__).parents[1] / "docs/verilog.md"

requires_yosys = pytest.mark.skipif(shutil.which("yosys") is None, reason="yosys is not installed")


def load_design(text, **options):
    Path("design.v").write_text(text, encoding="utf-8")
    return cgpkit.load_circuit("design.v", **options)


def convert_design(text, **options):
    """Write `text` to design.v and convert it to small.v. Return the netlist and the new Verilog."""
    netlist = load_design(text, **options)
    assert cgpkit.convert(netlist, "small.v").verified
    return netlist, Path("small.v").read_text(encoding="utf-8")


def simulate(*files):
    run("iverilog", "-g2012", "-o", "simulation", *files)
    return run("vvp", "-n", "simulation").splitlines()


def compare_simulations(testbench, *libraries):
    """Assert that design.v and small.v print the same lines, and return those."""
    Path("testbench.v").write_text(testbench, encoding="utf-8")
    expected = simulate("testbench.v", "design.v", *libraries)
    assert simulate("testbench.v", "small.v", *libraries) == expected
    return expected


def make_random_testbench(input_count, output_count, cycles=200):
    """Drive `top(clk, in, out)` with random inputs. Bit 0, a reset, is 1 in the first cycle."""
    return f"""
        module testbench; reg clk = 0; reg [{input_count - 1}:0] in = 0; wire [{output_count - 1}:0] out;
          top dut(clk, in, out);
          initial begin
            #1 in = 1;
            repeat ({cycles}) begin
              #1 $display("%b", out); clk = 1; #1 $display("%b", out); clk = 0;
              #1 in = $random & ~($random & 1) & ~($random & 1);
            end
          end
        endmodule"""


def is_proved_equivalent(top):
    """Run the manual's proof on design.v and small.v."""
    section = MANUAL.read_text().partition("## Proving equivalence")[2]
    command = re.search(r"```sh\n.*?\n(.*?)```", section, re.DOTALL)[1]
    environment = os.environ | {"top": top, "old": "design.v", "new": "small.v"}
    result = subprocess.run(
        ["sh", "-c", command], env=environment, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0 or "unproven" in result.stderr, result.stderr
    return result.returncode == 0


def has_print_cells():
    """Whether Yosys can represent $display in an always block."""
    version = re.search(r"(\d+)\.(\d+)", run("yosys", "-V"))
    return (int(version[1]), int(version[2])) >= (0, 38)

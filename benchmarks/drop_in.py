"""Is the result of `cgpkit synth` a drop-in replacement for a public Verilog design?

For each design and seed: optimize it, run its own testbench under Icarus Verilog on the original and on the
result, compare the outputs, and have Yosys prove equivalence with the command in docs/verilog.md.
Give each design as the path of a checkout. The exit status is 1 if any comparison or proof fails.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

MANUAL = Path(__file__).parents[1] / "docs/verilog.md"
# SERV's testbench takes only its timeout from a FuseSoC package, which this replaces.
TIMEOUT_MODULE = "module vlog_tb_utils; initial #10000000 $finish; endmodule\n"


class Design(NamedTuple):
    repository: str
    sources: str
    top: str
    testbench: str
    libraries: tuple[str, ...] = ()  # directories of the testbench's other modules
    parameters: tuple[str, ...] = ()  # the values that the testbench passes to the top module
    data: str = ""  # a file that the testbench reads from its current directory
    needs_sweep: bool = False  # the proof needs the manual's SAT sweeping step


DESIGNS = {
    "picorv32": Design("YosysHQ/picorv32", "picorv32.v", "picorv32", "testbench_ez.v"),
    "sha256": Design("secworks/sha256", "src/rtl/*.v", "sha256", "src/tb/tb_sha256.v"),
    "serv": Design(
        "olofk/serv",
        "rtl/*.v",
        "serv_top",
        "bench/servant_tb.v",
        libraries=("bench", "servant", "servile", "rtl"),
        parameters=("DEBUG=1",),
        data="sw/hello_uart.hex",
    ),
    "aes": Design("secworks/aes", "src/rtl/*.v", "aes", "src/tb/tb_aes.v", needs_sweep=True),
}


def run_command(arguments, directory, **options):
    result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise RuntimeError(f"{arguments[0]} failed: {(result.stdout + result.stderr).strip()[-500:]}")
    return result.stdout


def simulate_testbench(design, checkout, sources, directory, timeout):
    command = ["iverilog", "-o", "simulation", checkout / design.testbench, *sources]
    if design.libraries:
        (directory / "vlog_tb_utils.v").write_text(TIMEOUT_MODULE)
        command += [
            "-s",
            Path(design.testbench).stem,
            "-y.",
            *(f"-y{checkout / name}" for name in design.libraries),
        ]
    if design.data:
        (checkout / design.data).copy_into(directory)
    run_command(command, directory)
    return run_command(["vvp", "-n", "simulation"], directory, timeout=timeout)


def prove_equivalence(design, sources, directory, timeout):
    """Run the manual's command on small.v. Its first line sets the variables, which are replaced."""
    section = MANUAL.read_text().partition("## Proving equivalence")[2]
    command = re.search(r"```sh\n.*?\n(.*?)```", section, re.DOTALL)[1].replace("yosys ", "exec yosys ")
    old = " ".join(f'"{path}"' for path in sources)
    old += "".join(f"; chparam -set {item.replace('=', ' ')} {design.top}" for item in design.parameters)
    sweep = re.search(r"sweep='(.*?)'", section, re.DOTALL)[1] if design.needs_sweep else ""
    variables = {"top": design.top, "old": old, "new": "small.v", "sweep": sweep}
    run_command(["sh", "-c", command], directory, env=os.environ | variables, timeout=timeout)


def check_seed(design, checkout, sources, expected, seed, directory, options):
    """Return the figures of one run."""
    command = [sys.executable, "-m", "cgpkit", "synth", *sources, "--top", design.top, "-o", "small.v"]
    command += ["--seed", str(seed), "--time", str(options.time), "--json", *shlex.split(options.synth)]
    command += [f"--parameter={item}" for item in design.parameters]
    summary = json.loads(run_command(command, directory))
    row = {key: summary[key] for key in ("initial_gates", "gates", "initial_depth", "depth")}
    try:
        actual = simulate_testbench(design, checkout, ["small.v"], directory, options.timeout)
        (directory / "actual.txt").write_text(actual)
        row["testbench"] = "identical" if actual == expected else "DIFFERS"
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        print(error, file=sys.stderr)
        row["testbench"] = "FAILED"
    start = time.perf_counter()
    try:
        prove_equivalence(design, sources, directory, options.timeout)
        row["proof"] = "proved"
    except RuntimeError as error:
        print(error, file=sys.stderr)
        row["proof"] = "FAILED"
    except subprocess.TimeoutExpired:
        row["proof"] = "TIMEOUT"
    return row | {"proof_seconds": round(time.perf_counter() - start)}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a directory for the results and the testbenches' output")
    for name, design in DESIGNS.items():
        parser.add_argument(f"--{name}", type=Path, help=f"a checkout of github.com/{design.repository}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--time", type=float, default=60, help="seconds of search for each run")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for a simulation or a proof")
    parser.add_argument("--synth", default="", help="further options, as in --synth='--jobs 1'")
    options = parser.parse_args()
    for name, design in DESIGNS.items():
        if (checkout := getattr(options, name)) and not (checkout / design.testbench).is_file():
            parser.error(f"{checkout} has no {design.testbench}")
    if not any(getattr(options, name) for name in DESIGNS):
        parser.error("give at least one design")
    return options


def main():
    options, has_failed = parse_arguments(), False
    print("| design | seed | gates | depth | testbench | lines | proof | proof time (s) |")
    print("|---|--:|--:|--:|---|--:|---|--:|", flush=True)
    for name, design in DESIGNS.items():
        if not (checkout := getattr(options, name)):
            continue
        checkout, directory = checkout.resolve(), options.output / name
        sources = sorted(checkout.glob(design.sources))
        directory.mkdir(parents=True, exist_ok=True)
        expected = simulate_testbench(design, checkout, sources, directory, options.timeout)
        (directory / "expected.txt").write_text(expected)
        for seed in options.seeds:
            (directory / str(seed)).mkdir(exist_ok=True)
            row = check_seed(design, checkout, sources, expected, seed, directory / str(seed), options)
            has_failed |= (row["testbench"], row["proof"]) != ("identical", "proved")
            print(
                f"| {name} | {seed} | {row['initial_gates']:,} -> {row['gates']:,} "
                f"| {row['initial_depth']} -> {row['depth']} | {row['testbench']} "
                f"| {len(expected.splitlines())} | {row['proof']} | {row['proof_seconds']} |",
                flush=True,
            )
    sys.exit(has_failed)


if __name__ == "__main__":
    main()

"""The time and the peak memory of `cgpkit synth --liberty` on several copies of a mapped netlist.

Each size runs the command in a new process, from BLIF to BLIF, with the same evaluations for each cell.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cgpkit


def replicate_netlist(netlist, count):
    """Return `count` copies of a combinational netlist, side by side."""
    input_count, node_count = netlist.inputs, len(netlist.nodes)

    def get_signal(copy, signal):
        if signal < input_count:
            return copy * input_count + signal
        return count * input_count + copy * node_count + signal - input_count

    copies = range(count)
    return cgpkit.Netlist(
        [f"i{index}" for index in range(count * input_count)],
        [f"o{index}" for index in range(count * len(netlist.outputs))],
        [
            (gate, [get_signal(copy, one) for one in fanins])
            for copy in copies
            for gate, fanins in netlist.nodes
        ],
        [get_signal(copy, signal) for copy in copies for signal in netlist.outputs],
    )


def run_synth(path, options, evaluations):
    """Return the command's JSON, its wall time in seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "cgpkit", "synth", path, "-o", path.with_stem("small"), "--json"]
    command += [f"--liberty={one}" for one in options.liberty]
    command += [f"--max-evaluations={evaluations}", f"--preserve={options.preserve}", "--seed=1", "--jobs=1"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return report, time.perf_counter() - start_time, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("netlist", type=Path)
    parser.add_argument("--liberty", action="append", required=True)
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 3, 6, 12])
    parser.add_argument("--evaluations-per-cell", type=int, default=400)
    parser.add_argument("--preserve", default="timing,paths,unknowns")
    options = parser.parse_args()
    netlist = cgpkit.load_circuit(options.netlist, liberty=options.liberty)
    print("| cells | seconds | ms per cell | peak MB | area saved |")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "copies.blif"
        netlist.save(path)
        run_synth(path, options, 0)  # it compiles the kernels
        for count in options.copies:
            replicate_netlist(netlist, count).save(path)
            cell_count = count * netlist.gates
            report, seconds, megabytes = run_synth(path, options, options.evaluations_per_cell * cell_count)
            saved = 1 - report["area"] / report["initial_area"]
            figures = f"{seconds:.1f} | {1000 * seconds / cell_count:.2f} | {megabytes:.0f} | {saved:.1%}"
            print(f"| {cell_count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

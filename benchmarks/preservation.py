"""What the guarantees of `cgpkit synth` cost, beside ABC's `dc2; dc2` held to the input's depth.

Both programs get each file's combinational logic as the same AIG, and AND gates are counted. ABC's figure
is the smallest of its variants of `dc2; dc2` that are no deeper than the input. OUTPUT gets every circuit,
and in results.jsonl every figure as it comes. A later call does only the runs that are missing there.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path
from statistics import geometric_mean

import cgpkit

SETTINGS = ("none", "timing", "timing,paths", "timing,paths,unknowns")
# dc2 can add levels even with -l, so its steps are also run as separate commands, which never do.
DC2_STEPS = (
    "balance; rewrite; refactor; balance; rewrite; rewrite -z; balance; refactor -z; rewrite -z; balance;"
)
PEER_SCRIPTS = [2 * DC2_STEPS, "&get; &dc2; &dc2; &put;"]
PEER_SCRIPTS += [
    f"dc2 {flags}; dc2 {flags}; {last}" for flags in ("", "-l", "-l -b") for last in ("", "balance;")
]


def run_abc(options, script):
    return subprocess.run([options.abc, "-q", script], capture_output=True, text=True, check=True).stdout


def measure_script(options, source, script):
    """Return the AND gates and the levels of `source` after an ABC script."""
    report = run_abc(options, f"read {source}; strash; {script} print_stats")
    return tuple(int(re.findall(rf"{label} = *(\d+)", report)[-1]) for label in ("and", "lev"))


def run_peer(options, source):
    given, max_depth = measure_script(options, source, "")
    results = [measure_script(options, source, script) for script in PEER_SCRIPTS]
    gates, depth = min([(given, max_depth), *(result for result in results if result[1] <= max_depth)])
    return {"gates": gates, "depth": depth, "initial_gates": given, "initial_depth": max_depth}


def run_synth(options, source, preserve):
    output = source.with_suffix(f".{preserve}.{options.time}s.aig")
    result = cgpkit.synthesize(
        source, gates="aig", preserve=preserve, time=options.time, seed=options.seed, jobs=1, output=output
    )
    if measure_script(options, output, "") > (result.gates, result.depth):
        raise SystemExit(f"ABC measures a larger circuit in {output} than cgpkit reported")
    if "Networks are equivalent" not in run_abc(options, f"cec -n {source} {output}"):
        raise SystemExit(f"ABC does not confirm that {output} equals {source}")
    return result.to_dict()


def load_results(options):
    rows = map(json.loads, options.log.read_text().splitlines() if options.log.exists() else [])
    return {(row["file"], row["run"]): row for row in rows if row["time"] == options.time}


def measure_file(path, options):
    stored, source = load_results(options), options.output / f"{path.stem}.aig"
    if not source.exists():
        netlist = cgpkit.load_circuit(path)
        names = (
            [f"i{index}" for index in range(netlist.inputs)],
            [f"o{index}" for index in range(len(netlist.outputs))],
        )
        cgpkit.Netlist(*names, netlist.nodes, netlist.outputs).save(source)
    for run in ("abc", *options.settings):
        if (path.stem, run) not in stored:
            row = run_peer(options, source) if run == "abc" else run_synth(options, source, run)
            with options.log.open("a") as log:
                print(json.dumps(row | {"file": path.stem, "run": run, "time": options.time}), file=log)


def print_table(options):
    results, ratios = load_results(options), {run: [] for run in options.settings}
    print("| circuit | given | ABC |", " | ".join(options.settings), "|")
    for name in (path.stem for path in options.files):
        abc = results[name, "abc"]
        cells = [
            name,
            f"{abc['initial_gates']:,} / {abc['initial_depth']}",
            f"{abc['gates']:,} / {abc['depth']}",
        ]
        for run, values in ratios.items():
            row = results[name, run]
            values.append(row["gates"] / abc["gates"])
            cells.append(f"{row['gates']:,} / {row['depth']} ({values[-1]:.2f})")
        print("|", " | ".join(cells), "|")
    print("| geometric mean | | |", " | ".join(f"{geometric_mean(one):.3f}" for one in ratios.values()), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--time", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--preserve", action="append", help="a setting to run; by default each of four")
    parser.add_argument("--abc", default="yosys-abc", help="ABC's binary")
    arguments = parser.parse_intermixed_args()
    arguments.settings = arguments.preserve or SETTINGS
    arguments.output.mkdir(parents=True, exist_ok=True)
    arguments.log = arguments.output / "results.jsonl"
    for file in arguments.files:
        measure_file(file, arguments)
    print_table(arguments)

"""`cgpkit synth` on netlists beside ABC's &deepsyn: AND gates after the same time on one core.

Each file is given to ABC, to cgpkit, and to cgpkit again as ABC left it. OUTPUT gets every circuit, and
in results.jsonl every figure as it comes. A later call does only the runs that are missing there, and
prints the whole table. ABC finishes its current step after the time limit, so its real time is shown;
where it passes --timeout-factor it has no result, and the file is left out of the means. Where it crashes, it
runs again for half the time.
"""

import argparse
import json
import re
import resource
import subprocess
import time
from pathlib import Path
from statistics import geometric_mean

import cgpkit

RUNS = ("abc", "cgpkit", "both")
MIN_GATES = 100


def run_abc(options, script, timeout=None):
    command = [options.abc, "-q", f"source {options.aliases}; {script}"]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=timeout).stdout


def run_deepsyn(source, output, options, time_fraction=1):
    start_time = time.perf_counter()
    script = f"&r {source}; &deepsyn -T {round(time_fraction * options.time)}; &ps; &w {output}"
    try:
        report = run_abc(options, script, options.timeout_factor * options.time)
    except subprocess.TimeoutExpired:
        return {"gates": None, "seconds": time.perf_counter() - start_time}
    except subprocess.CalledProcessError:
        if time_fraction * options.time < 2:
            raise
        return run_deepsyn(source, output, options, time_fraction / 2) | {"crashed": True}
    gates, depth = (int(re.findall(rf"{label} = *(\d+)", report)[-1]) for label in ("and", "lev"))
    return {"gates": gates, "depth": depth, "seconds": time.perf_counter() - start_time}


def run_synth(source, output, options):
    start_time = time.perf_counter()
    result = cgpkit.synthesize(
        source, gates="aig", preserve="none", time=options.time, seed=options.seed, jobs=1, output=output
    )
    return result.to_dict() | {"seconds": time.perf_counter() - start_time}


def check_equivalence(source, output, options):
    """Return whether ABC's `cec` confirms the result before its timeout."""
    try:
        report = run_abc(options, f"cec -n {source} {output}", options.cec)
    except subprocess.TimeoutExpired:
        return False
    if "NOT EQUIVALENT" in report.upper():
        raise SystemExit(f"ABC finds that {output} differs from {source}")
    return "Networks are equivalent" in report


def load_results(options):
    lines = options.log.read_text().splitlines() if options.log.exists() else []
    rows = [row for row in map(json.loads, lines) if row["time"] == options.time]
    return {(row["file"], row["run"]): row for row in rows}


def measure_file(path, options):
    stored = load_results(options)
    missing = [run for run in options.runs.split(",") if (path.name, run) not in stored]
    if not missing:
        return
    source = options.output / f"{path.name}.aig"
    cgpkit.load_circuit(path).save(source)
    given = int(source.read_bytes().split(maxsplit=6)[5])
    outputs = {run: options.output / f"{path.name}-{options.time}s-{run}.aig" for run in RUNS}
    for run in missing if given >= MIN_GATES else []:
        start = outputs["abc"] if run == "both" else source
        if not start.exists():
            continue
        row = (run_deepsyn if run == "abc" else run_synth)(start, outputs[run], options)
        if run != "abc" and options.cec:
            row["cec"] = check_equivalence(start, outputs[run], options)
        row |= {"file": path.name, "run": run, "time": options.time, "given": given}
        with options.log.open("a") as log:
            print(json.dumps(row), file=log)


def print_table(options):
    results = load_results(options)
    ratios = {"cgpkit": [], "both": []}
    print("| circuit | given | ABC | its seconds | cgpkit | ratio | ABC, then cgpkit | ratio |")
    for name in (path.name for path in options.files if (path.name, "abc") in results):
        abc = results[name, "abc"]
        size = f"{abc['gates']:,}" if abc["gates"] else "none"
        cells = [name, f"{abc['given']:,}", size, f"{abc['seconds']:.0f}"]
        for run, values in ratios.items():
            row = results.get((name, run))
            ratio = [row["gates"] / abc["gates"]] if row and abc["gates"] else []
            values += ratio
            cells += [f"{row['gates']:,}" if row else "", f"{ratio[0]:.3f}" if ratio else ""]
        print("|", " | ".join(cells), "|")
    for run, values in ratios.items():
        if values:
            print(f"{run} / ABC, geometric mean of {len(values)}: {geometric_mean(values):.3f}")


def print_scale(path, options):
    """CPU seconds of a run with about one pass of windows, and the peak memory so far."""
    cgpkit.synthesize("add9", max_evaluations=0)  # loads the compiled code
    start_time = time.process_time()
    netlist = cgpkit.load_circuit(path)
    read = time.process_time()
    result = cgpkit.synthesize(
        netlist, gates="aig", preserve="none", max_evaluations=40 * netlist.gates, seed=options.seed, jobs=1
    )
    searched = time.process_time()
    result.save(options.output / "scale.aig")
    written, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        f"{result.initial_gates:,} gates: read {read - start_time:.2f} s, "
        f"search and proof {searched - read:.2f} s, write {written - searched:.2f} s, {peak} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--time", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", default=",".join(RUNS), help="any of abc, cgpkit and both")
    parser.add_argument(
        "--timeout-factor", type=float, default=3, help="end ABC after this many times --time"
    )
    parser.add_argument("--cec", type=int, default=60, help="seconds for ABC's check of each result, or 0")
    parser.add_argument("--abc", default="berkeley-abc", help="ABC's binary")
    parser.add_argument("--aliases", type=Path, default="abc.rc", help="ABC's abc.rc, which &deepsyn needs")
    parser.add_argument("--scale", action="store_true", help="print time and memory; list small files first")
    arguments = parser.parse_intermixed_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    arguments.log = arguments.output / "results.jsonl"
    for file in arguments.files:
        (print_scale if arguments.scale else measure_file)(file, arguments)
    if not arguments.scale:
        print_table(arguments)

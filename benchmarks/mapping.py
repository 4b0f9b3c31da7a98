"""`cgpkit synth --liberty` or `--lut` beside ABC's best result within the same delay and time, on one core.

mapping_peers.py, which this runs first where OUTPUT lacks its results, describes ABC's side. cgpkit starts
from the netlist of ABC's usual flow. OpenSTA measures its cells, and ABC's cec must not refute its result.
"""

import json
import shutil
import tempfile
from statistics import geometric_mean

from mapping_peers import check_equivalence, create_parser, create_tools, run_case

import cgpkit


def run_synth(abc, target, circuit, options, stage):
    mapping = {"lut": options.lut}
    if not options.lut:
        mapping = {"liberty": target.library, "driving_cell": options.driving_cell, "load": options.load}
    output = options.output.resolve() / f"{circuit.stem}.{stage}.blif"
    result = cgpkit.synthesize(
        options.output / f"{circuit.stem}.usual.blif",
        **mapping,
        preserve=options.preserve,
        time=options.time,
        seed=options.seed,
        jobs=1,
        output=output,
    )
    shutil.copy(circuit, abc.directory)
    record = target.measure_netlist(result.netlist) | target.settings
    record |= {"own_delay": result.delay, "evaluations": result.evaluations}
    record |= {
        "proved": check_equivalence(abc, target, circuit.name, output),
        "circuit": circuit.stem,
        "stage": stage,
    }
    with (options.output / "results.jsonl").open("a") as log:
        print(json.dumps(record), file=log)
    return record


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--preserve", default="timing,paths")
    parser.add_argument("--seed", type=int, default=1)
    options, ratios = parser.parse_args(), []
    print("| circuit | usual flow | ABC's best | cgpkit | ratio |")
    with tempfile.TemporaryDirectory() as directory:
        abc, target = create_tools(options, directory)
        cost, delay = target.cost_key, target.delay_key
        for circuit in options.circuits:
            records, stage = run_case(abc, target, circuit, options.output, options.time), options.preserve
            ours = records.get(stage) or run_synth(abc, target, circuit, options, stage)
            ratios.append(ours[cost] / records["best"][cost])
            cells = [
                f"{one[cost]:,.5g} / {one[delay]:,.5g}" for one in (records["usual"], records["best"], ours)
            ]
            print(f"| {circuit.stem} | {' | '.join(cells)} | {ratios[-1]:.3f} |", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()

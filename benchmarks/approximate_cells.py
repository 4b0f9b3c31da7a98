"""Approximate 8x8 multipliers in library cells, beside EvoApproxLib's of the same worst-case error.

DIRECTORY is multiplers/8x8_unsigned of github.com/ehw-fit/evoapproxlib. Each of its circuits gets ABC's usual
flow. The smallest that meets a bound then gets ABC's best flow within that delay, as in mapping_peers.py.
cgpkit starts from the truth table, and has the delay of that netlist as its limit. OpenSTA measures both.
"""

import re
import tempfile
from statistics import geometric_mean

from approximation import BOUNDS
from mapping_peers import create_parser, create_tools, run_case

import cgpkit


def convert_multipliers(directory, output_directory, max_bound):
    """Write each multiplier as AIGER. Return the worst-case errors that their headers state, by path."""
    errors = {}
    for path in sorted(directory.glob("*/mul8u_*.v")):
        converted = output_directory / f"{path.stem}.aig"
        if (
            "pdk" not in path.stem
            and (error := int(re.search(r"WCE = (\d+)", path.read_text())[1])) <= max_bound
        ):
            if not converted.exists():
                cgpkit.convert(path, converted, top=path.stem)
            errors[converted] = error
    return errors


def main():
    parser = create_parser(__doc__, circuits_help="DIRECTORY")
    parser.add_argument("--bounds", nargs="+", type=int, default=BOUNDS)
    parser.add_argument("--seed", type=int, default=1)
    options, ratios = parser.parse_args(), []
    print("| worst error | EvoApproxLib | area / ps | cgpkit: area / ps | ratio |")
    with tempfile.TemporaryDirectory() as directory:
        abc, target = create_tools(options, directory)
        errors = convert_multipliers(options.circuits[0], options.output, max(options.bounds))
        areas = {path: run_case(abc, target, path, options.output, 0)["usual"]["area"] for path in errors}
        for bound in options.bounds:
            path = min((one for one in errors if errors[one] <= bound), key=areas.get)
            records = run_case(abc, target, path, options.output, options.time)
            peer = records["best"]
            result = cgpkit.synthesize(
                "mult8",
                liberty=target.library,
                driving_cell=options.driving_cell,
                load=options.load,
                max_error=bound,
                max_delay=peer["delay"],
                time=options.time,
                seed=options.seed,
                jobs=1,
                output=options.output / f"mult8_wce{bound}.v",
            )
            ours = target.measure_netlist(result.netlist)
            ratios.append(ours["area"] / peer["area"])
            cells = " | ".join(f"{one['area']:,.5g} / {one['delay']:,.5g}" for one in (peer, ours))
            print(f"| {bound} | {path.stem} | {cells} | {ratios[-1]:.3f} |", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()

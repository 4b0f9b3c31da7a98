"""`cgpkit synth`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from cgpkit.cli.options import (
    CheckpointPath,
    Define,
    DontUse,
    Include,
    Jobs,
    Json,
    Liberty,
    MaxEvaluations,
    Parameter,
    Seed,
    Time,
    Top,
)
from cgpkit.cli.terminal import print_json, show_progress
from cgpkit.utils.errors import InputError
lazy from cgpkit.api.front import synthesize_front
lazy from cgpkit.api.synthesize import synthesize


def _parse_costs(text: str) -> dict[str, float]:
    try:
        return {name: float(cost) for name, cost in (pair.split("=") for pair in text.split(","))}
    except ValueError:
        raise InputError(f"--costs takes pairs such as xor=2,not=0.5, not {text!r}") from None


def _parse_bounds(option: str, text: str | None, unit: str = "") -> Any:
    """Return one number, or a list of several for a Pareto front."""
    if text is None:
        return None
    if re.search(r",0\d", text):
        raise InputError(f"{option} takes commas only between bounds; write {text!r} without them")
    try:
        bounds = [float(item) for item in text.split(",")]
    except ValueError:
        raise InputError(
            f"{option} takes a number{unit}, or several with commas between, not {text!r}"
        ) from None
    return bounds if len(bounds) > 1 else bounds[0]


def command(
    spec: Annotated[
        list[str],
        typer.Argument(
            metavar="SPEC...",
            help="Verilog files, a file (.blif .aig .pla...), or a benchmark (add3, mult4...).",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write .v, .blif, .aig, .c, .json, .svg..."),
    ] = None,
    top: Top = None,
    include: Include = None,
    define: Define = None,
    parameter: Parameter = None,
    gates: Annotated[
        str | None,
        typer.Option(
            metavar="aig|xaig|LIST",
            help="ANDs, or ANDs and XORs, with free inverters; or a list such as nand,not. "
            "[default: xaig, or aig for an AIGER file]",
        ),
    ] = None,
    costs: Annotated[
        str | None, typer.Option(metavar="GATE=COST,...", help="Such as xor=2,not=0.5. [default: 1 each]")
    ] = None,
    liberty: Liberty = None,
    dont_use: DontUse = None,
    max_delay: Annotated[
        str | None,
        typer.Option(
            metavar="PS,...", help="With --liberty. Several give a Pareto front. [default: the input's]"
        ),
    ] = None,
    driving_cell: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Drives each input. [default: the second smallest buffer]"),
    ] = None,
    load: Annotated[
        float | None,
        typer.Option(metavar="FF", help="On each output. [default: two of the smallest inverter]"),
    ] = None,
    lut: Annotated[
        int | None, typer.Option(metavar="K", help="Minimize LUTs of K inputs, from 3 to 6.")
    ] = None,
    max_depth: Annotated[int | None, typer.Option(help="The most gates or LUTs on any path.")] = None,
    preserve: Annotated[
        str | None,
        typer.Option(
            metavar="LIST|none",
            help="What a netlist keeps: timing (no deeper), paths (no new ones), unknowns (no new X). "
            "[default: all three]",
        ),
    ] = None,
    max_error: Annotated[
        str | None,
        typer.Option(
            metavar="N,...", help="Approximate: bound the worst error. Several give a Pareto front."
        ),
    ] = None,
    max_mean_error: Annotated[
        str | None, typer.Option(metavar="X,...", help="Approximate: bound the mean absolute error.")
    ] = None,
    max_error_rate: Annotated[
        str | None,
        typer.Option(metavar="FRACTION,...", help="Approximate: bound the fraction of wrong rows."),
    ] = None,
    number: Annotated[
        str | None,
        typer.Option(metavar="OUTPUTS", help="The approximate number, top bit first: p[15:0] or c,s[3:0]."),
    ] = None,
    signed: Annotated[
        bool | None,
        typer.Option(
            "--signed/--unsigned", help="That number's sign. Adders and multipliers need neither option."
        ),
    ] = None,
    time: Time = None,
    max_evaluations: MaxEvaluations = None,
    seed: Seed = None,
    jobs: Jobs = None,
    chains: Annotated[
        int | None, typer.Option(help="Circuits annealed in parallel. [default: 4, more in a long search]")
    ] = None,
    checkpoint: CheckpointPath = None,
    json: Json = False,
) -> None:
    """Find a small circuit for a truth table or a netlist by annealed resubstitution, and verify it.

    The search takes 10 s unless it is given a limit. Ctrl-C ends it early and keeps the best so far.
    """
    bounds = {
        "max_error": _parse_bounds("--max-error", max_error),
        "max_mean_error": _parse_bounds("--max-mean-error", max_mean_error),
        "max_error_rate": _parse_bounds("--max-error-rate", max_error_rate),
        "max_delay": _parse_bounds("--max-delay", max_delay, " in ps"),
    }
    lists = [f"--{name.replace('_', '-')}" for name, bound in bounds.items() if isinstance(bound, list)]
    if len(lists) > 1:
        raise InputError(f"a front takes several values for exactly one of {' and '.join(lists)}")
    with show_progress() as progress:
        result = (synthesize_front if lists else synthesize)(
            spec if len(spec) > 1 else spec[0],
            top=top,
            include=include,
            define=define,
            parameter=parameter,
            gates=gates,
            costs=None if costs is None else _parse_costs(costs),
            liberty=liberty or None,
            dont_use=dont_use or (),
            driving_cell=driving_cell,
            load=load,
            lut=lut,
            max_depth=max_depth,
            preserve=preserve,
            number=number,
            signed=signed,
            **bounds,
            time=time,
            max_evaluations=max_evaluations,
            seed=seed,
            jobs=jobs,
            chains=chains,
            output=output,
            checkpoint=checkpoint,
            progress=progress,
        )
    if json:
        print_json(result.to_dict())
    else:
        print(result)
    raise typer.Exit(130 if result.interrupted else 0)

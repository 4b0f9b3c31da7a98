"""`cgpkit fit`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from cgpkit.cli.commands.predict import Data, DateFormat, Decimal, Delimiter, Encoding, Sheet, SkipLines
from cgpkit.cli.options import CheckpointPath, Jobs, Json, MaxEvaluations, Seed, Time
from cgpkit.cli.terminal import print_json, show_progress
lazy from cgpkit.api.fit import fit_table
lazy from cgpkit.regression.estimators.options import FitOptions
lazy from cgpkit.regression.estimators.report import require_outputs
lazy from cgpkit.regression.estimators.tables import ColumnRoles
lazy from cgpkit.regression.io.sheets import TableLayout


def _make_option(text: str) -> Any:
    return typer.Option(help=text, metavar="NAMES", show_default=False)


def command(
    data: Data,
    target: Annotated[list[str], _make_option("The column to predict, or a comma-separated list.")],
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the model (.json), the formula (.txt, .tex, .py, .c) or a figure (.png, .svg, .pdf). "
            "May be given several times.",
        ),
    ] = None,
    features: Annotated[
        list[str] | None, _make_option("Predict from only these columns. [all others]")
    ] = None,
    ignore: Annotated[list[str] | None, _make_option("Columns to leave out.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="NAME", help="A column of row weights.")] = None,
    sigma: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column of error bars: the noise's standard deviations."),
    ] = None,
    loss: Annotated[
        str, typer.Option(metavar="NAME", help="auto infers the noise. Or squared, log, relative or huber.")
    ] = "auto",
    template: Annotated[
        str | None,
        typer.Option(
            metavar="FORMULA", help="Fit this form, such as 'a*(1 - exp(-b*x))'. f(x) is searched for."
        ),
    ] = None,
    units: Annotated[
        str | None, typer.Option(metavar="LIST", help="Allow only consistent formulas: F=N,m=kg,r=m.")
    ] = None,
    monotonic: Annotated[
        str | None, typer.Option(metavar="LIST", help="Such as dose=increasing,age=decreasing.")
    ] = None,
    nesting: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="How deep functions may nest, such as 'sin(cos)=0,exp(exp)=0'."),
    ] = None,
    categorical: Annotated[
        list[str] | None, _make_option("Columns of labels, whose groups get their own constants.")
    ] = None,
    classify: Annotated[
        bool,
        typer.Option("--classify", help="The target holds numeric codes of classes. Text needs no flag."),
    ] = False,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Leave out rows that have missing values.")
    ] = False,
    keep_summary_rows: Annotated[
        bool, typer.Option("--keep-summary-rows", help="Fit rows that look like totals or means as data.")
    ] = False,
    functions: Annotated[
        str | None, typer.Option(metavar="LIST", help="[add,sub,mul,div,sin,cos,exp,log,sqrt,square]")
    ] = None,
    max_size: Annotated[
        int | None,
        typer.Option(help="Limit on a formula's operators, variables and numbers. [64; classes 128]"),
    ] = None,
    initial: Annotated[str | None, typer.Option(metavar="FORMULA", help="A formula to start from.")] = None,
    chains: Annotated[
        int | None, typer.Option(help="Annealing chains; more --jobs than this do not help. [4]")
    ] = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    skip_lines: SkipLines = None,
    date_format: DateFormat = None,
    time: Time = None,
    max_evaluations: MaxEvaluations = None,
    seed: Seed = None,
    jobs: Jobs = None,
    checkpoint: CheckpointPath = None,
    json: Json = False,
) -> None:
    """Find a short formula for a column of a table.

    It infers whether the noise is additive, proportional or heavy-tailed. It prints the best formula of each
    size, and the selected one with its standard errors and its R2 on held-out rows. By default it evaluates
    3 million formulas, and it stops early at an exact fit.
    """
    limits: dict[str, Any] = {"max_size": max_size, "chains": chains, "max_evaluations": max_evaluations}
    given = {name: value for name, value in limits.items() if value is not None}
    given |= {"template": template, "units": units, "monotonic": monotonic, "nesting": nesting}
    options = FitOptions(functions=functions, initial=initial, max_time=time, loss=loss, **given)
    roles = ColumnRoles(
        targets=target,
        features=features or (),
        ignore=ignore or (),
        weights=weights,
        sigma=sigma,
        categorical=categorical or (),
        classify=classify,
    )
    layout = TableLayout(
        sheet=sheet,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        skip_lines=",".join(skip_lines or ()),
        date_format=date_format,
    )
    require_outputs(output or (), data, checkpoint)
    with show_progress() as progress:
        result = fit_table(
            data,
            roles,
            options,
            layout,
            class_max_size=max_size,
            drop_missing=drop_missing,
            keep_summary_rows=keep_summary_rows,
            seed=seed,
            jobs=jobs,
            checkpoint=checkpoint,
            progress=progress,
        )
    try:
        result.save_all(output or ())
    finally:
        if json:
            print_json(result.to_dict())
        else:
            print(result.format_report(shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
    raise typer.Exit(130 if result.model.stop == "interrupted" else 0)

"""`cgpkit predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

lazy from cgpkit.api.predict import predict_table
lazy from cgpkit.regression.classification.model import load_model
lazy from cgpkit.regression.io.sheets import TableLayout

Data = Annotated[Path, typer.Argument(help="A .csv, .tsv or .xlsx table with a header.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook. [the one that has the columns]")]
Delimiter = Annotated[str | None, typer.Option(help="The separator: a character, tab or space. [detected]")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, . or , [detected]")]
Encoding = Annotated[str | None, typer.Option(help="Text encoding, such as cp1252 or utf-16. [utf-8]")]
SkipLines = Annotated[
    list[str] | None, typer.Option(metavar="LINES", help="Line numbers to skip, such as 2,14-16.")
]
DateFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT", help="The format of dates, such as %d/%m/%Y; none reads 20240131 as a number."
    ),
]


def command(
    model: Annotated[Path, typer.Argument(help="A .json file from `cgpkit fit` or an estimator's save.")],
    data: Data,
    entry: Annotated[int | None, typer.Option(help="The formula's index in the front. [chosen]")] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Give a row with a missing value an empty prediction.")
    ] = False,
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add prediction intervals of this level, such as 0.95."),
    ] = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    skip_lines: SkipLines = None,
    date_format: DateFormat = None,
) -> None:
    """Apply a saved formula to a table, and print CSV with a row for each of its rows.

    Columns are matched by name, and only the formula's are needed. Where the formula is undefined, the
    cell is empty and a message says so.
    """
    layout = TableLayout(
        sheet=sheet,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        skip_lines=",".join(skip_lines or ()),
        date_format=date_format,
    )
    predict_table(load_model(model), data, layout, sys.stdout, entry, allow_missing, interval)

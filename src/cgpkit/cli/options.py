"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def parse_count(text: str) -> int:
    """A whole number, which may be written as 1e7 or 10_000_000."""
    if str(text).isdecimal():
        return int(text)
    if not (number := float(text)).is_integer():
        raise ValueError(text)
    return int(number)


Seed = Annotated[int | None, typer.Option(help="Repeats a result. [default: a new one, which is reported]")]
Jobs = Annotated[int | None, typer.Option(help="Threads. [default: the cores that the process may use]")]
Time = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop the search after this long.")]
MaxEvaluations = Annotated[
    int | None,
    typer.Option(parser=parse_count, metavar="COUNT", help="Stop the search after this many evaluations."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
CheckpointPath = Annotated[
    Path | None,
    typer.Option("--checkpoint", help="Save the search here as it goes, and resume from here if it exists."),
]
Top = Annotated[
    str | None,
    typer.Option(metavar="MODULE", help="Verilog: the top module. [default: the only one not instantiated]"),
]
Include = Annotated[
    list[Path] | None,
    typer.Option("--include", "-I", metavar="DIRECTORY", help="Verilog: an include directory. Repeatable."),
]
Define = Annotated[
    list[str] | None,
    typer.Option("--define", "-D", metavar="NAME[=VALUE]", help="Verilog: a macro. Repeatable."),
]
Parameter = Annotated[
    list[str] | None,
    typer.Option("--parameter", "-P", metavar="NAME=VALUE", help="Verilog: a top parameter. Repeatable."),
]
Liberty = Annotated[
    list[Path] | None,
    typer.Option("--liberty", metavar="FILE", help="A cell library, in Liberty or genlib. Repeatable."),
]
DontUse = Annotated[
    list[str] | None,
    typer.Option(
        "--dont-use", metavar="PATTERN", help="Add no cell whose name matches this glob. Repeatable."
    ),
]

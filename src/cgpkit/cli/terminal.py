"""Progress on standard error, and JSON on standard output."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from cgpkit.utils.formatting import format_count, format_duration
lazy from cgpkit.runtime.progress import Progress, ProgressCallback

_LOG_INTERVAL = 10.0
_MEASURE_FORMATS = {
    "fitness": "fitness {:g}",
    "gates": "{:,} gates",
    "depth": "depth {:,}",
    "luts": "{:,.0f} LUTs",
    "area": "area {:,.6g}",
    "delay": "delay {:,.6g} ps",
    "log_loss": "training log loss {:.4g}",
    "r2": "training R2 {:.6g}",
}


def print_json(document: Any) -> None:
    """Print strict JSON: a number that is not finite becomes null."""
    digits = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)  # a long genome's exact counts have thousands of them
    try:
        print(json.dumps(_replace_nonfinite(document), indent=1, allow_nan=False))
    finally:
        sys.set_int_max_str_digits(digits)


def _replace_nonfinite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_progress(progress: Progress) -> str:
    """For example "3 of 10 runs, 2 solved; 1,200 evaluations, fitness 4"."""
    job, search = [], []
    if progress.total_count:
        job.append(f"{progress.finished_count:,} of {format_count(progress.total_count, progress.unit)}")
        if progress.solved_count is not None:
            job.append(f"{progress.solved_count:,} solved")
    if progress.remaining_seconds is not None:
        job.append(f"about {format_duration(progress.remaining_seconds)} left")
    if progress.evaluations is not None:
        search.append(format_count(progress.evaluations, "evaluation"))
    search += [_MEASURE_FORMATS[name].format(value) for name, value in progress.best.items()]
    return "; ".join(", ".join(parts) for parts in (job, search) if parts)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """A bar on a terminal; elsewhere, a line every ten seconds."""
    if not sys.stderr.isatty():
        yield _make_line_printer()
        return
    columns = (
        rich_progress.BarColumn(bar_width=24),
        rich_progress.TimeElapsedColumn(),
        rich_progress.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with rich_progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda fraction, progress: bar.update(
            task,
            total=None if fraction is None else 1,
            completed=fraction or 0,
            description=format_progress(progress),
        )


def _make_line_printer() -> ProgressCallback:
    due_time = 0.0

    def print_line(fraction: float | None, progress: Progress) -> None:
        nonlocal due_time
        # Counted from the search's start, after any compilation.
        due_time = due_time or time.monotonic() + _LOG_INTERVAL
        if time.monotonic() >= due_time:
            due_time = time.monotonic() + _LOG_INTERVAL
            print(
                ("" if fraction is None else f"{fraction:4.0%} ") + format_progress(progress), file=sys.stderr
            )

    return print_line

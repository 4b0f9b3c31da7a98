"""`synthesize_front`: one search for each of several error bounds or delay limits."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cgpkit.api.synthesize import is_table, load_source, require_circuit_output, synthesize
from cgpkit.circuits.io.formats import CircuitSpec, load_table
from cgpkit.circuits.io.libraries import resolve_library
from cgpkit.circuits.io.yosys.sources import VerilogOptions
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.front import FRONT_MEASURES, CircuitParetoFront, extend_front
from cgpkit.circuits.optimization.preservation import parse_guarantees
from cgpkit.circuits.optimization.results import ERROR_METRICS, UnmetDelayError
from cgpkit.circuits.optimization.tolerance import resolve_tolerance
from cgpkit.runtime.interrupts import defer_interrupts
from cgpkit.runtime.progress import Progress, ProgressCallback
from cgpkit.runtime.random import resolve_seed
from cgpkit.utils.errors import InputError, require_number
from cgpkit.utils.files import PathLike, require_writable, write_atomically


def synthesize_front(
    spec: CircuitSpec,
    *,
    seed: int | None = None,
    output: PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> CircuitParetoFront:
    """Find the Pareto front of cost against error or delay, with one `synthesize` for each of several bounds.

    Args:
        spec: As for `synthesize`. With an error bound it has at most 16 inputs.
        seed: The seed of every search.
        output: With "m.v" and `max_error=[4, 16]`, the files are m_wce4.v, m_wce16.v, the table m_front.csv
            and the plot m_front.svg.
        checkpoint: Each bound gets a checkpoint, whose name is tagged in the same way.
        progress: As for `synthesize`. The fraction covers all bounds.
        **options: Other arguments of `synthesize`. Exactly one of `max_error`, `max_mean_error`,
            `max_error_rate` and `max_delay` must be a list. `time` and `max_evaluations` apply to each.

    Returns:
        A result for each bound. After Ctrl-C, only for those that were reached. A delay that is not met
        is logged, and listed in `unmet_bounds`.

    Raises:
        InputError: As for `synthesize`, or not exactly one kind of bound is a list, or no delay is met.
        OSError: A file could not be written. The exception's `result` attribute holds the front so far.

    Examples:
        >>> front = synthesize_front("mult4", max_error=[2, 16], max_evaluations=50_000, seed=1)
        >>> front.bounds
        (2, 16)
        >>> front.points[0].gates > front.points[1].gates
        True
    """
    measures = [name for name in FRONT_MEASURES if isinstance(options.get(name), Iterable)]
    if len(measures) != 1:
        raise InputError(f"a front takes several values for exactly one of {', '.join(FRONT_MEASURES)}")
    [measure], shared_seed = measures, resolve_seed(seed)
    if options.get("liberty") is not None:
        options["liberty"] = resolve_library(options["liberty"], options.pop("dont_use", ()))
    library, lut = options.get("liberty"), options.get("lut")
    verilog_options = VerilogOptions(
        *(options.pop(name, None) for name in ("top", "include", "define", "parameter"))
    )
    source = load_source(spec, library, lut, verilog_options, is_approximate=measure in ERROR_METRICS)
    bounds, front = _resolve_bounds(source, measure, options), CircuitParetoFront(measure)
    tags = [FRONT_MEASURES[measure].tag + str(bound).removesuffix(".0") for bound in bounds]
    if isinstance(options.get("gates"), Iterator):  # it would be exhausted by the first search
        options["gates"] = list(options["gates"])
    if options.get("preserve") is not None:
        options["preserve"] = parse_guarantees(options["preserve"]).names
    if output is not None:
        for tag in tags:
            require_circuit_output(
                _tag_path(output, tag),
                spec,
                checkpoint and _tag_path(checkpoint, tag),
                source,
                is_mapped=bool(library or lut),
            )
        for suffix in (".csv", ".svg"):
            require_writable(_tag_path(output, "front", suffix))
    with defer_interrupts() as stop_event:
        for index, (bound, tag) in enumerate(zip(bounds, tags, strict=True)):
            options[measure] = bound
            try:
                result = synthesize(
                    spec if isinstance(source, Netlist) and is_table(spec, source) else source,
                    **options,
                    seed=seed if checkpoint and _tag_path(checkpoint, tag).exists() else shared_seed,
                    output=output and _tag_path(output, tag),
                    checkpoint=checkpoint and _tag_path(checkpoint, tag),
                    progress=progress and partial(_report_bound_progress, progress, index, len(bounds)),
                )
                front, shared_seed = extend_front(front, bound, result), result.seed
                if output is not None:
                    front.points[-1].save(_tag_path(output, tag))
                    write_atomically(_tag_path(output, "front", ".csv"), front.to_csv())
                    write_atomically(_tag_path(output, "front", ".svg"), front.to_svg())
            except UnmetDelayError as error:
                if not front.points and (stop_event.is_set() or bound == bounds[-1]):
                    raise
                logging.getLogger("cgpkit").warning("The front omits max_delay %g: %s.", bound, error)
                front = replace(front, unmet_bounds=(*front.unmet_bounds, bound))
            except OSError as error:
                unsaved = getattr(error, "result", None)
                error.result = extend_front(front, bound, unsaved) if unsaved else front  # type: ignore[attr-defined]
                raise
            except KeyboardInterrupt:
                if not front.points:
                    raise
            if stop_event.is_set() or len(front.points) + len(front.unmet_bounds) == index:
                return replace(front, interrupted=True)
    return front


def _resolve_bounds(source: TruthTable | Netlist, measure: str, options: dict[str, Any]) -> Sequence[float]:
    """Return the distinct values of `options[measure]`, validated and sorted."""
    if measure == "max_delay":
        if not (delays := {require_number(measure, delay, above=0) for delay in options[measure]}):
            raise InputError(f"{measure} must list one or more numbers")
        return sorted(delays)
    table = load_table(source)
    shared = {name: options.get(name) for name in (*ERROR_METRICS, "number", "signed")}
    tolerances = [resolve_tolerance(table, source, **shared | {measure: bound}) for bound in options[measure]]
    bounds = {getattr(tolerance, ERROR_METRICS[measure].field, None) for tolerance in tolerances}
    if not bounds or None in bounds:
        raise InputError(f"{measure} must list one or more numbers")
    return sorted(bounds)  # type: ignore[arg-type]


def _tag_path(path: PathLike, tag: str, suffix: str | None = None) -> Path:
    return Path(path).parent / f"{Path(path).stem}_{tag}{suffix or Path(path).suffix}"


def _report_bound_progress(
    callback: ProgressCallback, index: int, count: int, fraction: float | None, progress: Progress
) -> None:
    progress = replace(progress, unit="bound", finished_count=index, total_count=count)
    callback((index + (fraction or 0)) / count, progress)

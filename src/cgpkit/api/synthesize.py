"""`synthesize`: small circuits, by annealed resubstitution."""

import logging
import math
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cgpkit.circuits.io.formats import (
    TABLE_SUFFIXES,
    CircuitSpec,
    load_spec,
    load_table,
    require_output,
)
from cgpkit.circuits.io.libraries import LibrarySpec, resolve_library
from cgpkit.circuits.io.names import report_renaming_once
from cgpkit.circuits.io.yosys.sources import Assignments, VerilogOptions
from cgpkit.circuits.networks.builder import expand_mapped_nodes
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.number import Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.factory import create_gate_search
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import ALL_GUARANTEES, Guarantees, Objective
from cgpkit.circuits.optimization.population import MAX_CHAINS
from cgpkit.circuits.optimization.preservation import parse_guarantees
from cgpkit.circuits.optimization.results import (
    ERROR_METRICS,
    MAX_TABLE_INPUTS,
    Synthesis,
)
from cgpkit.circuits.optimization.search import create_checkpoint
from cgpkit.circuits.optimization.tolerance import resolve_tolerance, warn_of_conflicting_number
from cgpkit.runtime.budget import UNLIMITED, Budget
from cgpkit.runtime.checkpoint import read_identity
from cgpkit.runtime.driver import Driver, Search
from cgpkit.runtime.interrupts import defer_interrupts
from cgpkit.runtime.progress import ProgressCallback
from cgpkit.runtime.threads import resolve_jobs
from cgpkit.utils.errors import InputError, require_integer, require_number
from cgpkit.utils.files import PathLike, require_distinct_paths
lazy from cgpkit.circuits.mapping.search import MappingSearch
lazy from cgpkit.circuits.mapping.target import LutTarget, Target, create_cell_target

DEFAULT_SECONDS = 10.0


@report_renaming_once()
def synthesize(
    spec: CircuitSpec,
    *,
    top: str | None = None,
    include: PathLike | Iterable[PathLike] | None = None,
    define: Assignments | None = None,
    parameter: Assignments | None = None,
    gates: str | Iterable[str] | None = None,
    costs: Mapping[str, float] | None = None,
    liberty: LibrarySpec | None = None,
    dont_use: str | Iterable[str] = (),
    max_delay: float | None = None,
    driving_cell: str | None = None,
    load: float | None = None,
    lut: int | None = None,
    max_depth: int | None = None,
    preserve: str | Iterable[str] | None = None,
    max_error: int | None = None,
    max_mean_error: float | None = None,
    max_error_rate: float | None = None,
    number: str | Sequence[str] | None = None,
    signed: bool | None = None,
    time: float | None = None,
    max_evaluations: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    chains: int | None = None,
    output: PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: ProgressCallback | None = None,
) -> Synthesis:
    """Search for the cheapest circuit, and among those the shallowest, by annealed resubstitution.

    Ctrl-C ends the search, and the result then holds the best circuit so far.

    Args:
        spec: A benchmark's name, a circuit file, a Python function of bits, a `TruthTable`, a `Netlist` or
            a `Genome`; or a list of Verilog files. Above 16 inputs it is optimized in windows, and proved
            equivalent.
        top: The top module of a Verilog design, as for `load_circuit`.
        include: Verilog include directories, as for `load_circuit`.
        define: Verilog macros, as for `load_circuit`.
        parameter: Values for the top module's parameters, as for `load_circuit`.
        gates: "aig" or "xaig", where inverters are free, or a list such as "nand" or "and,or,not".
            By default "xaig"; but "aig" for an AIGER `output`, unless there are `costs`.
        costs: The cost of each gate that does not cost 1, such as `{"xor": 2}`.
        liberty: Liberty or genlib files. The result is then a netlist of their cells, with the least area.
        dont_use: Glob patterns for cells that must not be added.
        max_delay: In ps. By default the delay of the given netlist, or of its first mapping.
        driving_cell: The cell that drives each input. By default the second smallest buffer.
        load: On each output, in fF. By default that of two of the smallest inverter.
        lut: From 3 to 6. The result is then a netlist of the fewest LUTs with that many inputs.
        max_depth: The maximum number of gates or LUTs on any path.
        preserve: What the result keeps of a netlist, as a list or as text such as "timing,paths": "timing"
            (no deeper), "paths" (no output gains a path from an input) and "unknowns" (no new X in
            simulation; not with an error bound). By default all of them; "none" keeps only the function.
            The gates of clocks and asynchronous pins always stay as they are.
        max_error: Lets the outputs, read as a number, differ by at most this on any row.
        max_mean_error: A bound on that number's mean absolute error.
        max_error_rate: A bound on the fraction of rows on which it is wrong.
        number: Its outputs from the top bit down, such as "p[15:0]" or "carry,s[3:0]". Others stay exact.
        signed: Whether it is in two's complement. An adder or a multiplier needs neither argument.
        time: Seconds of search: 10, unless `max_evaluations` is given.
        max_evaluations: A limit on work that, unlike `time`, gives a reproducible result.
        seed: By default the checkpoint's, or else a random one.
        jobs: The thread count, which does not affect the result. By default, every core.
        chains: The circuits annealed in parallel, which limits the busy threads. By default 4, and more as
            the search grows long. Only for up to 16 inputs.
        output: A file for the result. It also receives the best circuit so far every few seconds.
        checkpoint: A file that the search is saved to periodically, and resumes from if it exists.
            `max_evaluations` then counts from the first start, and `time` from this one.
        progress: Called up to ten times a second with the fraction done and a `Progress` record.

    Returns:
        The verified circuit, with its size and the seed and evaluation count that reproduce it.

    Raises:
        InputError: An argument or a file is invalid, `gates` cannot express the function, `checkpoint`
            belongs to another search, or no circuit within `max_depth` was found.
        OSError: The final write of `output` failed. The exception's `result` attribute holds the result.
        KeyboardInterrupt: Ctrl-C came before the search began, or twice.

    Examples:
        >>> def full_adder(a, b, carry):
        ...     return a ^ b ^ carry, a + b + carry > 1
        >>> result = synthesize(full_adder, gates="nand", max_evaluations=200_000, seed=1)
        >>> result.gates, result.verified
        (9, True)
    """
    thread_count, budget = resolve_jobs(jobs), _create_budget(max_evaluations, time)
    cell_options = {
        "dont_use": dont_use or None,
        "max_delay": max_delay,
        "driving_cell": driving_cell,
        "load": load,
    }
    _require_compatible_options(
        liberty, lut, {"gates": gates, "costs": costs, "chains": chains}, cell_options, max_depth
    )
    objective = _create_objective(gates, costs, max_depth, output)
    chains = None if chains is None else require_integer("chains", chains, 1, MAX_CHAINS)
    bounds: dict[str, Any] = dict(
        zip(ERROR_METRICS, (max_error, max_mean_error, max_error_rate), strict=True)
    )
    for name, bound in (bounds | {"max_delay": max_delay}).items():
        if isinstance(bound, list | tuple):
            raise InputError(f"{name} must be one number; synthesize_front takes several")
    bounds |= {"number": number, "signed": signed}
    library = resolve_library(liberty, dont_use)
    is_approximate = any(one is not None for one in bounds.values())
    verilog_options = VerilogOptions(top, include, define, parameter)
    source = load_source(spec, library, lut, verilog_options, is_approximate=is_approximate)
    if output is not None:
        require_circuit_output(output, spec, checkpoint, source, is_mapped=bool(library or lut))
    tolerance = None
    if is_approximate:
        table = load_table(source)
        if tolerance := resolve_tolerance(table, source, **bounds):
            warn_of_conflicting_number(table, source, tolerance.number)
    if chains is not None and source.inputs > MAX_TABLE_INPUTS:
        raise InputError(
            f"chains are for up to {MAX_TABLE_INPUTS} inputs; a wider netlist is cut into windows"
        )
    target: Target | None = None
    if library:
        target = create_cell_target(source, library, max_delay, driving_cell, load)
    elif lut:
        target = LutTarget(lut, objective.max_depth)
    guarantees = _resolve_guarantees(preserve, spec, source, tolerance, None if target else checkpoint)
    preserved, goal = None if guarantees is None else guarantees.names, (target or objective).get_identity()
    with (
        create_checkpoint(checkpoint, source, goal, tolerance, chains, seed, preserved) as opened,
        defer_interrupts() as stop_event,
    ):
        search: Search[Synthesis]
        poll = partial(_raise_if_interrupted, stop_event)
        if target:
            search = MappingSearch(source, target, guarantees, tolerance, opened.seed, output, poll)
        else:
            search = create_gate_search(
                source,
                objective,
                guarantees,
                tolerance,
                opened.seed,
                output=output,
                chain_count=chains,
                poll=poll,
            )
        if objective.library.has_xor and _is_aiger(output):
            logging.getLogger("cgpkit").warning(
                "AIGER writes an XOR as three ANDs, so the file may grow; --gates aig gives it the fewest."
            )
        return Driver(budget, thread_count=thread_count, checkpoint=opened, progress=progress).run(search)


def _require_compatible_options(
    liberty: object,
    lut: int | None,
    gate_options: Mapping[str, object],
    cell_options: Mapping[str, object],
    max_depth: int | None,
) -> None:
    excluded = dict(gate_options)
    if liberty is not None:
        excluded |= {"lut": lut, "max_depth": max_depth}
    for name, value in excluded.items():
        if value is not None and (liberty is not None or lut is not None):
            raise InputError(f"{name} cannot be combined with {'lut' if liberty is None else 'liberty'}")
    for name, value in cell_options.items():
        if value is not None and liberty is None:
            raise InputError(f"{name} needs liberty, a cell library")


def _is_aiger(path: PathLike | None) -> bool:
    return Path(path or "").suffix.lower() in (".aig", ".aag")


def _create_objective(
    gates: str | Iterable[str] | None,
    costs: Mapping[str, float] | None,
    max_depth: int | None,
    output: PathLike | None,
) -> Objective:
    if gates is None:  # AIGER has no XOR, so the fewest XORs and ANDs can make a larger file
        gates = "aig" if _is_aiger(output) and not costs else "xaig"
    return Objective(
        Library(gates, costs), None if max_depth is None else require_integer("max_depth", max_depth, 0)
    )


def is_table(spec: CircuitSpec, source: TruthTable | Netlist) -> bool:
    """A PLA with cubes is read as a netlist, but it specifies only a function."""
    is_table_file = isinstance(spec, str | os.PathLike) and Path(spec).suffix.lower() in TABLE_SUFFIXES
    return is_table_file or isinstance(source, TruthTable)


def _resolve_guarantees(
    preserve: str | Iterable[str] | None,
    spec: CircuitSpec,
    source: TruthTable | Netlist,
    tolerance: Tolerance | None,
    checkpoint: PathLike | None,
) -> Guarantees | None:
    """Return None for a truth table, and for a search that resumes a checkpoint without guarantees."""
    guarantees = ALL_GUARANTEES if preserve is None else parse_guarantees(preserve)
    if preserve is not None and any(guarantees) and is_table(spec, source):
        logging.getLogger("cgpkit").warning("A truth table has no structure, so --preserve does not apply.")
    elif preserve is not None and guarantees.unknowns and tolerance:
        logging.getLogger("cgpkit").warning("With an error bound, --preserve unknowns does not apply.")
    if is_table(spec, source):
        return None
    identity = read_identity(checkpoint)
    if (
        identity is not None
        and identity.get("preserve") is None
        and (preserve is None or not any(guarantees))
    ):
        logging.getLogger("cgpkit").warning(
            "Checkpoint %s predates --preserve, so it resumes as --preserve none: the result may be deeper, "
            "and have new paths and unknowns. Give another path to start a search that preserves them.",
            checkpoint,
        )
        return None
    return guarantees._replace(unknowns=False) if tolerance else guarantees


def _create_budget(max_evaluations: int | None, time: float | None) -> Budget:
    limit = UNLIMITED if max_evaluations is None else require_integer("max_evaluations", max_evaluations, 0)
    default_seconds = DEFAULT_SECONDS if max_evaluations is None else math.inf
    return Budget(limit, default_seconds if time is None else require_number("time", time, above=0))


def load_source(
    spec: CircuitSpec,
    library: CellLibrary | None,
    lut: int | None,
    verilog_options: VerilogOptions,
    *,
    is_approximate: bool,
) -> TruthTable | Netlist:
    source = load_spec(spec, verilog_options, library, lut, requires_mapping=True)
    if isinstance(source, Netlist) and not library and not (lut and LutTarget(lut, None).is_mapped(source)):
        source = expand_mapped_nodes(source)
    if is_approximate and source.inputs > MAX_TABLE_INPUTS:
        raise InputError(
            f"{source.name} has {source.inputs:,} inputs, "
            f"and an approximate search takes up to {MAX_TABLE_INPUTS}"
        )
    return source


def require_circuit_output(
    output: PathLike,
    spec: CircuitSpec,
    checkpoint: PathLike | None,
    source: TruthTable | Netlist,
    *,
    is_mapped: bool,
) -> None:
    if is_mapped and Path(output).suffix.lower() not in (".v", ".sv", ".blif"):
        raise InputError(f"cannot write {output}: only .v and .blif hold cells and LUTs")
    if Path(output).suffix.lower() in TABLE_SUFFIXES:
        raise InputError(f"cannot write {output}: a truth table holds no gates; use .v, .blif or .aig")
    require_output(output, source)
    for path in spec if isinstance(spec, list | tuple) else [spec]:
        require_distinct_paths(output, path, checkpoint)


def _raise_if_interrupted(stop_event: threading.Event) -> None:
    """Before the search there is no proved result, so Ctrl-C abandons a proof and changes no file."""
    if stop_event.is_set():
        raise KeyboardInterrupt

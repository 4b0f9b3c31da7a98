"""`convert`: writing a circuit, a truth table or a genome in another format."""

import os
from collections.abc import Iterable
from pathlib import Path

from cgpkit.circuits.io.conversion import Conversion, convert_circuit, convert_genome
from cgpkit.circuits.io.formats import CircuitSpec, load_circuit, read_circuit, require_output
from cgpkit.circuits.io.libraries import LibrarySpec
from cgpkit.circuits.io.yosys.sources import Assignments
from cgpkit.circuits.networks.netlist import is_circuit
from cgpkit.genome.genome import Genome
from cgpkit.utils.errors import InputError, prefix_errors
from cgpkit.utils.files import PathLike, require_distinct_paths


def convert(
    source: CircuitSpec,
    output: PathLike,
    *,
    functions: str | Iterable[str] | None = None,
    grid: bool = False,
    top: str | None = None,
    include: PathLike | Iterable[PathLike] | None = None,
    define: Assignments | None = None,
    parameter: Assignments | None = None,
    liberty: LibrarySpec | None = None,
    dont_use: str | Iterable[str] = (),
    lut: int | None = None,
) -> Conversion:
    """Write `source` in another format, without any search.

    A format that cgpkit reads is parsed back and compared with `source` before `output` is replaced.

    Args:
        source: A file, a list of Verilog files, a benchmark's name, a function of bits, a table, a netlist
            or any genome.
        output: The file to write. Its suffix selects the format.
        functions: For .cgp and .chr, the gates that the function codes 0, 1... stand for.
        grid: Draw a circuit's genome as its grid, with the inactive nodes, instead of a schematic.
        top: The top module of a Verilog design, as for `load_circuit`.
        include: Verilog include directories, as for `load_circuit`.
        define: Verilog macros, as for `load_circuit`.
        parameter: Values for the top module's parameters, as for `load_circuit`.
        liberty: The library whose cells `source` instantiates, as for `load_circuit`.
        dont_use: Glob patterns for cells that must not be added, as for `load_circuit`.
        lut: Keep BLIF tables with up to this many inputs as LUTs, as for `load_circuit`.

    Returns:
        The size of what was written, and how it was checked.

    Raises:
        InputError: `source` is missing or malformed, or `output` cannot hold it or is the same file.

    Examples:
        >>> import tempfile
        >>> import cgpkit
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result = cgpkit.convert(lambda a, b: (a ^ b, a & b), f"{directory}/half_adder.blif")
        >>> result.gates, result.verified
        (2, True)
    """
    require_output(output)
    for path in source if isinstance(source, list | tuple) else [source]:
        require_distinct_paths(output, path)
    if isinstance(liberty, Iterable) and not isinstance(liberty, str):
        liberty = list(liberty)
    for library_path in liberty if isinstance(liberty, list) else [liberty]:
        require_distinct_paths(output, library_path)
    if any(value is not None for value in (top, liberty, lut)) or include or define or parameter or dont_use:
        source = load_circuit(
            source,
            top=top,
            include=include,
            define=define,
            parameter=parameter,
            liberty=liberty,
            dont_use=dont_use,
            lut=lut,
        )
    loaded = _load_source(source, functions)
    keeps_grid = grid or Path(output).suffix.lower() == ".json"
    if isinstance(loaded, Genome) and (keeps_grid or not is_circuit(loaded)):
        return convert_genome(loaded, output)
    if grid:
        raise InputError("only a genome has a grid to draw")
    with prefix_errors(source if isinstance(source, str | os.PathLike) else "the source"):
        circuit = load_circuit(loaded)
    require_output(output, circuit)
    return convert_circuit(circuit, output)


def _load_source(source: CircuitSpec, functions: str | Iterable[str] | None) -> CircuitSpec:
    """Like `load_circuit`, but leave a genome undecoded."""
    if isinstance(source, str | os.PathLike):
        if functions is not None:
            return read_circuit(source, functions=functions)
        if Path(source).suffix.lower() == ".json":
            return Genome.load(source)
    elif functions is not None:
        raise InputError("only .cgp and .chr files take a list of functions")
    return source if isinstance(source, Genome) else load_circuit(source)

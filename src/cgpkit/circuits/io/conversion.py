"""Checked output: a file is parsed back and compared with its source before it is written."""

import logging
from dataclasses import dataclass
from pathlib import Path

from cgpkit.circuits.io import formats
from cgpkit.circuits.io.formats import TABLE_SUFFIXES, Circuit
from cgpkit.circuits.io.instances import remove_verilog_parts
from cgpkit.circuits.networks.builder import build_netlist_from_table
from cgpkit.circuits.networks.netlist import Netlist, is_circuit
from cgpkit.circuits.networks.table import TruthTable, fits_table
from cgpkit.circuits.verification.logic import DEFAULTS, EquivalenceChecker, PollCallback, ProofParameters
from cgpkit.circuits.verification.simulation import SAMPLED_ROWS, count_sampled_errors
from cgpkit.genome import serialization
from cgpkit.genome.genome import Genome
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike, write_atomically
from cgpkit.utils.formatting import format_count
from cgpkit.utils.memory import pause_garbage_collector
lazy from cgpkit.circuits.io.yosys.readback import read_back

_log = logging.getLogger("cgpkit")


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`: what was written, and how it was checked.

    Attributes:
        path: The new file.
        inputs: The number of inputs.
        outputs: The number of outputs.
        gates: As `Netlist.gates`; None for a table or a genome.
        depth: As `Netlist.depth`; None for a table or a genome.
        checked_rows: The number of rows on which the file was compared with its source, which may be 0.
        proved: There were too many rows to compare, but the two were proved equivalent.
        state_bits: The number of registers. Their values count as inputs, and their pins as outputs.
        hierarchy: For a Verilog source, whether its hierarchy was kept.
    """

    path: str
    inputs: int
    outputs: int
    gates: int | None
    depth: int | None
    checked_rows: int
    proved: bool = False
    state_bits: int = 0
    hierarchy: str | None = None

    @property
    def verified(self) -> bool:
        """Whether the new file is known to be correct on every row."""
        return self.proved or (self.checked_rows == 1 << self.inputs and not self.hierarchy)

    def __str__(self) -> str:
        text = f"{self.path}: {format_count(self.inputs, 'input')}, {format_count(self.outputs, 'output')}"
        if self.state_bits:
            text += f" (with those of {format_count(self.state_bits, 'bit')} of state)"
        if self.gates is not None:
            text += f", {format_count(self.gates, 'gate')}, depth {self.depth:,}"
        if self.hierarchy:
            text += f"; hierarchy: {self.hierarchy}"
        if self.verified:
            return f"{text}; {'proved equivalent' if self.proved else 'verified on all rows'}"
        return f"{text}; checked on {self.checked_rows:,} random rows" if self.checked_rows else text


def convert_circuit(circuit: Circuit, output: PathLike) -> Conversion:
    """Call `export_circuit`, and log a message if the format loses the don't-cares."""
    written, checked_rows, proved = export_circuit(circuit, output)
    if _loses_dont_cares(circuit, written, Path(output).suffix.lower()):
        _log.info("The don't-cares have been given values; only .pla keeps them all.")
    gates, depth = (written.gates, written.depth) if isinstance(written, Netlist) else (None, None)
    input_count, output_count, state = _get_interface(circuit)
    hierarchy = None
    if isinstance(circuit, Netlist) and circuit.design:
        hierarchy = circuit.design.hierarchy if circuit.design.modules else None
        proved = proved or checked_rows == 1 << input_count
        input_count = circuit.ports[0] + len(state)  # the pins of opaque cells are not ports
        output_count = circuit.ports[1] + sum(len(register.pins) for register in circuit.state)
    return Conversion(
        str(output), input_count, output_count, gates, depth, checked_rows, proved, len(state), hierarchy
    )


def convert_genome(genome: Genome, output: PathLike) -> Conversion:
    """Write or draw the whole grid of `genome`, with its inactive nodes."""
    if Path(output).suffix.lower() not in serialization.SUFFIXES:
        subject = "a grid" if is_circuit(genome) else "a genome that is not a circuit"
        choices = ", ".join(serialization.SUFFIXES)
        raise InputError(f"cannot write {output}: {subject} is written only as {choices}")
    genome.save(output)
    return Conversion(str(output), genome.grid.inputs, genome.grid.outputs, None, None, 0)


def _loses_dont_cares(source: Circuit, written: Circuit, suffix: str) -> bool:
    if suffix in (".dot", *serialization.IMAGE_SUFFIXES):
        return False
    if suffix in TABLE_SUFFIXES:
        return written != formats.load_table(source)
    if isinstance(source, Netlist):
        return source.dont_cares is not None
    return any(care.bit_count() < source.rows for care in source.cares)


@pause_garbage_collector()
def export_circuit(
    circuit: Circuit,
    output: PathLike,
    poll: PollCallback | None = None,
    parameters: ProofParameters = DEFAULTS,
) -> tuple[Circuit, int, bool]:
    """Write `circuit` to `output`, which must have passed `require_output`.

    Yosys parses a Verilog design back. Any other format without a parser lists a netlist's gates one for one,
    and is not checked.

    Returns:
        The circuit in the file, then `Conversion.checked_rows` and `Conversion.proved`.

    Raises:
        RuntimeError: The rendered file differs from `circuit`. Nothing is written.
    """
    suffix = Path(output).suffix.lower()
    if isinstance(circuit, Netlist) and circuit.instances and suffix not in formats.VERILOG_SUFFIXES:
        circuit = remove_verilog_parts(circuit)
    needs_gates = suffix not in TABLE_SUFFIXES
    written = (
        build_netlist_from_table(circuit) if isinstance(circuit, TruthTable) and needs_gates else circuit
    )
    content = formats.render_circuit(written, suffix)
    if suffix in formats.PARSERS:
        written = formats.parse_rendered(content, suffix, written)
    check = (0, False) if written is circuit else _check_equivalence(written, circuit, poll, parameters)
    is_verilog = suffix in formats.VERILOG_SUFFIXES
    if is_verilog and isinstance(circuit, Netlist) and circuit.design and circuit.design.modules:
        actual, expected = read_back(content.decode(errors="surrogateescape"), circuit)
        check = _prove_equivalence(actual, expected, poll, parameters)
    if check is None:
        raise RuntimeError(f"internal error: {output} differs from its source, so it was not written")
    write_atomically(output, content)
    return written, *check


def _check_equivalence(
    written: Circuit, source: Circuit, poll: PollCallback | None, parameters: ProofParameters
) -> tuple[int, bool] | None:
    """Return the number of rows compared and whether SAT proved the rest; None if the circuits differ."""
    if _get_interface(written) != _get_interface(source):
        return None
    if isinstance(written, Netlist) and isinstance(source, Netlist):
        is_too_slow = len(source.nodes) << source.inputs > parameters.max_simulated_gate_rows
        if is_too_slow or not fits_table(source.inputs, len(source.outputs)):
            return _prove_equivalence(written, source, poll, parameters)
    table = formats.load_table(source)
    error_count = table.count_errors(written.columns() if isinstance(written, Netlist) else written.columns)
    return None if error_count else (table.rows, False)


def _prove_equivalence(
    written: Netlist, source: Netlist, poll: PollCallback | None, parameters: ProofParameters
) -> tuple[int, bool] | None:
    logic = EquivalenceChecker(source.inputs, poll, parameters)
    pairs = zip(logic.add_netlist(source), logic.add_netlist(written), strict=True)
    is_equal = logic.are_equal(pairs, parameters.miter_conflicts)
    if is_equal is False or count_sampled_errors(written, source):
        return None
    if is_equal is None:
        _log.warning(
            f"The file's equivalence to its source is undecided after {parameters.miter_conflicts} "
            f"SAT conflicts; it matches on {SAMPLED_ROWS} sampled rows."
        )
    return SAMPLED_ROWS, bool(is_equal)


def _get_interface(circuit: Circuit) -> tuple[int, int, list[tuple[str, int]]]:
    """Return the port counts and the registers. AIGER merges BLIF's initial values 2 and 3."""
    state = circuit.state if isinstance(circuit, Netlist) else ()
    registers = [(register.kind, min(register.initial, 2)) for register in state]
    return circuit.inputs, len(circuit.output_names), registers

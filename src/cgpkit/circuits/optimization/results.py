"""What `synthesize` returns."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

from cgpkit.circuits.io.conversion import export_circuit
from cgpkit.circuits.io.formats import require_output
from cgpkit.circuits.networks.builder import expand_mapped_nodes
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.number import Errors, Tolerance
from cgpkit.circuits.optimization.library import GATE_FAMILIES
from cgpkit.genome.genome import Genome
from cgpkit.runtime.budget import Stop
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike
from cgpkit.utils.formatting import format_count

MAX_TABLE_INPUTS = 16  # of a search on all rows; a wider circuit is optimized in windows


class UnmetDelayError(InputError):
    """The search cannot meet its limit on delay. A Pareto front goes on with its other limits."""


class ErrorMetric(NamedTuple):
    """A bound's field in `Errors` and `Tolerance`, its JSON key, its tag in file names and its axis label."""

    field: str
    key: str
    tag: str
    label: str


ERROR_METRICS = {
    "max_error": ErrorMetric("worst", "worst_error", "wce", "worst-case error"),
    "max_mean_error": ErrorMetric("mean", "mean_error", "mae", "mean absolute error"),
    "max_error_rate": ErrorMetric("rate", "error_rate", "rate", "error rate"),
}

_CELL_FIELDS = ("area", "delay", "initial_area", "initial_delay", "max_delay")
_STOP_DESCRIPTIONS = {
    Stop.TARGET: "nothing can be smaller",
    Stop.EVALUATIONS: "the evaluations ran out",
    Stop.TIME: "the time ran out",
    Stop.INTERRUPTED: "interrupted",
}


def format_figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


@dataclass(frozen=True, repr=False)
class Synthesis:
    """The best circuit that a search found.

    Attributes:
        netlist: The circuit, with the specification's name, ports and registers.
        gate_set: The gates that it may use, such as "xaig", "nand,not", "lut6" or a library's name.
        gates: The gate count in `gate_set`. It excludes free inverters, which `netlist.gates` includes.
        depth: The gates on the longest path, counted in the same way.
        cost: The sum of the gates' costs.
        initial_gates: The gate count of the given netlist in `gate_set`, or else of the first circuit built.
        initial_depth: The depth of that circuit.
        initial_cost: The cost of that circuit.
        max_depth: The depth limit, if there was one: the given one, or that of the guarantee "timing".
        verified: Always True. The netlist was simulated on every row, independently of the search, and is
            correct or within `tolerance`. Above 16 inputs, it was proved equivalent.
        seed: The seed, also if it was drawn at random.
        evaluations: With `seed`, the `max_evaluations` that reproduces this result.
        search_seconds: Wall time, without start-up and compilation.
        stop: Why the search ended: "target", "evaluations", "time" or "interrupted".
        tolerance: The error bounds of an approximate circuit.
        errors: Its `worst` and `mean` absolute error and its error `rate`, from that simulation.
        preserved: Those of "timing", "paths" and "unknowns" that were checked against the given netlist.
        protected_gates: How many of `gates` belong to clocks and asynchronous pins, and are as they were.
        area: With `liberty`, that of all cells, in the library's unit. It is also the `cost`.
        delay: With `liberty`, that of the longest path in ps, without wires.
        initial_area: That of the given netlist, or else of the first mapping.
        initial_delay: Likewise.
        max_delay: The delay limit, if there was one.
        luts: With `lut`, the same as `gates`.
    """

    netlist: Netlist
    gate_set: str
    gates: int
    depth: int
    cost: float
    initial_gates: int
    initial_depth: int
    initial_cost: float
    max_depth: int | None
    verified: bool
    seed: int
    evaluations: int
    search_seconds: float
    stop: Stop
    tolerance: Tolerance | None = None
    errors: Errors | None = None
    preserved: tuple[str, ...] = ()
    protected_gates: int = 0
    area: float | None = None
    delay: float | None = None
    initial_area: float | None = None
    initial_delay: float | None = None
    max_delay: float | None = None
    luts: int | None = None

    @property
    def reading(self) -> str | None:
        """The bit order and signedness of an approximate circuit's number, in words."""
        if (number := self.netlist.number) is None:
            return None
        signedness = "signed" if number.signed else "unsigned"
        text = f"{number.format_bits(self.netlist.output_names)}, top bit first, {signedness}"
        if number.operation:
            text += f" (proved: the function is a plain {number.operation})"
        if len(self.netlist.outputs) > len(number.digits):
            text += "; the other outputs are exact"
        return text

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C or a signal ended the search."""
        return self.stop is Stop.INTERRUPTED

    @property
    def genome(self) -> Genome:
        """The circuit as a CGP genome."""
        return expand_mapped_nodes(self.netlist).to_genome()

    def save(self, path: PathLike) -> None:
        """Write the circuit. A format that cgpkit can read is parsed back and compared first.

        Args:
            path: Its suffix selects the format, such as .v, .blif, .aig, .c, .json or .svg.

        Raises:
            InputError: The suffix is unknown, its format cannot hold the circuit, or `path` is not writable.
            OSError: The write failed.
        """
        require_output(path, self.netlist)
        export_circuit(self.netlist, path)

    def to_dict(self) -> dict[str, Any]:
        """Summarize the result.

        Returns:
            What `cgpkit synth --json` prints.
        """
        netlist = self.netlist
        summary: dict[str, Any] = {
            "name": netlist.name,
            "inputs": netlist.ports[0],
            "outputs": netlist.ports[1],
        }
        if netlist.state:
            summary["state_bits"] = len(netlist.state)
        if netlist.design:
            summary["hierarchy"] = netlist.design.hierarchy
        omitted = ["netlist", "tolerance", "errors"]
        omitted += _CELL_FIELDS if self.area is None else ()
        omitted += ("luts",) if self.luts is None else ()
        summary |= {name: value for name, value in vars(self).items() if name not in omitted}
        if self.tolerance and self.errors:
            number, *bounds = self.tolerance
            summary |= {"number": number.format_bits(netlist.output_names), "signed": number.signed}
            summary |= zip(ERROR_METRICS, bounds, strict=True)
            summary |= zip((metric.key for metric in ERROR_METRICS.values()), self.errors, strict=True)
        return summary | {"preserved": list(self.preserved), "interrupted": self.interrupted}

    def _format_sizes(self) -> list[str]:
        if self.area is not None:
            delays = f"{self.initial_delay:,.6g} -> {self.delay:,.6g}"
            limit = "" if self.max_delay is None else f"at most {self.max_delay:,.6g}; "
            return [
                f"cells     {self.initial_gates:,} -> {self.gates:,} ({self.gate_set})",
                f"area      {self.initial_area:,.6g} -> {self.area:,.6g}",
                f"delay     {delays} ps ({limit}wires are not modelled)",
            ]
        note = ", inverters free" if self.gate_set in GATE_FAMILIES else ""
        label = "gates" if self.luts is None else "LUTs"
        lines = [
            f"{label:<10}{self.initial_gates:,} -> {self.gates:,} ({self.gate_set}{note})",
            f"depth     {self.initial_depth:,} -> {self.depth:,}",
        ]
        if self.depth > self.initial_depth and self.max_depth is None:
            lines[-1] += f" (it has grown; --max-depth {self.initial_depth} would hold it)"
        if (self.initial_cost, self.cost) != (self.initial_gates, self.gates):
            lines.insert(1, f"cost      {self.initial_cost:,.6g} -> {self.cost:,.6g}")
        return lines

    def format_guarantees(self) -> list[str]:
        """Describe what was checked.

        Returns:
            The summary's lines "verified" and, if anything is, "preserved".
        """
        netlist, lines = self.netlist, list[str]()
        is_wide = netlist.inputs > MAX_TABLE_INPUTS
        lines.append(
            "verified  proved equivalent" if is_wide else f"verified  on all {1 << netlist.inputs:,} rows"
        )
        preserved = [", ".join(self.preserved)] if self.preserved else []
        if self.protected_gates and self.area is not None:
            preserved.append(format_count(self.protected_gates, "fixed cell"))
        elif self.protected_gates:
            preserved.append(f"{format_count(self.protected_gates, 'gate')} of clocks and asynchronous pins")
        if preserved:
            lines.append(f"preserved {'; '.join(preserved)}")
        return lines

    def __repr__(self) -> str:
        netlist = self.netlist
        lines = [f"{netlist.name}: {netlist.interface}", *self._format_sizes()]
        if self.tolerance and self.errors:
            errors = [
                f"{name} {format_figure(error)}"
                + ("" if bound is None else f" (at most {format_figure(bound)})")
                for name, error, bound in zip(Errors._fields, self.errors, self.tolerance[1:], strict=True)
            ]
            lines += [f"number    {self.reading}", f"error     {', '.join(errors)}"]
        if netlist.design:
            lines.append(f"hierarchy {netlist.design.hierarchy}")
        lines += [
            *self.format_guarantees(),
            f"search    {self.search_seconds:,.2f} s; {_STOP_DESCRIPTIONS[self.stop]}",
            f"repeat    --seed {self.seed} --max-evaluations {self.evaluations}",
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>{self.netlist._repr_svg_() or ''}"

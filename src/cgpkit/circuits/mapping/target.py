"""What a circuit is mapped to: a cell library in its surroundings, or a LUT size."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from cgpkit.circuits.mapping.initial.covering import MappedNetwork, map_to_cells, map_to_luts
from cgpkit.circuits.mapping.nodes import MAX_FANINS
from cgpkit.circuits.mapping.parameters import CELL_PARAMETERS, LUT_PARAMETERS, MappingParameters
from cgpkit.circuits.mapping.technology import CellTechnology, LutTechnology, Technology
from cgpkit.circuits.networks.cells import Cell, CellLibrary, Lut, is_lut_mapping
from cgpkit.circuits.networks.gates import Gate
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.verification.constraints import compute_instance_area, derive_constraints
from cgpkit.circuits.verification.timing import TimingConstraints, analyze_timing, choose_constraints
from cgpkit.utils.errors import require_number


class MappedMetrics(NamedTuple):
    """A netlist as the independent timer measures it. LUTs have an area and a delay of 1."""

    area: float
    delay: float
    overload: float = 0.0


class Target(ABC):
    """The gates of a result, and its limit.

    Attributes:
        name: The `gate_set` of a result.
        limit_name: The argument that sets `max_delay`.
        max_delay: In ps or in levels. None if the user gave no limit.
        constraints: Those of the user's netlist.
        xor_cost: Of an XOR in ANDs, for shrinking a circuit before it is mapped.
        port_buffer: What separates two ports of one signal. None if they may share it.
    """

    name: str
    limit_name: str
    max_delay: float | None
    constraints: TimingConstraints
    parameters: MappingParameters
    xor_cost: float
    port_buffer: Gate | None = None

    @abstractmethod
    def is_mapped(self, netlist: Netlist) -> bool:
        """Return whether `netlist` can be optimized as it is."""

    @abstractmethod
    def map_network(self, network: Network, *, minimize_delay: bool, has_ports: bool) -> MappedNetwork:
        """Return a first mapping. With `has_ports`, it starts with the user's inputs and outputs."""

    @abstractmethod
    def create_technology(self, netlist: Netlist, fixed_signals: Collection[int]) -> Technology: ...

    @abstractmethod
    def measure_netlist(self, netlist: Netlist) -> MappedMetrics: ...

    @abstractmethod
    def get_identity(self) -> dict[str, Any]:
        """Return what a checkpoint must share with this target."""

    @abstractmethod
    def format_delay(self, delay: float) -> str: ...


class LutTarget(Target):
    limit_name = "max_depth"

    def __init__(
        self, size: int, max_depth: int | None, parameters: MappingParameters = LUT_PARAMETERS
    ) -> None:
        self.size, self.name, self.max_delay, self.parameters = size, f"lut{size}", max_depth, parameters
        self.constraints, self.xor_cost = TimingConstraints(), 1.0

    def is_mapped(self, netlist: Netlist) -> bool:
        gates = [gate for gate, _ in netlist.nodes if not gate.is_wire]
        are_luts = all(isinstance(gate, Lut) for gate in gates)
        return are_luts and is_lut_mapping([gate.arity for gate in gates], self.size)

    def map_network(self, network: Network, *, minimize_delay: bool, has_ports: bool) -> MappedNetwork:
        return map_to_luts(network, self.size, minimize_depth=minimize_delay)

    def create_technology(self, netlist: Netlist, fixed_signals: Collection[int]) -> Technology:
        return LutTechnology(
            netlist, self.size, self.constraints, self.parameters.lut_input_cost, fixed_signals
        )

    def measure_netlist(self, netlist: Netlist) -> MappedMetrics:
        return MappedMetrics(netlist.gates, netlist.depth)

    def get_identity(self) -> dict[str, Any]:
        return {"lut": self.size, "max_depth": self.max_delay}

    def format_delay(self, delay: float) -> str:
        return f"depth {delay:.0f}"


class CellTarget(Target):
    """Cells of a library.

    Args:
        fixed_area: That of the instances that are not nodes, such as registers.
        uses_tie_cells: Whether constants are cells.
    """

    limit_name = "max_delay"

    def __init__(
        self,
        library: CellLibrary,
        constraints: TimingConstraints,
        max_delay: float | None,
        fixed_area: float = 0.0,
        uses_tie_cells: bool = False,
        parameters: MappingParameters = CELL_PARAMETERS,
    ) -> None:
        self.library, self.name, self.max_delay, self.parameters = (
            library,
            library.name,
            max_delay,
            parameters,
        )
        self.constraints, self.fixed_area, self.xor_cost = constraints, fixed_area, 2.0
        self._uses_tie_cells = uses_tie_cells
        self.port_buffer = next(
            (cell for cell in library.usable_cells if (cell.arity, cell.table) == (1, 0b10)), None
        )

    def is_mapped(self, netlist: Netlist) -> bool:
        return any(isinstance(gate, Cell) for gate, _ in netlist.nodes) and all(
            gate.is_wire or (isinstance(gate, Cell) and gate.arity <= MAX_FANINS) for gate, _ in netlist.nodes
        )

    def map_network(self, network: Network, *, minimize_delay: bool, has_ports: bool) -> MappedNetwork:
        constraints = self.constraints if has_ports else replace(self.constraints, inputs={}, outputs={})
        return map_to_cells(
            network,
            self.library,
            constraints,
            minimize_delay=minimize_delay,
            use_tie_cells=self._uses_tie_cells,
        )

    def create_technology(self, netlist: Netlist, fixed_signals: Collection[int]) -> Technology:
        return CellTechnology(netlist, self.library, self.constraints, fixed_signals)

    def measure_netlist(self, netlist: Netlist) -> MappedMetrics:
        report = analyze_timing(netlist, self.constraints)
        overload = sum(violation.load - violation.limit for violation in report.violations)
        return MappedMetrics(report.area + self.fixed_area, report.delay, overload)

    def get_identity(self) -> dict[str, Any]:
        driver = self.constraints.driving_cell
        return {
            "liberty": self.library.digest[:16],
            "max_delay": self.max_delay,
            "driving_cell": driver and driver.name,
            "load": self.constraints.load,
        }

    def format_delay(self, delay: float) -> str:
        return f"delay {delay:,.6g} ps"


def create_cell_target(
    source: TruthTable | Netlist,
    library: CellLibrary,
    max_delay: float | None,
    driving_cell: str | None,
    load: float | None,
) -> CellTarget:
    limit = None if max_delay is None else require_number("max_delay", max_delay, above=0)
    if isinstance(source, TruthTable):
        return CellTarget(library, choose_constraints(library, driving_cell, load), limit)
    constraints = derive_constraints(source, library, driving_cell, load)
    uses_tie_cells = any(isinstance(gate, Cell) and not gate.arity for gate, _ in source.nodes)
    return CellTarget(library, constraints, limit, compute_instance_area(source), uses_tie_cells)

"""The tuning constants of the search on mapped networks, for cells and for LUTs."""

from dataclasses import dataclass, field

from cgpkit.circuits.mapping.annealing import PenaltyParameters
from cgpkit.circuits.mapping.cell_moves import CellMoveParameters
from cgpkit.circuits.mapping.lut_moves import LutMoveParameters
from cgpkit.circuits.mapping.structures import StructureParameters
from cgpkit.circuits.optimization.windowing.partitioning import (
    MAX_LEAVES,
    PartitionParameters,
    WindowParameters,
)


@dataclass(frozen=True)
class MappingParameters:
    """The tuning constants of `MappingSearch`. Temperatures are in LUTs, or in the smallest two-input cell.

    Attributes:
        expansion_probability: With `removal_probability`, as in `SupportFinder`.
        whole_temperatures: A network of few inputs is one window. Each pass anneals it from each of these.
        whole_growth: The evaluations of such a pass, as a fraction of all so far.
        min_whole_length: In evaluations per gate.
        delay_margin: Windows aim this fraction below the limit, since they only estimate outside delays.
        max_delay_growth: The factor by which one pass may lengthen the delay. It keeps out cycles.
        min_delay_ratio: A limit below this fraction of the first mapping's delay is refused.
        timer_margin: Within this fraction of the limit, the independent timer confirms a new best.
        first_epoch_length: The evaluations that first shrink the gates, for each mapped gate.
        max_first_epoch_length: The limit on that total.
        shrinks_mapped_input: Whether an input that is already mapped has epochs too.
        epoch_growth: The factor by which that grows with each epoch.
        annealing_ratio: An epoch's evaluations on the mapped network, for each on the gates.
        restart_area_ratio: A new mapping must have this fraction of the last one's area to be used.
        max_restart_lateness: It may be late by this fraction of the limit.
        max_failed_epochs: After this many unused mappings, the gates are not shrunk again.
        expansion_trials: The passes after which a Shannon expansion may replace a whole network, each with
            the fraction of the LUTs that it may have. It anneals worse, so at first it must be far smaller.
        lut_input_cost: The `input_cost` of `LutTechnology`.
    """

    partitioning: PartitionParameters
    whole_temperatures: tuple[float, ...]
    final_temperature: float
    penalty: PenaltyParameters
    hold_fraction: float = 0.3
    whole_growth: float = 0.3
    min_whole_length: int = 200
    expansion_probability: float = 0.5
    removal_probability: float = 0.5
    delay_margin: float = 0.0
    max_delay_growth: float = 1.5
    min_delay_ratio: float = 0.5
    timer_margin: float = 0.002
    first_epoch_length: int = 300
    max_first_epoch_length: int = 1_000_000
    shrinks_mapped_input: bool = False
    epoch_growth: float = 4
    annealing_ratio: float = 3
    restart_area_ratio: float = 0.92
    max_restart_lateness: float = 0.1
    max_failed_epochs: int = 2
    expansion_trials: tuple[tuple[int, float], ...] = ((0, 0.65), (16, 1.0))
    lut_input_cost: float = 0.04
    structures: StructureParameters = field(default_factory=StructureParameters)
    cell_moves: CellMoveParameters = field(default_factory=CellMoveParameters)
    lut_moves: LutMoveParameters = field(default_factory=LutMoveParameters)


CELL_PARAMETERS = MappingParameters(
    PartitionParameters(
        (
            WindowParameters(10, 30, 0.8, 2),
            WindowParameters(24, 60, 0.6, 3, 2, 30),
            WindowParameters(48, 100, 0.5, 4, 2, 60),
            WindowParameters(100, 200, 0.45, 5, 1, 60),
            WindowParameters(MAX_LEAVES, 400, 0.35, 4, 1, 100),
        ),
        min_effort=100,
        min_window_gates=3,
        pass_length_per_gate=400,
    ),
    whole_temperatures=(0.45, 0.6),
    final_temperature=0.08,
    penalty=PenaltyParameters(),
    delay_margin=0.001,
    shrinks_mapped_input=True,
)
LUT_PARAMETERS = MappingParameters(
    PartitionParameters(
        (
            WindowParameters(13, 20, 0.2, 2),  # proved by simulation, where XORs defeat SAT
            WindowParameters(24, 30, 0.18, 2, 2, 30),
            WindowParameters(60, 25, 0.2, 3, 2, 60),
            WindowParameters(100, 50, 0.17, 3, 2, 60),
            WindowParameters(100, 50, 0.26, 10, 2, 60),
            WindowParameters(MAX_LEAVES, 100, 0.16, 3, 1, 100),
        ),
        min_effort=300,
        effort_growth=0.05,
        min_window_gates=2,
        pass_length_per_gate=1500,
    ),
    whole_temperatures=(0.18, 0.22),
    final_temperature=0.09,
    penalty=PenaltyParameters(initial_weight=0.5, final_weight=5, max_reward=1.5, min_delay=1, margin=0.01),
)

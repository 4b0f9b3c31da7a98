"""Choosing and creating the search for a circuit in two-input gates."""

from cgpkit.circuits.io.formats import load_table
from cgpkit.circuits.networks.clocking import LogicRegion
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.number import Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.objective import NO_GUARANTEES, Guarantees, Objective
from cgpkit.circuits.optimization.population import PopulationParameters, PopulationSearch
from cgpkit.circuits.optimization.preservation import Replacement
from cgpkit.circuits.optimization.problem import TableProblem
from cgpkit.circuits.optimization.results import MAX_TABLE_INPUTS
from cgpkit.circuits.optimization.search import SynthesisSearch
from cgpkit.circuits.optimization.ternary import MAX_TERNARY_GATES, MAX_TERNARY_INPUTS
from cgpkit.circuits.verification.logic import PollCallback
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike
lazy from cgpkit.circuits.optimization.windowing.search import WindowedSearch


def create_gate_search(
    source: TruthTable | Netlist,
    objective: Objective,
    guarantees: Guarantees | None,
    tolerance: Tolerance | None,
    seed: int,
    *,
    output: PathLike | None = None,
    chain_count: int | None = None,
    poll: PollCallback | None = None,
) -> SynthesisSearch:
    """Return a search on all rows if that is affordable, and otherwise one in windows.

    Args:
        guarantees: None for a truth table, and for a checkpoint that predates guarantees.
        poll: As for `WindowedSearch`.
    """
    logic, replacement = source, None
    if isinstance(source, Netlist):
        # Old checkpoints, error bounds and don't-cares all refer to the ports of the whole netlist.
        region = LogicRegion(source, is_cut=guarantees is not None and not (tolerance or source.dont_cares))
        if tolerance and region.protected and set(tolerance.number.digits) & set(region.protected_outputs):
            raise InputError(
                "the approximate number includes a clock or an asynchronous pin; name its bits with number"
            )
        replacement = Replacement(region, objective.library, objective.max_depth, guarantees or NO_GUARANTEES)
        logic, objective = region.logic, replacement.objective
    netlist, is_narrow = logic if isinstance(logic, Netlist) else None, logic.inputs <= MAX_TABLE_INPUTS
    if netlist and objective.guarantees.unknowns:
        is_narrow = netlist.inputs <= MAX_TERNARY_INPUTS and netlist.gates <= MAX_TERNARY_GATES
    if not is_narrow:
        return WindowedSearch(logic, objective, seed, output, poll=poll, replacement=replacement)
    problem = TableProblem(load_table(logic), objective, tolerance, netlist)
    return PopulationSearch(problem, seed, output, PopulationParameters(chain_count=chain_count), replacement)

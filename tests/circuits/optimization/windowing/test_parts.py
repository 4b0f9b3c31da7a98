"""The SAT solver against PySAT, and insertion, sweeping and required times on constructed cases."""

import random
from functools import reduce

import numpy as np
import pytest
from pysat.solvers import Minisat22

from cgpkit.circuits.networks.builder import Builder
from cgpkit.circuits.networks.network import AND, Network
from cgpkit.circuits.optimization.library import Library
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.optimization.windowing.insertion import Patch, PatchInserter, insert_patches
from cgpkit.circuits.optimization.windowing.search import WindowedSearch
from cgpkit.circuits.optimization.windowing.solver import SAT, UNSAT, SatSolver
from cgpkit.circuits.optimization.windowing.view import NetworkView
from cgpkit.runtime.budget import Budget
from cgpkit.runtime.driver import Driver

AIG = Library("aig")


def test_the_solver_agrees_with_pysat():
    solver, answers = SatSolver(64), []
    for seed in range(60):
        generator = random.Random(seed)
        clauses = [generator.choices(range(2, 42), k=3) for _ in range(80)]
        solver.clear()
        for _ in range(20):
            solver.add_variable()
        for clause in clauses:
            solver.add_clause(*clause)
        answers.append(solver.solve(1000))
        signed = [[(literal >> 1) * (-1) ** (literal & 1) for literal in clause] for clause in clauses]
        with Minisat22(bootstrap_with=signed) as oracle:
            assert answers[-1] == (SAT if oracle.solve() else UNSAT)
        if answers[-1] == SAT:
            assert all(max(solver.values[clause]) == 1 for clause in clauses)
        else:
            solver.extract_core()
            core = [clause for clause in signed if solver.in_core[np.abs(clause)].all()]
            with Minisat22(bootstrap_with=core) as oracle:
                assert not oracle.solve()
    assert min(answers.count(SAT), answers.count(UNSAT)) > 10


def test_a_patch_that_closes_a_cycle_is_identified():
    view = NetworkView.from_network(
        Network(3, ((AND, 2, 4), (AND, 8, 6), (AND, 3, 7)), (10, 12)), Objective(AIG)
    )
    acyclic, reads_own_fanout = Patch(7, [[AND, 7, 3]], [6], [14]), Patch(8, [[AND, 10, 2]], [4], [16])
    inserter = PatchInserter(view, [acyclic, reads_own_fanout])
    insert_patches(inserter)
    assert np.flatnonzero(inserter.closes_cycle).tolist() == [2]


def test_sat_sweeping_merges_parities_that_share_no_gate():
    builder = Builder(6)
    netlist = builder.build_netlist(
        [reduce(builder.xor, order) for order in (builder.inputs, builder.inputs[::-1])]
    )
    search = WindowedSearch(netlist, Objective(Library("xaig")), seed=1)
    result = Driver(Budget(max_evaluations=40)).run(search)
    assert (search.passes.pass_count, result.initial_gates, result.gates) == (1, 10, 5)


@pytest.mark.parametrize("rounding_offset", [0, 0.5, 0.99])
def test_required_times_increase_along_every_path(rounding_offset):
    generator = random.Random(1)
    gates = [(AND, *generator.sample(range(2, 2 * node, 2), 2)) for node in range(9, 200)]
    view = NetworkView.from_network(
        Network(8, tuple(gates), tuple(range(380, 400, 2))).remove_dangling(), Objective(AIG)
    )
    for limit in (view.depth, view.depth + 7):
        times = view.compute_required_times(limit, rounding_offset)
        assert (times[view.first_gate :, None] > times[view.gate_rows[:, 1:] >> 1]).all()
        assert times.max() == limit

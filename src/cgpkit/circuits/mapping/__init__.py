"""Optimizing netlists of library cells or LUTs, by annealed resubstitution on the mapped network itself.

What is asked for:

- `technology`: the cells or the LUT size, with costs and delay tables in arrays.
- `target`: the same with the user's limit, and how a netlist is mapped and measured.
- `initial`: a first mapping of a logic network. `preparation` applies it around fixed nodes.
- `parameters`: the tuning constants.

One compiled chain:

- `nodes`: a node's row, and evaluating its truth table.
- `graph`: the mutable network. `timer` holds its arrival times, and updates them for a move.
- `simulation`: care sets and the verification of moves, as extensions of those for two-input gates.
- `support`: finding a few divisors that determine the root on its care set.
- `structures` and `cell_moves`, or `decomposition` and `lut_moves`: implementing the root on those divisors.
- `annealing`: the Metropolis rule on area and lateness.

The search, which `runtime.driver` runs:

- `view`: the whole network in arrays, with its static timing.
- `windows`: dividing slack among windows, and loading one into a chain.
- `passes`: annealing windows and inserting them, each proved by `cgpkit.circuits.verification`.
- `cofactoring`: another start for LUTs of few inputs, by Shannon expansion.
- `shrinking`: optimizing the two-input gates before they are mapped.
- `search`: epochs of both, the checkpoint, and the checks of the result.
"""

"""Windowing: optimizing a netlist that has too many inputs for a truth table.

The `search` holds the checkpoint and the result, and runs `gate_passes`. Each pass has three steps, on the
kernels' `view` of the network. `passes` has what they share with those on mapped networks.

- `partitioning` cuts windows that share no gate.
- `annealing` resubstitutes inside each. Where a window has too many leaves to simulate exhaustively, or
  uses the satisfiability don't-cares of its transitive fanin, `simulation` verifies each move with the
  SAT `solver`. `context` collects that fanin, and `ternary` does both in three-valued logic.
- `insertion` replaces the windows by their patches.

Some passes run SAT `sweeping` instead. No step is trusted: `cgpkit.circuits.verification` proves each.

References:
    Mishchenko, Brayton, Jiang and Jang, "Scalable Don't-Care-Based Logic Optimization and Resynthesis",
    FPGA, 2009.
"""

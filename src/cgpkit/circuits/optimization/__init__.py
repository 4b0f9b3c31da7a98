"""Logic synthesis by annealed resubstitution: every move keeps the circuit's function.

What is asked for:

- `library`: the gates, their costs, and mapping a network to them.
- `objective`: the one rule that ranks networks.
- `problem`: a truth table with its objective, and its initial solutions, which `initial` constructs.
- `tolerance`: the user's error bounds.
- `preservation`: the guarantees that make a result a drop-in replacement.

One compiled chain:

- `graph`: the mutable network, with fanout counts, levels and the transitive fanout (TFO) of the root.
- `simulation`: care sets on simulation patterns, and exhaustive verification of moves.
- `approximation`: the same under error bounds.
- `ternary`: the same in three-valued logic, which preserves unknowns.
- `resubstitution`: divisors, top-gate decomposition and the replacement's gates.
- `annealing`: dereferencing the maximum fanout-free cone (MFFC), and the Metropolis rule.

The searches, which `runtime.driver` runs:

- `search`: what both share, which is the checkpoint's identity, the output file and the result.
- `population`: rounds of chains on the whole circuit, for up to 16 inputs.
- `windowing`: chains on windows of a wider netlist, and SAT sweeping.
- `factory`: choosing between them.
- `results` and `front`: what they return.
"""

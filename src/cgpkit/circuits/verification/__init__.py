"""Combinational equivalence checking, by code that shares nothing with any optimizer.

- `simulation` compares circuits on all rows, or on random patterns.
- `mapping` proves a mapping to cells or LUTs node by node, and `timing` measures its delay and area.
- `logic` hashes gates structurally, and decides the remaining pairs of literals with PySAT.
- `steps` proves each transformation of a search separately, so that no SAT problem is large.
- `refinement` extends those proofs to three-valued logic.
- `preservation` compares depth, paths, unknowns and clock gates with those of the user's netlist.

The package has its own network types and imports no builder, so a bug in a search cannot hide itself.
"""

"""Circuits as data, with no knowledge of files, plots or searches.

- `gates`: the gate types, each defined once.
- `cells`: library cells and LUTs as gate types, and `CellLibrary`; with `cell_descriptions` and `formula`.
- `registers`: latches and flip-flops.
- `design`: the parts of a Verilog design that are not plain logic.
- `table`: `TruthTable`, a specification with don't-cares.
- `netlist`: `Netlist`, a circuit with named ports, as files hold it.
- `clocking`: the gates of clocks and asynchronous pins, which no search changes.
- `builder` and `network`: structural hashing, and the logic network that the optimizers use.
- `number`: outputs as an integer, error bounds, and the recognition of adders and multipliers.
- `benchmarks`: the named truth tables, such as `mult4`.
"""

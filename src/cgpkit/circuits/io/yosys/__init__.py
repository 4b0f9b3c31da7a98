"""Reading Verilog designs through Yosys, which does all the parsing.

- `reader`: `read_design`, the entry point, which joins the modules into one `Netlist`.
- `sources`: the options, and the staging that keeps users' names and values out of Yosys's scripts.
- `process`: finding and running Yosys, and reading its JSON and RTLIL.
- `elaboration`: the first run, from source files to a flattened word-level netlist.
- `lowering`: the second run, to one-bit gates and registers, with passes that preserve behaviour.
- `cells`: what each type of cell is, and which of its pins are clocks.
- `logic`: Yosys's gates as netlist nodes, with constant folding.
- `extraction` and `shell`: cutting a module at everything that is not a gate, and that rest as Verilog.
- `readback`: checking written Verilog against its netlist.
"""

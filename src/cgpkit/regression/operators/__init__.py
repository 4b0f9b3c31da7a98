"""Users' own operators, as data: a name and a short sequence of built-in operations.

- `definition`: the text that defines an operator, and the `Operation` that it stands for.
- `tracing`: the steps that a Python function computes, found by calling it on symbolic numbers.
- `resolution`: from the `functions` of a fit to names and definitions, each checked against its function.
- `opcodes`: the opcodes that one fit gives to its operators.
"""

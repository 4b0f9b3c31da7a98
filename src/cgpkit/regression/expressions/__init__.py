"""Formulas independent of any search. A formula is a `Genome` of built-in functions and users' operators.

Each module imports only those above it:

- `graphs`: building, traversing and evaluating a formula's active graph.
- `algebra`: a sum-of-products normal form, and its rewrite rules.
- `simplification`: from the normal form back to a short genome, with closed-form constants.
- `text`, `exports`: printing and parsing; SymPy, LaTeX, Python and C.
- `prediction`: validating a user's table and evaluating a formula on it.
- `substitution`, `usual_forms`: copying one formula into another; the form in which a scientist writes one.
- `uncertainty`, `parameters`: standard errors and intervals; named parameters and constants for each group.
- `formula`, `model`: the public `Formula` and `FormulaModel`, and their versioned document.
- `plots`: Matplotlib figures, which `FormulaModel`'s plot methods import lazily.
"""

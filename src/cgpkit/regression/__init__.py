"""Symbolic regression.

A fit passes through these packages in order:

- `io` reads a table, and `sample` draws the rows that the fit uses.
- `search` builds Pareto fronts of complexity against error, by simulated annealing under least squares.
- `selection` refits those formulas under each of the `losses`, and selects one by its `likelihood` and prior.
- `expressions` holds the resulting model, which predicts, prints and exports.

`estimators` runs those steps for scikit-learn and for the command line. `templates` fits given forms, and
`classification` fits log-odds; both call the search for their parts. `functions` defines the node functions,
`kernels` compiles them, and `operators` adds users' own. `classic` has the benchmark problems of classic CGP.
"""

import sys

lazy from cgpkit.regression.estimators.regressor import CGPRegressor
lazy from cgpkit.regression.expressions.formula import Formula
lazy from cgpkit.regression.expressions.model import FormulaModel

__all__ = ["CGPRegressor", "Formula", "FormulaModel"]

# Pickles of 0.2.0 look for these three classes in modules that no longer exist.
for _old_module in ("regressor", "formulas", "formulas.formula", "formulas.model"):
    sys.modules[f"{__name__}.{_old_module}"] = sys.modules[__name__]

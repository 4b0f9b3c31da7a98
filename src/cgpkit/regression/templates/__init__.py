"""Formulas of a given form, whose named parameters are fitted with NumPy and SciPy.

- `template`: parsing a form, and substituting values or formulas into it.
- `multistart`: the global search for its parameters, which needs no initial values.
- `estimation`: the final fit, with standard errors. A parameter may have a value for each group of rows.
- `holes`: the parts of a form that are left to the formula search.
- `groups`: finding one form for all groups, and which of its constants differ among them.
- `stages`: the budget of a fit that runs the formula search several times.
- `fitting`: the two entry points, which return a `FormulaModel`.
"""

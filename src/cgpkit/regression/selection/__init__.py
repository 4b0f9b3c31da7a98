"""From the search's Pareto fronts to the reported formulas.

- `constants`: refitting a formula's constants, and their covariance. `rounding` makes them simple numbers.
- `finishing`: one formula, from the search's form to the printed one.
- `description_length`, `extrapolation` and `weights`: the parts of a formula's score.
- `model_selection`: the choice of the noise model and the formula.
"""

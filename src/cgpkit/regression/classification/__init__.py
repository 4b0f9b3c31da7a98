"""Symbolic classification: formulas for the log-odds, from the least-squares search.

- `terms`: the candidate terms, which are the inputs and what the search proposes.
- `logistic`: a regularized logistic model in which each class has its own terms.
- `stepwise`: adds and removes terms by the likelihood plus their description length.
- `search`: alternates that with annealing on the model's working response.
- `front`: the Pareto front, its printed formulas and the selected one.
- `model`: the result, which predicts and is saved. `metrics` scores it.
"""

"""The search for formulas: simulated annealing of a graph whose outputs are summed by least squares.

- `program`: the graph, and its conversion to and from JSON. `conversion` turns it into a formula.
- `prior`: the complexity of a graph. `constraints`: what the user forbids.
- `mutation`: the changes that annealing proposes, with whole `curves` and weighted `inputs`.
- `evaluation`: a graph's node values on rows, and its node intervals.
- `least_squares` and `constant_optimizer`: the best coefficients and constants. They use `linear_algebra`.
- `annealer`: one chain, and its Pareto front of complexity against normalized mean squared error (NMSE).
- `views`: the least-squares problems that stand in for the losses. `portfolio` shares the chains among them.
- `schedule`: the sequence of rounds, and all annealing parameters.
- `formula_search`: the chains, as the driver runs them.
- `waves` proposes sinusoids from a periodogram, and `size_limit` enforces `max_size`.
"""

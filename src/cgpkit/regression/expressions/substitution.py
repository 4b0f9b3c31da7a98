"""Copying a formula's graph into another formula."""

from collections.abc import Callable

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions.graphs import FormulaBuilder, fold_graph


def copy_graph(
    builder: FormulaBuilder,
    genome: Genome,
    add_input: Callable[[int], int],
    add_constant: Callable[[float], int] | None = None,
) -> list[int]:
    """The addresses of the outputs. The two functions give the address that replaces each leaf."""
    return fold_graph(
        genome,
        add_input,
        add_constant or builder.add_constant,
        lambda operation, operands: builder.add_node(operation.name, *operands),
    )

"""The physical dimensions of a table's columns, and the products of columns that they suggest.

See E. Buckingham, "On Physically Similar Systems; Illustrations of the Use of Dimensional Equations",
Physical Review, 1914.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
lazy from pint import UnitRegistry

from cgpkit.regression.expressions.algebra import INPUT, Product
from cgpkit.regression.sample import FloatArray
from cgpkit.utils.errors import InputError, make_unknown_name_error

# Pint evaluates the numbers in a unit, and a tower of powers would never finish.
_UNIT = re.compile(
    r"1?(?:[^\d^*]|\*(?!\*)|(?<=[^\W\d])\d(?!\d)|(?:\*\*|\^)\s*\(?-?\d(?:[./]\d+)?\)?(?![\s)]*(?:\*\*|\^))){0,80}"
)
_MAX_SUBSETS = 5000
_MAX_FACTORS = 5
_MAX_PRODUCTS = 8
_MAX_DENOMINATOR = 4


@cache
def _get_registry() -> Any:
    return UnitRegistry()


def parse_dimension(name: str, unit: object) -> Mapping[str, float]:
    """The exponent of each base dimension."""
    text = str(unit).strip()
    try:
        if not _UNIT.fullmatch(text):
            raise ValueError("it is too long, or has a number that is not an exponent")
        return dict(_get_registry().parse_units("" if text == "-" else text).dimensionality)
    except Exception as error:  # Pint's parser raises many types
        raise InputError(
            f"cannot read {text!r:.80} as the unit of {name!r} ({error}); write it like kg*m/s**2"
        ) from None


@dataclass(frozen=True)
class Dimensions:
    """A row of exponents for each input and for each target. It is NaN where no unit was given."""

    inputs: FloatArray
    targets: FloatArray

    @classmethod
    def from_units(
        cls, units: Mapping[str, object], input_names: Sequence[str], output_names: Sequence[str]
    ) -> Dimensions:
        names = [*input_names, *output_names]
        for name in units.keys() - set(names):
            raise make_unknown_name_error("column", name, names)
        parsed = {name: parse_dimension(name, unit) for name, unit in units.items()}
        bases = sorted({base for exponents in parsed.values() for base in exponents}) or [""]
        table = np.array(
            [[parsed[name].get(base, 0) if name in parsed else np.nan for base in bases] for name in names],
            np.float64,
        )
        return cls(table[: len(input_names)], table[len(input_names) :])

    def find_products(self) -> list[Product]:
        """The simplest dimensionless groups, and the simplest products with a target's dimension."""
        groups = sorted(self._iter_products(None), key=_measure_product)[:_MAX_PRODUCTS]
        scales = (
            product
            for target in self.targets
            if np.nan_to_num(target).any()
            for product in self._iter_products(target)
        )
        return list(dict.fromkeys([*groups, *sorted(scales, key=_measure_product)[:_MAX_PRODUCTS]]))

    def add_products(self, products: Sequence[Product]) -> Dimensions:
        rows = [
            sum(exponent * self.inputs[factor[1]] for factor, exponent in product) for product in products
        ]
        return Dimensions(np.vstack([self.inputs, *rows]), self.targets)

    def _iter_products(self, target: FloatArray | None) -> Iterator[Product]:
        """Products of at least two inputs that have the dimension `target` or none, and no spare factor."""
        known = np.flatnonzero(np.nan_to_num(self.inputs).any(axis=1)).tolist()
        subsets = (
            subset for size in range(2, _MAX_FACTORS + 1) for subset in itertools.combinations(known, size)
        )
        for subset in itertools.islice(subsets, _MAX_SUBSETS):
            free, goal = (
                (list(subset[1:]), -self.inputs[subset[0]]) if target is None else (list(subset), target)
            )
            solution, _, rank, _ = np.linalg.lstsq(self.inputs[free].T, goal)
            exponents = [Fraction(float(value)).limit_denominator(_MAX_DENOMINATOR) for value in solution]
            if (
                rank == len(free)
                and all(exponents)
                and np.allclose(np.array(exponents, float) @ self.inputs[free], goal)
            ):
                if target is None:
                    multiple = math.lcm(*(item.denominator for item in exponents))
                    exponents = [Fraction(multiple), *(item * multiple for item in exponents)]
                yield tuple(
                    ((INPUT, index), float(item)) for index, item in zip(subset, exponents, strict=True)
                )


def _measure_product(product: Product) -> float:
    return sum(max(abs(exponent), 1.0) for _, exponent in product)

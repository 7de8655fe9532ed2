"""Monomials of shifted and scaled columns, and their coefficients in the columns' own units."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.bases.feature_maps import Affine
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, like, namespace


def term_counts(measured: Mask, owners: Indices, degree: int) -> list[int]:
    """How many terms there are up to each degree from 1 to `degree`, without listing them."""
    numbers = int(measured.sum())
    exact = [
        math.comb(numbers + power - 1, power) if numbers else int(not power) for power in range(degree + 1)
    ]
    for levels in Counter(owners[~measured].tolist()).values():
        exact = [count + levels * lower for count, lower in zip(exact, [0, *exact])]
    return list(itertools.accumulate(exact[1:]))


@dataclass(frozen=True)
class PolynomialMap:
    """Terms in order of degree, so that a lower degree is a leading part.

    Each is an earlier term times a column.
    """

    inputs: Affine
    parents: Indices  # −1 for the columns themselves
    columns: Indices

    @classmethod
    def of(cls, inputs: Affine, measured: Mask, owners: Indices, degree: int) -> "PolynomialMap":
        # Powers of a level, and products of one category's levels, would only repeat terms or be zero.
        following = [
            [k for k in range(j, inputs.size) if measured[j] or measured[k] or owners[k] != owners[j]]
            for j in range(inputs.size)
        ]
        parents, columns, start = [-1] * inputs.size, list(range(inputs.size)), 0
        for _ in range(degree - 1):
            start, latest = len(columns), range(start, len(columns))
            for term in latest:
                parents += [term] * len(following[columns[term]])
                columns += following[columns[term]]
        return cls(inputs, np.array(parents), np.array(columns))

    @property
    def size(self) -> int:
        return len(self.columns)

    def leading(self, terms: int) -> "PolynomialMap":
        return PolynomialMap(self.inputs, self.parents[:terms], self.columns[:terms])

    def __call__(self, X: Array) -> Array:
        inputs, done = self.inputs(X), self.inputs.size
        terms = namespace(inputs).empty((self.size, len(inputs)), dtype=inputs.dtype, device=inputs.device)
        terms[:done] = inputs.T
        while done < self.size:
            ready = int(np.searchsorted(self.parents, done))
            terms[done:ready] = terms[like(self.parents[done:ready], terms)]
            terms[done:ready] *= terms[like(self.columns[done:ready], terms)]
            done = ready
        return terms.T

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        """Each term as the columns that it multiplies."""
        terms: list[tuple[int, ...]] = []
        for parent, column in zip(self.parents.tolist(), self.columns.tolist()):
            terms.append((*(terms[parent] if parent >= 0 else ()), column))
        return terms

    def names(self, columns: Sequence[str]) -> list[str]:
        return [
            " ".join(
                columns[column] + (f"^{power}" if power > 1 else "")
                for column, power in Counter(term).items()
            )
            for term in self.terms
        ]

    def in_own_units(self, coef: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the raw columns' monomials, and the constant that goes with them."""
        raw, source, factor = map(np.array, zip(*self._expansion()))
        converted = np.zeros((self.size + 1, coef.shape[1]))
        np.add.at(converted, raw, factor[:, None] * coef[source])
        return converted[:-1], converted[-1]

    def _expansion(self) -> Iterator[tuple[int, int, float]]:
        """(raw monomial, term, factor) by the binomial theorem; monomial −1 is the constant."""
        places = {term: place for place, term in enumerate(self.terms)} | {(): -1}
        shift, scale = self.inputs.shift.tolist(), self.inputs.factor.tolist()
        for place, term in enumerate(self.terms):
            expansions = [
                [
                    ((j,) * k, math.comb(n, k) * scale[j] ** k * (-shift[j] * scale[j]) ** (n - k))
                    for k in range(n + 1)
                ]
                for j, n in Counter(term).items()
            ]
            for parts in itertools.product(*expansions):
                monomial, factors = zip(*parts)
                yield places[sum(monomial, ())], place, math.prod(factors)

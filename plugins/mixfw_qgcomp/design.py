"""The outcome model's columns, in a form that can be rebuilt with the scores set to any values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product, zip_longest
from math import prod
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.plugin import Column, InputError, Problem, listing
from mixfw_qgcomp.options import Term

# f(x + ih) = f(x) + ih f'(x) to the last bit, with no difference to lose digits in.
COMPLEX_STEP = 1e-30


@dataclass(frozen=True)
class ScoreDesign:
    """Each column is a product of scores times a product of covariate columns, its carrier."""

    terms: list[str]
    scores: Floats
    covariates: Floats
    """(row, column), with factors as indicators and the modifier's columns last."""
    score_factors: Ints
    """(factor, term): which scores each term multiplies, padded with -1."""
    covariate_factors: Ints

    @cached_property
    def matrix(self) -> Floats:
        return self.score_products(self.scores) * self.carriers

    @cached_property
    def carriers(self) -> Floats:
        return _products(self.covariates, self.covariate_factors)

    @property
    def free_of_scores(self) -> Bools:
        return self.score_factors[0] < 0

    def score_products(self, scores: Floats) -> Floats:
        """(..., feature) to (..., term). Times the carriers, it is the design had every row those scores."""
        return _products(scores, self.score_factors)

    def slopes(self, level: float) -> Floats:
        """(feature, term): the derivatives of `score_products` with every score at `level`."""
        steps = level + 1j * COMPLEX_STEP * np.eye(self.scores.shape[1])
        return self.score_products(steps).imag / COMPLEX_STEP

    def with_modifier_at(self, columns: Floats) -> Self:
        covariates = self.covariates.copy()
        covariates[:, -len(columns) :] = columns
        return replace(self, covariates=covariates)

    def take(self, rows: Ints) -> Self:
        return replace(self, scores=self.scores[rows], covariates=self.covariates[rows])


def _products(values: Floats, factors: Ints) -> Floats:
    padded = np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)
    return prod((padded[..., factor] for factor in factors[1:]), start=padded[..., factors[0]])


def build_design(problem: Problem, scores: Floats, terms: Sequence[Term], modifier: Column | None) -> ScoreDesign:
    features, count = problem.feature_names, len(problem.features)
    modifiers = [modifier] if modifier else []
    covariates = [column for column in problem.covariates if not modifier or column.name != modifier.name] + modifiers
    labels: list[str] = []
    places: dict[str, range] = {}
    for column in (*problem.features, *covariates):
        places[column.name] = range(len(labels), len(labels) + len(column.terms))
        labels += column.terms
    named = [
        *([] if problem.family.has_time else [()]),
        *((column.name,) for column in (*covariates, *problem.features)),
        *_spelt_out(terms, features),
        *((feature, column.name) for column in modifiers for feature in features),
    ]
    if unknown := dict.fromkeys(name for names in named for name in names if name not in places):
        raise InputError(
            f"{listing(unknown)} is neither a feature nor a covariate. Add it to one, or use {listing(places)}.",
            "terms",
        )
    columns = dict.fromkeys(tuple(sorted(each)) for names in named for each in product(*map(places.__getitem__, names)))
    return ScoreDesign(
        [":".join(labels[place] for place in column) or "Intercept" for column in columns],
        scores,
        np.column_stack([np.empty((len(scores), 0)), *(column.design for column in covariates)]),
        _padded([place for place in column if place < count] for column in columns),
        _padded([place - count for place in column if place >= count] for column in columns),
    )


def _spelt_out(terms: Sequence[Term], features: list[str]) -> Iterator[Sequence[str]]:
    for term in terms:
        if term == "squares":
            yield from zip(features, features, strict=True)
        elif term == "pairs":
            yield from combinations(features, 2)
        else:
            yield term


def _padded(factors: Iterable[list[int]]) -> Ints:
    return np.array(list(zip_longest(*(places or [-1] for places in factors), fillvalue=-1)))

"""Between the user's units and those that the model is fitted in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Problem


@dataclass(frozen=True)
class Units:
    """Only `feature_spread` changes the posterior. The rest keeps numbers within reach of single precision."""

    feature_centre: Floats
    feature_spread: Floats | float
    outcome_centre: float
    outcome_spread: float

    @classmethod
    def of(cls, problem: Problem, standardize: bool, intercept: bool) -> Self:
        features, outcome, gaussian = problem.feature_matrix, problem.outcome.values, problem.family == "gaussian"
        return cls(
            features.mean(axis=0),
            features.std(axis=0, ddof=1) if standardize else 1.0,
            float(outcome.mean()) if gaussian and intercept else 0.0,
            float(np.std(outcome, ddof=1)) if gaussian else 1.0,
        )

    def features(self, values: Floats) -> Floats:
        return (values - self.feature_centre) / self.feature_spread

    def outcome(self, values: Floats) -> Floats:
        return (values - self.outcome_centre) / self.outcome_spread

"""The reversed lag model: how the index at each time goes with the outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.distributions import Gaussian
from mixfw.numerics.likelihood import NoMaximum
from mixfw_wqs.sample import Sample
from mixfw_wqs.validation import Validation, ValidationFit


@dataclass(frozen=True)
class LagModel:
    """index = a(time) + g(time) standardised outcome + covariates, by least squares with errors by subject."""

    sample: Sample
    """Its outcome is a placeholder for the index. Its last columns are those of g."""
    spline: Floats
    """(time, coefficient): the basis of g."""

    @classmethod
    def of(cls, whole: Sample, time: Floats, knots: int) -> Self:
        times, when = np.unique(time, return_inverse=True)
        spline = natural_spline(times, np.quantile(times, np.linspace(0, 1, knots)))
        by_subject = whole.outcome[np.unique(whole.regression.sampling.units, return_index=True)[1]]
        standardised = (whole.outcome - by_subject.mean()) / by_subject.std(ddof=1)
        design = np.column_stack([np.eye(len(times))[when], whole.design[:, 1:], spline[when] * standardised[:, None]])
        return cls(
            replace(
                whole, regression=replace(whole.regression.on(design, [""] * design.shape[1]), distribution=Gaussian())
            ),
            spline,
        )

    def fit(self, index: Floats, rows: Bools) -> ValidationFit | str:
        sample = replace(self.sample, regression=replace(self.sample.regression, outcome=index)).take(rows)
        try:
            return Validation([""] * sample.n_terms).fit(sample, sample.design[None])
        except NoMaximum as failure:
            return str(failure)

    @property
    def lag_effects(self) -> Floats:
        """(time, coefficient): the combinations that give g."""
        return np.pad(self.spline, ((0, 0), (self.sample.n_terms - self.spline.shape[1], 0)))


def natural_spline(points: Floats, knots: Floats) -> Floats:
    """(point, knot): the natural cubic splines that are 1 at one knot and 0 at the others."""
    from scipy.interpolate import CubicSpline  # slow to import

    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(points)

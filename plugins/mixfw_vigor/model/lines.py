"""Several records of each line, reduced to one adjusted mean: the first stage of a two-stage analysis of a trial."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.designs import codes
from mixfw.numerics.linear import independent_columns, least_squares
from mixfw.plugin import FitError


@dataclass(frozen=True)
class LineMeans:
    """The model record = fixed effects + the line's value + noise, with the lines' values independent and normal.

    Attributes:
        line: Each record's line, counted from 0.
        first: Each line's first record.
        varies: Whether each term varies within lines, as a site does. Those terms are estimated here.
        coef: Their generalised least squares coefficients, with 0 for the other terms.
        covariance: That of `coef`.
        outcome: Each line's mean, less the terms that vary.
        fixed: Each line's mean of each term.
        within_variance: The variance of the noise, from the records' deviations from their lines.
        root_weights: The square root of each mean's weight. None if all the lines have equally many records.
    """

    line: Ints
    first: Ints
    varies: Bools
    coef: Floats
    covariance: Floats
    outcome: Floats
    fixed: Floats
    within_variance: float
    root_weights: Floats | None

    @classmethod
    def of(cls, outcome: Floats, fixed: Floats, lines: Ints) -> Self:
        """From the records. The two variances are estimated by moments (Swamy and Arora, 1972)."""
        line, first, counts = codes(lines), *np.unique(lines, return_index=True, return_counts=True)[1:]
        both = np.column_stack([fixed, outcome])
        means = np.column_stack([np.bincount(line, column) for column in both.T]) / counts[:, None]
        varies = (fixed != fixed[first][line]).any(axis=0)
        deviations = (both - means[line])[:, np.append(varies, True)]
        if (within := _residual_variance(deviations, absorbed=len(first))) is None:
            raise FitError("too few lines have several records to tell them from the noise. Remove `cluster`.")
        between = max((_residual_variance(means) or 0) - within * np.mean(1 / counts), 0)
        kept = np.sqrt(within / (within + counts * between)) if within else np.full(len(counts), 1e-4)
        whitened = both - ((1 - kept)[:, None] * means)[line]
        terms = independent_columns(whitened[:, :-1])
        fit = least_squares(whitened[:, terms], whitened[:, -1])
        coef, covariance = np.zeros(len(varies)), np.zeros((len(varies),) * 2)
        coef[terms], covariance[np.ix_(terms, terms)] = fit.coef, fit.covariance
        coef, covariance = coef * varies, covariance * np.outer(varies, varies)
        adjusted, root_weights = means[:, -1] - means[:, :-1] @ coef, _root_weights(between, within, counts)
        return cls(line, first, varies, coef, covariance, adjusted, means[:, :-1], within, root_weights)

    def line_variance(self, unexplained: float) -> float:
        """The variance of the lines' own effects, given that of what the learners leave of the lines' means."""
        return max(unexplained - self.within_variance * float(np.mean(1 / np.bincount(self.line))), 0.0)

    def own_effects(self, residuals: Floats, unexplained: float) -> Floats:
        """Each record's line's own effect: the residual of the line's mean, shrunk by its share of noise."""
        variance = self.line_variance(unexplained)
        if not variance:
            return np.zeros(len(self.line))
        return (residuals * variance / (variance + self.within_variance / np.bincount(self.line)))[self.line]


def _root_weights(between: float, within: float, counts: Ints) -> Floats | None:
    """The square roots of 1 / (between + within / records), scaled so that their inverse squares average 1.

    `between` is first raised by about its standard error. Were it too low, a few much replicated checks would count
    for many lines, and give false discoveries. Too high, it only makes the weights more alike.
    """
    lines, noise = len(counts), within * np.mean(1 / counts)
    error = np.sqrt(2 * (between + noise) ** 2 / lines + 2 * noise**2 / (counts.sum() - lines))
    variances = between + error + within / counts
    return np.sqrt(variances.mean() / variances) if np.ptp(variances) else None


def _residual_variance(columns: Floats, absorbed: int = 0) -> float | None:
    """That of the last column given the others, with `absorbed` more parameters. None if no freedom is left."""
    coef, _, rank, _ = np.linalg.lstsq(columns[:, :-1], columns[:, -1])
    residuals, df = columns[:, -1] - columns[:, :-1] @ coef, len(columns) - rank - absorbed
    return float(residuals @ residuals / df) if df > 0 else None

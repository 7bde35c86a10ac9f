"""From a problem and the options to the model's arrays, and back to the user's units."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.matched import within_sets
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw.plugin import Column, Problem, at_key
from mixfw.plugin.results import JOINT_PERCENTILES
from mixfw_bkmr.model.kernel import spread_knots
from mixfw_bkmr.model.outcomes import Probit, outcome_of
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.priors import GammaDistribution, InverseUniformSlab, KernelPrior, Slot
from mixfw_bkmr.model.scaling import KernelScale
from mixfw_bkmr.model.summaries import NewPoints, Readout
from mixfw_bkmr.options import BkmrOptions, Candidates

HIGHEST_FIRST_LOG_THETA = 4


class Modifier:
    """A modifier's strata, and its columns in the kernel and among the covariates.

    A factor, or a number with two values, has a stratum for each level. Any other number has one for each quartile of
    `whole`, which is the modifier in all the subgroups.

    Attributes:
        labels: Of the strata.
        shares: The strata's weights in a summary of them all: their shares of the sample, or 1 for the median.
        strata: (stratum, column), in the kernel's units.
    """

    def __init__(self, column: Column, whole: Column, weights: Floats) -> None:
        self.name, self.is_factor = column.name, bool(column.levels) or len(np.unique(column.values)) <= 2
        if self.is_factor:
            factor = column.as_factor()
            self.labels, self.terms = list(factor.levels or ()), factor.terms
            self.shares = np.bincount(factor.values.astype(int), weights) / weights.sum()
            # Two levels then lie as far apart as those of a balanced binary feature, and more lie equally far apart.
            self.strata = np.array([[-1.0], [1.0]]) if len(self.labels) == 2 else np.sqrt(2) * np.eye(len(self.labels))
        else:
            self.labels, self.terms, self.shares = ["p25", "p50", "p75"], column.terms, np.array([0.0, 1, 0])
            self._scale = KernelScale(column.design, standardize=True, unskew=True)
            self.strata = self._scale(np.percentile(whole.values, [25, 50, 75])[:, None])

    def columns(self, problem: Problem) -> tuple[Floats, Floats]:
        """In any rows: its columns (row, column) in the kernel, and in a regression."""
        column = modifier_in(problem, self.name)
        assert column
        if not self.is_factor:
            return self._scale(column.design), column.design
        factor = column.as_factor()
        indicators = np.equal.outer(factor.levels or (), self.labels)[factor.values.astype(int)].astype(float)
        return indicators @ self.strata, indicators[:, 1:]


def modifier_in(problem: Problem, name: str | None) -> Column | None:
    """The column of this name, as the covariates hold it if they do."""
    return next((own for own in (*problem.covariates, *problem.inputs.get("modifier", ())) if own.name == name), None)


class Analysis:
    """One problem under one set of options. Each part is worked out when it is first asked for."""

    def __init__(self, options: BkmrOptions, problem: Problem) -> None:
        self.options, self.problem = options, problem

    @property
    def is_probit(self) -> bool:
        """Whether the link is the probit. Matched sets have only the logit."""
        return self.has_risks and self.options.link == "probit"

    @property
    def has_risks(self) -> bool:
        """Whether the model gives the probability of an event."""
        return self.problem.family == "binomial" and not self.problem.matched

    @property
    def has_random_intercepts(self) -> bool:
        """Whether the clusters are part of the model. Otherwise they are part of the sampling design."""
        problem = self.problem
        is_plain = not (problem.weights or problem.strata or problem.matched)
        return bool(problem.cluster) and is_plain and problem.family in ("gaussian", "binomial")

    @property
    def is_design_based(self) -> bool:
        """Whether the variances come from the design. A Poisson model has no variance of its own to estimate."""
        problem = self.problem
        has_design = problem.weights or problem.strata or (problem.cluster and not self.has_random_intercepts)
        return bool(has_design) or (problem.family == "poisson" and problem.robust)

    @property
    def effect_scale(self) -> str:
        """The scale of the effects."""
        return "probit" if self.is_probit else self.problem.family.scale

    @cached_property
    def scale(self) -> KernelScale:
        """Takes features to the kernel's units."""
        return KernelScale(self.problem.feature_matrix, self.options.standardize, self.options.unskew)

    @cached_property
    def candidates(self) -> Candidates:
        """The forced features and the groups."""
        return Candidates.of(self.problem.feature_names, self.options.groups, self.options.force)

    @cached_property
    def modifier(self) -> Modifier | None:
        """That of the option `modifier`."""
        if not (column := modifier_in(self.problem, self.options.modifier)):
            return None
        whole = (self.problem.whole_inputs or self.problem.inputs)["modifier"][0]
        return Modifier(column, whole, self.problem.sampling.weights)

    @cached_property
    def regression(self) -> Regression:
        """The family's regression on the covariates, which include any modifier."""
        regression = replace(self.problem.regression(), firth=False)
        if self.is_probit:
            assert isinstance(regression, GlmRegression)
            regression = replace(regression, distribution=Probit())
        terms = [*self.problem.terms, *(self.modifier.terms if self.modifier and self._adds_modifier else ())]
        return regression.on(self._design(self.problem), terms[self._first_term :])

    @cached_property
    def first_estimates(self) -> tuple[Floats, float]:
        """The coefficients of the covariates alone, and a first value of the nuisance. Raises `NoMaximum`."""
        n_terms = len(self.regression.terms)
        coef = self.regression.fit().coef if n_terms else np.zeros(0)
        return coef[:n_terms], min(float(coef[-1]), HIGHEST_FIRST_LOG_THETA) if len(coef) > n_terms else 0.0

    @cached_property
    def prior(self) -> KernelPrior:
        """The prior of the kernel, in which a modifier's columns come last and are always in."""
        options, n_features = self.options, len(self.problem.features)
        with at_key("r_prior"):
            slabs = options.r_prior.slabs(self.problem.feature_names)
        slots = self.candidates.slots(slabs, options.forced_r)
        if self.modifier:
            columns = range(n_features, n_features + self.modifier.strata.shape[1])
            slots.append(Slot(tuple(columns), InverseUniformSlab(0, 100), None))
        lambda_h = GammaDistribution(options.lambda_prior.mean, options.lambda_prior.sd)
        return KernelPrior(slots, lambda_h, (options.inclusion_prior.a, options.inclusion_prior.b))

    @cached_property
    def fitted(self) -> NewPoints:
        """The problem's own rows."""
        return self.rows(self.problem)

    def model(self) -> BkmrModel:
        """The model, with the quadratic at the fit of the covariates alone."""
        problem, options, rows = self.problem, self.options, self.fitted
        knots = spread_knots(rows.points, options.knots) if isinstance(options.knots, int) else None
        if "knots" in problem.new_rows:
            knots = self.scale(problem.new_rows["knots"].feature_matrix).T.copy()
        outcome = outcome_of(self.regression, rows.base)
        noise_rate = options.sigma2_prior.rate * float(np.var(problem.outcome.values, ddof=1))
        return BkmrModel(
            points=rows.points.T.copy(),
            covariates=rows.covariates.T.copy(),
            outcome=outcome,
            prior=self.prior,
            precision_prior=(options.sigma2_prior.shape, noise_rate),
            quadratic=outcome.quadratic([np.zeros(problem.n_rows)], self.first_estimates[1]),
            clusters=problem.sampling.units if self.has_random_intercepts else None,
            cluster_prior=GammaDistribution(options.cluster_prior.mean, options.cluster_prior.sd),
            knots=knots,
            sampling=problem.sampling if self.is_design_based else None,
        )

    def readout(self) -> Readout:
        """Where the surface is to be read, without the pairs."""
        problem, stated = self.problem, self.options.summaries
        wanted = list({*JOINT_PERCENTILES, *stated.levels, stated.reference, *stated.contrast, *stated.others, 50})
        points, groups = self.scale(np.percentile(problem.reference_matrix, wanted, axis=0)), self.candidates.groups
        readout = Readout(
            percentiles=dict(zip(wanted, points, strict=True)),
            grid=self.scale(self.grid),
            joint=JOINT_PERCENTILES,
            levels=stated.levels,
            reference=stated.reference,
            contrast=stated.contrast,
            others=stated.others,
            candidates=[feature for members in groups.values() for feature in members],
            groups=groups if self.options.groups else {},
            new_rows=self.rows(problem.new_rows["predict"]) if "predict" in problem.new_rows else None,
            has_risks=self.has_risks,
        )
        return readout._replace(strata=self.modifier.strata, shares=self.modifier.shares) if self.modifier else readout

    @property
    def grid(self) -> Floats:
        """(grid, feature): the points of the curves, in the user's units."""
        lowest, highest = self.problem.feature_range
        return np.linspace(lowest, highest, self.options.summaries.grid)

    def rows(self, problem: Problem) -> NewPoints:
        """Any rows with the problem's columns, as the model takes them. Their offset is left out."""
        points, design = self.scale(problem.feature_matrix), self._design(problem) - self._centre
        if self.modifier:
            points = np.column_stack([points, self.modifier.columns(problem)[0]])
        return NewPoints(points, design @ self._to_coef, design @ self.first_estimates[0])

    def coef(self, weights: Floats) -> Floats:
        """The covariates' coefficients (..., term), from the weights of their orthogonal combinations."""
        return self.first_estimates[0] + weights @ self._to_coef.T

    @property
    def _first_term(self) -> int:
        has_intercept = self.options.intercept and not (self.problem.family.has_time or self.problem.matched)
        return 0 if has_intercept else 1

    @cached_property
    def _adds_modifier(self) -> bool:
        """Whether the modifier is neither among the covariates nor something that the sets were matched on."""
        if not self.modifier or any(own.name == self.modifier.name for own in self.problem.covariates):
            return False
        sets = self.problem.regression().sets
        return sets is None or bool(within_sets(self.modifier.columns(self.problem)[1], sets).any())

    def _design(self, problem: Problem) -> Floats:
        design = problem.design[:, self._first_term :]
        if self.modifier and self._adds_modifier:
            return np.column_stack([design, self.modifier.columns(problem)[1]])
        return design

    @cached_property
    def _centre(self) -> Floats:
        """Where the likelihood does not tell the predictor's level, the covariates count from their means."""
        return self.regression.columns.mean(axis=0) * (not self.regression.has_intercept)

    @cached_property
    def _to_coef(self) -> Floats:
        return np.linalg.inv(np.linalg.qr(self.regression.columns - self._centre, mode="r")) * self.problem.n_rows**0.5

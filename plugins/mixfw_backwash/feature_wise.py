"""What the omics methods share: each feature is regressed on the outcome and the covariates."""

from typing import ClassVar

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import independent_columns
from mixfw.plugin import Capabilities, Context, InputError, Method, Problem, listing
from mixfw.plugin.results import ScoreKind
from mixfw_backwash.model.depth import relative_depths
from mixfw_backwash.model.rotation import RotatedFeatures

FEWEST_FREE_ROWS = 2
UNEQUAL_DEPTH = 1.1
HIGHEST_CALL = 2
"""Whole numbers up to this are genotypes or flags, and no counts."""
BEYOND_LOGARITHMS = 1000
"""Expected counts and intensities need not be whole."""


class FeatureWise(Method):
    """A method for a matrix of features on a log-like scale, which are the responses of its regressions."""

    score_kind: ClassVar[ScoreKind]
    fewest_features: ClassVar[int]
    check_depth: bool = True
    """Whether to refuse counts, raw or logged, whose samples differ in depth."""

    def capabilities(self) -> Capabilities:
        families = ("gaussian", "binomial", "multinomial")
        return Capabilities(
            self.score_kind,
            families,
            ("matched",),
            constant_features=True,
            features_respond=True,
            one_at_a_time=True,
            claim="associated",
        )

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        depths = relative_depths(problem.features.numbers().T) if self.check_depth else None
        if depths is not None and depths.max() > UNEQUAL_DEPTH:
            raise InputError(
                f"the features are counts, raw or logged, and the deepest sample has {depths.max():.2f} times the "
                f"depth of the shallowest. {self.use} would take that for a change in every feature. Give the raw "
                "counts, with `transform: [log_cpm]` under `data`. If they are not counts of reads, or the depth is "
                "adjusted for already, state `check_depth: false`."
            )
        self.rotate(problem)

    def nuisance(self, problem: Problem) -> Floats:
        """(row, term): what each regression holds beside the outcome. Matched sets have a mean each."""
        if not problem.matched:
            return problem.design
        design = np.column_stack([problem.design, problem.matched.as_factor().design])
        return design[:, independent_columns(design)]

    def rotate(self, problem: Problem, predictors: Floats | None = None) -> RotatedFeatures:
        """Regress the features on the covariates and the outcome. Refuses data that are too small or collinear."""
        contrasts = problem.outcome.design
        design = np.column_stack([self.nuisance(problem), contrasts])
        rows, terms = design.shape
        if rows < terms + FEWEST_FREE_ROWS:
            raise InputError(
                f"{self.use} needs {FEWEST_FREE_ROWS} more rows than its {terms} coefficients, but has {rows}. "
                "Remove covariates, or add rows."
            )
        if len(independent_columns(design)) < terms or not contrasts.size:
            names = listing([problem.outcome.name, *(covariate.name for covariate in problem.covariates)])
            raise InputError(
                f"{self.use} cannot tell the effects of {names} apart. Centre them, or remove a covariate."
            )
        rotated = RotatedFeatures(design, problem.features.numbers().T, contrasts.shape[1], predictors)
        if (features := rotated.tested.sum()) < self.fewest_features:
            usable = "" if rotated.tested.all() else f", of which {features} can be tested"
            raise InputError(
                f"{self.use} is meant for omics matrices: it learns across at least {self.fewest_features} features, "
                f"but `features` names {len(rotated.tested)}{usable}. Use another method."
            )
        return rotated

    def warn_of_features(self, rotated: RotatedFeatures, problem: Problem, ctx: Context) -> None:
        """Warn of features that were set aside, and of values that seem not to be on a log scale."""
        if aside := [problem.features.names[index] for index in np.flatnonzero(~rotated.tested).tolist()]:
            ctx.warn(
                f"Set aside {len(aside)} of {len(rotated.tested)} features, as constant, too full of gaps, or fitted "
                f"exactly by the outcome and the covariates: {listing(aside)}."
            )
        levels = problem.features.numbers()
        if np.nanmin(levels) < 0 or (highest := np.nanmax(levels)) <= HIGHEST_CALL:
            return
        if highest > BEYOND_LOGARITHMS or not np.any(levels % 1 > 0):
            ctx.warn(
                "The features look like raw counts or intensities, but the model needs a log-like scale. Under "
                "`data`, add `transform: [log_cpm]` for counts, or `transform: [{use: log, base: 2}]`."
            )

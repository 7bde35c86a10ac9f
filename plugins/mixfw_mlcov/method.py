"""The method as the core sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Capabilities, Context, Plot, Problem, named_columns
from mixfw_mlcov.analysis import analyse, expected_outcome
from mixfw_mlcov.checks import refuse_unfit
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.plots import outcome_plots, vote_table
from mixfw_mlcov.sample import Sample, first_rows
from mixfw_mlcov.search import linear_evidence
from mixfw_mlcov.wording import findings, methods_text


class Mlcov(MlcovOptions):
    """Covariate screening for individual PK parameters: the lasso, Boruta, a vote of folds and a residual check."""

    use = "mlcov"
    drafted_for: ClassVar = {"parameters": {}, "random effects": {"log_outcome": False}}
    citations = (
        "Rebai I, Duval V, Akil A, Craig J, Talley M, Largajolli A, Fauchet F (2024). mlcov: new machine learning "
        "based R package for covariate selection. PAGE 2024, abstract 10996.",
        "Kursa MB, Rudnicki WR (2010). Feature selection with the Boruta package. Journal of Statistical Software "
        "36(11), 1-13.",
        "Chen T, Guestrin C (2016). XGBoost: a scalable tree boosting system. Proceedings of the 22nd ACM SIGKDD "
        "International Conference on Knowledge Discovery and Data Mining, 785-794.",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities("vote_share", honours=("cluster",), factor_features=True, constant_features=True)

    def default_rule(self) -> Mapping[str, Any]:
        if isinstance(self.folds, int):
            return {"use": "fixed", "threshold": self.min_votes / self.folds}
        return {"use": "votes", "min_votes": self.min_votes}

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(folds=self.folds, lasso_folds=self.lasso_folds)

    def check(self, problem: Problem) -> None:
        refuse_unfit(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        return analyse(self, problem, ctx)

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return linear_evidence(Sample.of(self, problem.take(first_rows(problem))))

    def rough_text(self) -> str:
        return "not the vote, but the sum of squares that the feature adds to a linear model of the other candidates"

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats:
        return expected_outcome(self, training, held_out, ctx)

    def methods_text(self, problem: Problem) -> str:
        return methods_text(self, problem)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return outcome_plots(result.to_dataset(), self.plot_trends)

    def plots_across_outcomes(self, results: Mapping[str, xr.DataTree]) -> Iterator[Plot]:
        yield vote_table({outcome: result.to_dataset() for outcome, result in results.items()})

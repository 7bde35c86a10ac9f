"""The options, and the refusals that need no data."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from mixfw.plugin import Method, Names, Options, Problem, at_key, folds_or_column, select_names, spelling
from mixfw.plugin.options import FileOrPath

Value = TypeVar("Value")

FEWEST_FOLDS = 2
FEWEST_LASSO_FOLDS = 3


class FinalModel(Options):
    """XGBoost's settings for the model of the features that were discovered."""

    trees: int = Field(default=200, ge=1)
    """Rounds of boosting."""
    max_depth: int = Field(default=2, ge=1)
    """The depth of each tree."""
    learning_rate: float = Field(default=0.03, gt=0, le=1)
    """The share of each tree that is added."""
    min_child_weight: float = Field(default=5, ge=0)
    """The fewest subjects in a leaf."""


class MlcovOptions(Method):
    """What a spec may state under `use: mlcov`."""

    published: ClassVar = {"prune": False}

    log_outcome: bool | Names = True
    """Whether the outcomes are logged, or the list of those that are. ETAs are on that scale already."""
    candidates: dict[str, Names] = Field(default_factory=dict)
    """For an outcome, the features that it is offered: names, globs or ranges. Outcomes not named get all."""
    varying: Literal["refuse", "first", "mean"] = "refuse"
    """When a column changes within a subject: refuse, take the subject's first complete row, or average its rows."""
    omega: PositiveFloat | dict[str, PositiveFloat] | FileOrPath | None = Field(None, union_mode="left_to_right")
    """For the shrinkage: the random effect's variance, a mapping of them by outcome, or NONMEM's .ext file.

    Default: the .ext file of the table's own run, if it lies beside the table."""
    etas: dict[str, PositiveInt] = Field(default_factory=dict)
    """With an .ext file, the number of each outcome's random effect. A name such as ETA2 gives its own."""
    folds: Annotated[int | str, folds_or_column(FEWEST_FOLDS)] = 5
    """The number of folds that vote, or a column of fold labels."""
    lasso_folds: Annotated[int | str, folds_or_column(FEWEST_LASSO_FOLDS)] = 10
    """The number of folds that choose the lasso's penalty, or a column whose labels split each training set."""
    alpha: float = Field(default=0.01, gt=0, le=0.5)
    """The level of Boruta's tests."""
    max_rounds: int = Field(default=199, ge=1)
    """Boruta's limit. A term still undecided then is tentative, and wins no vote."""
    min_votes: int = Field(default=2, ge=1)
    """The votes that select a feature under `defaults: published`."""
    final_model: FinalModel = FinalModel()
    """XGBoost's settings for the RMSE, the SHAP values and the residuals. Boruta's are fixed."""
    prune: bool = True
    """Whether a final model that predicts no better than the mean loses trees until it does, or has none."""
    trend_level: float = Field(default=0.05, gt=0, lt=1)
    """A residual trend is flagged where its Holm-adjusted p-value is at most this."""
    plot_trends: Names = Field(default_factory=list)
    """Features to draw the residuals against, beside those flagged: names, globs or ranges."""

    @model_validator(mode="after")
    def _votes_can_be_won(self) -> Self:
        if isinstance(self.folds, int) and self.min_votes > self.folds:
            raise ValueError(too_few_voters(self.min_votes, self.folds))
        return self

    def is_logged(self, problem: Problem) -> bool:
        """Whether `log_outcome` asks for the logarithm of this problem's outcome."""
        if isinstance(self.log_outcome, bool):
            return self.log_outcome
        return any(outcome_named(name, problem) == problem.outcome.name for name in self.log_outcome)

    def stated_candidates(self, problem: Problem) -> list[str] | None:
        """The features that `candidates` offers this problem's outcome. None if the outcome has no entry there."""
        for key, selectors in self.candidates.items():
            if outcome_named(key, problem) == problem.outcome.name:
                with at_key("candidates", key):
                    chosen = set(select_names(selectors, problem.feature_names, "`data.features`"))
                return [name for name in problem.feature_names if name in chosen]
        return None


def outcome_named(name: str, problem: Problem) -> str:
    """An outcome's name as the data spell it, given its name in an option."""
    return spelling(name, problem.all_outcomes or (problem.outcome.name,))


def of_outcome(by_outcome: Mapping[str, Value], problem: Problem) -> Value | None:
    """The entry for this problem's outcome, if there is one."""
    return next((own for key, own in by_outcome.items() if outcome_named(key, problem) == problem.outcome.name), None)


def too_few_voters(min_votes: int, folds: int) -> str:
    """The refusal for a `min_votes` that no feature could reach."""
    return f"`min_votes` is {min_votes}, but only {folds} folds vote. Lower it, or use more `folds`."

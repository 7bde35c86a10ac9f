"""The refusals that need the data."""

import numpy as np

from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import InputError, Problem, at_key, listing
from mixfw_qgcomp.laws import Tobit
from mixfw_qgcomp.model import OutcomeModel, modifier_of, outcome_model
from mixfw_qgcomp.options import SURVIVAL_REPLICATES, QgcompOptions
from mixfw_qgcomp.scoring import scoring_for
from mixfw_qgcomp.split import given_training_rows, lacks_events

FAMILIES_OF_OPTION = {"risk_ratio": ("binomial",), "zeros": ("poisson", "negative_binomial"), "censor": ("gaussian",)}


def refuse_unfit(options: QgcompOptions, problem: Problem) -> None:
    _check_family(options, problem)
    _check_modifier(problem)
    scoring = scoring_for(options, problem)
    model = outcome_model(options, problem, scoring)
    if (flat := np.array(problem.feature_names)[np.ptp(model.design.scores, axis=0) == 0]).size:
        raise InputError(
            f"every row gets the same score for {listing(flat)}, since no cut parts its values. "
            "Use `q: null`, give `breaks` that do, or remove the feature."
        )
    if options.marginal and options.degree >= (levels := len(scoring.levels)):
        raise InputError(
            f"a polynomial of degree {options.degree} needs more than the {levels} levels at which the features "
            "are set. Lower `degree`, or make more levels with `q` or `breaks`.",
            "degree",
        )
    _check_rows(model, "")
    problem.sampling.check()
    with at_key("split"):
        _check_split(options, problem, model)


def _check_family(options: QgcompOptions, problem: Problem) -> None:
    for option, families in FAMILIES_OF_OPTION.items():
        if getattr(options, option) and problem.family not in families:
            raise InputError(
                f"`{option}` is for the family {' or '.join(families)}, and this outcome's is {problem.family}. "
                "Remove the option, or state another `family` under `data`.",
                option,
            )
    if problem.categories and options.split is not None:
        raise InputError("`split` needs one sign for each feature, which a multinomial fit lacks. Remove it.", "split")
    if problem.family.has_time and options.marginal and options.bootstrap == 0:
        raise InputError(
            f"a marginal survival fit takes its variance from the bootstrap. Ask for {SURVIVAL_REPLICATES} "
            "replicates or more, or leave `bootstrap` out.",
            "bootstrap",
        )


def _check_modifier(problem: Problem) -> None:
    if not (modifier := modifier_of(problem)):
        return
    if modifier.name in problem.feature_names:
        raise InputError(
            f"{modifier.name} is a feature. Remove it from `features`, or give its products under `terms`.", "modifier"
        )
    if modifier.name in [column.name for column in (problem.outcome, problem.event) if column]:
        raise InputError(f"{modifier.name} is the outcome. Name another column.", "modifier")
    if np.ptp(modifier.values) == 0:
        raise InputError(f"{modifier.name} has one value in all the rows used. Name another column.", "modifier")


def _check_rows(model: OutcomeModel, where: str) -> None:
    """`where` names the rows, if they are not all."""
    regression = model.regression
    if (parameters := len(regression.parameter_names)) >= len(regression.outcome):
        raise InputError(
            f"{where}qgcomp has {parameters} coefficients to fit and only {len(regression.outcome)} rows. "
            "Use fewer features, covariates or terms."
        )
    varying = np.array(model.design.terms) != "Intercept"
    if (collinear := np.array(model.design.terms)[varying][collinear_columns(model.design.matrix[:, varying])]).size:
        fault = "are collinear: one follows exactly from the rest. Remove one"
        fault = fault if collinear.size > 1 else "is constant. Remove it, or merge its level with another"
        raise InputError(f"{where}once scored, {listing(collinear)} {fault}.")
    if lacks_events(regression):
        raise InputError(f"{where}there are no events. Choose other rows.")
    if "zero" in regression.roles and regression.outcome.all():
        raise InputError(f"{where}the outcome has no zeros to model. Remove `zeros`.", *([] if where else ["zeros"]))
    distribution = regression.distribution if isinstance(regression, GlmRegression) else None
    if isinstance(distribution, Tobit) and not distribution.seen(regression.outcome).any():
        raise InputError(
            f"{where}the limits in `censor` leave no outcome uncensored. Give them on the transformed scale."
        )


def _check_split(options: QgcompOptions, problem: Problem, model: OutcomeModel) -> None:
    if isinstance(options.split, str):
        training = given_training_rows(problem.inputs["split"][0])
        units = [len(np.unique(problem.sampling.units[side])) for side in (training, ~training)]
    elif options.split is not None:
        total = problem.sampling.n_units
        units = [round(options.split * total), total - round(options.split * total)]
        if (rows := min(units) * problem.n_rows // total) <= (parameters := len(model.regression.parameter_names)):
            raise InputError(
                f"this share leaves about {rows} rows on one side, for {parameters} coefficients. "
                "Use a share nearer to 0.5, or fewer terms."
            )
    else:
        return
    if units[0] < 1 or units[1] < 2:
        kind = problem.sampling.unit_name
        raise InputError(f"{units[0]} {kind} would train, and {units[1]} would be left. Give each side more.")
    if isinstance(options.split, str):
        for code, side in ((1, training), (0, ~training)):
            _check_rows(model.take(np.flatnonzero(side)), f"where {options.split} is {code}, ")

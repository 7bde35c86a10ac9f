"""The final model, on the features that won the vote."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Context
from mixfw_mlcov.options import FinalModel
from mixfw_mlcov.trees import Forest


@dataclass(frozen=True)
class Assessment:
    residual: Floats
    """Observed less predicted, each subject's from the other folds."""
    rmse: float
    rmse_baseline: float


def assess(settings: FinalModel, terms: Floats, y: Floats, held_out: Bools, ctx: Context) -> Assessment:
    """`held_out` is (fold, subject)."""
    by_fold = ctx.map("final model", partial(_residuals, settings, terms, y), list(held_out))
    residual = np.empty(len(y))
    for held, values in zip(held_out, by_fold, strict=True):
        residual[held] = values
    return Assessment(residual, _mean_rmse(by_fold), _mean_rmse([y[held] - y[~held].mean() for held in held_out]))


def predict(settings: FinalModel, terms: Floats, y: Floats, new: Floats) -> Floats:
    """With no terms, the model is the mean."""
    return _grown(settings, terms, y).predict(new) if terms.size else np.full(len(new), y.mean())


def shap_values(settings: FinalModel, terms: Floats, y: Floats) -> Floats:
    """(subject, term), from the fit to everyone."""
    return _grown(settings, terms, y).shap() if terms.size else terms


def _residuals(settings: FinalModel, terms: Floats, y: Floats, held: Bools, ctx: Context) -> Floats:
    return y[held] - predict(settings, terms[~held], y[~held], terms[held])


def _grown(settings: FinalModel, terms: Floats, y: Floats) -> Forest:
    return Forest.planted(terms, y, settings.model_dump(exclude={"trees"})).grow(settings.trees)


def _mean_rmse(residuals: list[Floats]) -> float:
    return float(np.mean([np.sqrt(np.mean(values**2)) for values in residuals]))

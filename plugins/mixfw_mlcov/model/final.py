"""The final model, on the features that won the vote, and the tests of its residuals against the other features."""

from typing import Any

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Context
from mixfw_mlcov.model.boruta import BoostedTrees
from mixfw_mlcov.model.search import ScreeningData


class FinalTrees:
    """So many boosted `trees` on the terms of the features `in_model`, or the mean if there are no such features.

    `settings` are XGBoost's.
    """

    def __init__(self, data: ScreeningData, in_model: Bools, trees: int, **settings: Any) -> None:
        self.data, self.used, self.trees, self.settings = data, in_model[data.owner], trees, settings

    def predict(self, new_terms: Floats, training: Bools | slice = slice(None)) -> Floats:
        """Fit the subjects `training`, and predict `data.y` at `new_terms` (row, term)."""
        if not self.used.any():
            return np.full(len(new_terms), self.data.y[training].mean())
        return self._grown(training).predict(new_terms[:, self.used])

    def residuals(self, held_out: Bools, ctx: Context) -> Floats:
        """Observed less predicted, with each subject predicted from the other folds. `held_out` is (fold, subject)."""
        by_fold = ctx.map("final model", lambda held, _: self.predict(self.data.terms[held], ~held), list(held_out))
        predicted = np.empty(len(self.data.y))
        predicted[held_out.nonzero()[1]] = np.concatenate(by_fold)
        return self.data.y - predicted

    def shap_values(self) -> Floats:
        """(subject, feature): what each feature adds to each subject's prediction, in the fit to everyone."""
        by_term = np.zeros(self.data.terms.shape)
        if self.used.any():
            by_term[:, self.used] = self._grown(slice(None)).shap()
        return self.data.by_feature(by_term)

    def _grown(self, rows: Bools | slice) -> BoostedTrees:
        return BoostedTrees(self.data.terms[rows][:, self.used], self.data.y[rows], **self.settings).grow(self.trees)


def mean_rmse(residuals: list[Floats]) -> float:
    """The mean over the folds of each fold's root mean squared residual."""
    return float(np.mean([np.sqrt(np.mean(values**2)) for values in residuals]))


def trend_p(residual: Floats, values: Floats, is_factor: bool) -> float:
    """The p-value of the residuals' trend with a feature: by Kruskal-Wallis for a factor, else by Pearson's r."""
    from scipy import stats  # slow to import

    if is_factor:
        return stats.kruskal(*(residual[values == level] for level in np.unique(values))).pvalue
    return stats.pearsonr(values, residual).pvalue


def holm(p: Floats) -> Floats:
    """Holm's adjustment: the i-th smallest of m p-values is multiplied by m - i + 1, and their order is kept.

    A NaN stays NaN, and does not count as a test.
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = p.copy()
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted

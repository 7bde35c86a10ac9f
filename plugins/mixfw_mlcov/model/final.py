"""The final model, on the features that were discovered, and the tests of its residuals against the others."""

from typing import Any, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.plugin import Context
from mixfw_mlcov.model.search import ScreeningData


class BoostedTrees:
    """XGBoost's regression trees (Chen and Guestrin, 2016), for squared error with an L2 penalty of 1.

    The trees fit the standardised outcome: XGBoost has 32-bit floats and a fixed least gain, so the outcome's units
    would matter. `settings` are XGBoost's.
    """

    def __init__(self, columns: Floats, outcome: Floats, trees: int, **settings: Any) -> None:
        import xgboost  # slow to import

        self.centre, self.scale = float(outcome.mean()), float(outcome.std()) or 1.0
        self.training = xgboost.DMatrix(columns, (outcome - self.centre) / self.scale, nthread=1)
        fixed = {"objective": "reg:squarederror", "reg_lambda": 1, "base_score": 0, "nthread": 1}
        self.booster = xgboost.Booster(fixed | settings, [self.training])
        for tree in range(trees):
            self.booster.update(self.training, tree)

    def predict(self, columns: Floats, trees: int) -> Floats:
        """The outcome as so many of the trees predict it, in its original units, at new rows (row, column)."""
        standardised = self.booster.inplace_predict(columns, iteration_range=(0, trees))
        return self.centre + self.scale * standardised.astype(float)

    def shap(self) -> Floats:
        """(training row, column): what each column adds to each row's prediction, in the outcome's units."""
        return self.scale * self.booster.predict(self.training, pred_contribs=True)[:, :-1].astype(float)


class FinalTrees(NamedTuple):
    """So many boosted `trees` on the `used` terms. With no trees, the model is the mean."""

    data: ScreeningData
    used: Bools
    trees: int
    settings: dict[str, Any]
    residual: Floats
    """Observed less predicted, with each subject predicted from the other folds."""

    def predict(self, new_terms: Floats) -> Floats:
        """`data.y` at `new_terms` (row, term), from the fit to everyone."""
        if not self.trees:
            return np.full(len(new_terms), self.data.y.mean())
        return self._grown().predict(new_terms[:, self.used], self.trees)

    def shap_values(self) -> Floats:
        """(subject, feature): what each feature adds to each subject's prediction, in the fit to everyone."""
        by_term = np.zeros(self.data.terms.shape)
        if self.trees:
            by_term[:, self.used] = self._grown().shap()
        return self.data.by_feature(by_term)

    def _grown(self) -> BoostedTrees:
        return BoostedTrees(self.data.terms[:, self.used], self.data.y, self.trees, **self.settings)


def final_trees(
    data: ScreeningData, features: Bools, held_out: Bools, prune: bool, ctx: Context, trees: int, **settings: Any
) -> FinalTrees:
    """Boosted trees on these features, cross-validated on the folds `held_out` (fold, subject).

    With `prune`, a model that predicts no better than the mean keeps only its first half, quarter, eighth, ... of the
    trees, whichever predicts best. That may be none.
    """
    used = features[data.owner]
    terms = data.terms[:, used]
    counts = [trees >> halvings for halvings in range(trees.bit_length())] if used.any() else []

    def predictions(held: Bools, _: Context) -> Floats:
        """(subject, number of trees), with the mean last."""
        mean = np.full((held.sum(), 1), data.y[~held].mean())
        if not counts:
            return mean
        forest = BoostedTrees(terms[~held], data.y[~held], trees, **settings)
        return np.column_stack([*(forest.predict(terms[held], count) for count in counts), mean])

    predicted = np.empty((len(data.y), len(counts) + 1))
    predicted[held_out.nonzero()[1]] = np.vstack(ctx.map("final model", predictions, list(held_out)))
    residuals = data.y - predicted.T
    errors = [mean_rmse([residual[held] for held in held_out]) for residual in residuals]
    best = int(np.argmin(errors)) if prune and errors[0] >= errors[-1] else 0
    return FinalTrees(data, used, [*counts, 0][best], settings, residuals[best])


def mean_rmse(residuals: list[Floats]) -> float:
    """The mean over the folds of each fold's root mean squared residual."""
    return float(np.mean([np.sqrt(np.mean(values**2)) for values in residuals]))


def trend_p(residual: Floats, values: Floats, is_factor: bool) -> float:
    """The p-value of the residuals' trend with a feature: by Kruskal-Wallis for a factor, else by Pearson's r."""
    from scipy import stats  # slow to import

    if is_factor:
        return stats.kruskal(*(residual[values == level] for level in np.unique(values))).pvalue
    return stats.pearsonr(values, residual).pvalue


def local_line(x: Floats, y: Floats, grid: Floats) -> Floats:
    """A smooth of y at the points of `grid`: lines fitted with Gaussian weights, whose width is 0.6 sd of x."""
    distances = (x - grid[:, None]) / (0.6 * x.std())
    weights = np.exp(-(distances**2) / 4)  # polyfit squares them
    return np.array([np.polyfit(own, y, 1, w=near + 1e-6)[1] for own, near in zip(distances, weights, strict=True)])


def holm(p: Floats) -> Floats:
    """Holm's adjustment: the i-th smallest of m p-values is multiplied by m - i + 1, and their order is kept.

    A NaN stays NaN, and does not count as a test.
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = p.copy()
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted

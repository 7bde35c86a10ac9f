"""Boosted regression trees, by XGBoost."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mixfw.numerics.arrays import Floats


@dataclass(frozen=True)
class Forest:
    """Trees for the standardised outcome: XGBoost has 32-bit floats and a fixed least gain, so units would matter."""

    booster: Any
    training: Any
    target: Floats
    centre: float
    scale: float

    @classmethod
    def planted(cls, columns: Floats, outcome: Floats, settings: dict[str, Any]) -> Self:
        """With no trees yet. The loss is squared error, with an L2 penalty of 1 and no subsampling."""
        import xgboost  # slow to import

        centre, scale = float(outcome.mean()), float(outcome.std()) or 1.0
        target = (outcome - centre) / scale
        training = xgboost.DMatrix(columns, target, nthread=1)
        fixed = {"objective": "reg:squarederror", "reg_lambda": 1, "base_score": 0, "nthread": 1}
        return cls(xgboost.Booster(fixed | settings, [training]), training, target, centre, scale)

    def grow(self, trees: int) -> Self:
        """Until it has this many."""
        for tree in range(self.booster.num_boosted_rounds(), trees):
            self.booster.update(self.training, tree)
        return self

    def total_gains(self) -> Floats:
        """By column, in the units of `target` squared."""
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.training.num_col())])

    def residual_squares(self) -> float:
        """Their sum over the training rows, in the same units."""
        return float(np.sum((self.target - self.booster.predict(self.training, output_margin=True)) ** 2))

    def predict(self, columns: Floats) -> Floats:
        return self.centre + self.scale * self.booster.inplace_predict(columns).astype(float)

    def shap(self) -> Floats:
        """(training row, column)"""
        return self.scale * self.booster.predict(self.training, pred_contribs=True)[:, :-1].astype(float)

"""A list of outcomes at a glance, after the correction for all of them. It is read from the stacked comparison."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.wording import counted, listing
from mixfw.data.provenance import RunRecord
from mixfw.engine.multiplicity import LEVEL
from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin.figures import MOST_FEATURES_SHOWN, Plot, new_figure, record
from mixfw.plugin.results import JOINT_VARIABLES
from mixfw.report.joint import Joint
from mixfw.report.printed import Line, PrintedTable
from mixfw.report.scores import cell_text

MOST_NAMED, MOST_PANELS = 5, 4
MOST_PRINTED = 200
CORRECTION = (
    "Each method's false discovery rate of 5% holds over all the outcomes together, and q is that rate. A joint effect "
    "is that of raising every feature from its 12.5th to its 87.5th percentile. Its interval is not corrected. CI, "
    "confidence interval or, for a Bayesian method, credible interval."
)
STRONGEST = 6
"""The colours end at a rate of 10 to the minus this."""


class AcrossOutcomes:
    """`comparison` is the stacked group, with the variables that correct across outcomes."""

    def __init__(self, comparison: xr.Dataset, run: RunRecord) -> None:
        self.comparison = comparison.transpose("outcome", "model", ...)
        by_label = {analysis.label: analysis for analysis in run.analyses}
        self.analyses = [by_label[label] for label in comparison["outcome"].values.tolist()]
        self.models = comparison["model"].values.tolist()
        self.features = np.array([run.analyses[0].shown(name) for name in comparison["feature"].values.tolist()])
        self.q, self.joint_q, self.found = (
            self.comparison[name].values for name in ("feature_q", "joint_q", "selected_across")
        )

    @cached_property
    def order(self) -> Ints:
        """The outcomes' positions, with the lowest corrected rate first."""
        return np.argsort(_lowest(np.concatenate([self.q, self.joint_q[..., None]], axis=2), (1, 2)), kind="stable")

    @property
    def sentences(self) -> dict[str, str]:
        """What each model finds."""
        said = {}
        for place, name in enumerate(self.models):
            found, joint_q, parts = self.found[:, place], self.joint_q[:, place], []
            if found.any():
                pairs = counted(int(found.sum()), "pair")
                outcomes = f"{found.any(axis=1).sum():,} of the {len(found):,} outcomes"
                parts.append(f"It selects {pairs} of a feature and an outcome, in {outcomes}.")
            elif not np.isnan(self.q[:, place]).all():
                parts.append("It selects no feature for any outcome.")
            if not np.isnan(joint_q).all():
                parts.append(
                    f"The joint effect differs from 0 for {counted(int(np.sum(joint_q <= LEVEL)), 'outcome')}."
                )
            said[name] = " ".join(parts) or "It gives no p-value or probability to correct."
        return said

    def table(self, most: int | None = None) -> pd.DataFrame:
        """A row for each of the strongest outcomes, with each model's joint effect and the features that it selects."""
        shown = self.order[:most]
        columns: dict[str, list[str]] = {}
        for place, name in enumerate(self.models):
            own = self._columns_of(place, shown, MOST_NAMED if most else len(self.features))
            columns |= {f"{name}: {heading}": cells for heading, cells in own.items()}
        return self._beside_outcomes(shown, columns)

    def tables_by_model(self, most: int) -> Iterator[tuple[str, pd.DataFrame]]:
        """The `table` in parts that fit a terminal, each with its model's name."""
        shown = self.order[:most]
        for place, name in enumerate(self.models):
            if columns := self._columns_of(place, shown, MOST_NAMED):
                yield name, self._beside_outcomes(shown, columns)

    def _beside_outcomes(self, shown: Ints, columns: Mapping[str, list[str]]) -> pd.DataFrame:
        analyses = [self.analyses[at] for at in shown]
        titles, rows = [own.title for own in analyses], [own.rows_used for own in analyses]
        return pd.DataFrame({"Outcome": titles, "Rows": rows, **columns})

    def _columns_of(self, model: int, shown: Ints, most_named: int) -> dict[str, list[str]]:
        """The cells of the model at this position, for the outcomes at those positions."""
        own, columns = self.comparison.isel(model=model, outcome=shown), {}
        scales, caveats = (np.broadcast_to(own[name].values, len(shown)) for name in ("scale", "caveats"))
        joints = np.column_stack([own[name].values[:, -1] for name in JOINT_VARIABLES])
        if not np.isnan(joints).all():
            columns["joint effect (95% CI)"] = list(map(_joint_text, joints, scales))
            columns["q"] = ["" if np.isnan(q) else f"{q:.2g}" for q in own["joint_q"].values]
        if not np.isnan(self.q[:, model]).all():
            columns["selected"] = [listing(self.features[found], most_named) for found in self.found[shown, model]]
        if "cv_error" in own and own["cv_error"].notnull().any():
            changes = (own["cv_error"] / own["cv_error_baseline"] - 1).values
            columns["held-out RMSE against covariates"] = ["" if np.isnan(each) else f"{each:+.1%}" for each in changes]
        if columns and any(caveats):
            columns["caveats"] = caveats.tolist()
        return columns

    def for_paper(self, title: str) -> PrintedTable:
        """The `table`, with its footnote."""
        table, count = self.table(MOST_PRINTED), len(self.analyses)
        lines = [Line("plain", list(map(cell_text, row))) for row in table.itertuples(index=False)]
        left_out = f"Of {count:,} outcomes, the {MOST_PRINTED} strongest are shown." if count > MOST_PRINTED else ""
        return PrintedTable(title, list(table.columns), lines, [CORRECTION, left_out])

    def plots(self) -> Iterator[Plot]:
        """A map of the strongest outcomes by the strongest features, with a panel for each model."""
        if not (places := np.flatnonzero(~np.isnan(self.q).all(axis=(0, 2)))[:MOST_PANELS]).size:
            return
        rows = self.order[:MOST_FEATURES_SHOWN]
        across = np.sort(np.argsort(_lowest(self.q, (0, 1)), kind="stable")[: MOST_FEATURES_SHOWN // len(places)])
        figure = new_figure(1.6 + 0.14 * len(rows))
        panels = figure.subplots(1, len(places), sharey=True, squeeze=False)[0]
        edges = [np.arange(len(shown) + 1) - 0.5 for shown in (across, rows)]
        for axes, place in zip(panels, places, strict=True):
            cells = np.ix_(rows, [place], across)
            sign, q, found = (own[cells][:, 0] for own in (self.comparison["sign"].values, self.q, self.found))
            strength = np.where(sign < 0, -1, 1) * -np.log10(np.maximum(q, 10.0**-STRONGEST))
            image = axes.pcolormesh(*edges, strength, cmap="RdBu_r", vmin=-STRONGEST, vmax=STRONGEST)
            axes.plot(*np.nonzero(found)[::-1], "o", color="black", markeredgecolor="white", markersize=4)
            axes.set_xticks(range(len(across)), self.features[across], rotation=90, size="small")
            axes.set(title=self.models[place], ylim=edges[1][[-1, 0]])
            axes.tick_params(left=False, bottom=False)
            record(axes, "cell", y=np.indices(q.shape)[0], x=np.indices(q.shape)[1], value=strength)
        panels[0].set_yticks(range(len(rows)), [self.analyses[at].title for at in rows], size="small")
        figure.colorbar(image, ax=panels, label="-log10 q, below 0 for a fall", shrink=0.6)
        caption = (
            f"The {len(rows)} strongest of {len(self.analyses):,} outcomes, by the {len(across)} strongest of "
            f"{len(self.features):,} features. A dot marks what stays selected after the correction."
        )
        yield Plot("map", figure, caption)


def _joint_text(limits: Floats, scale: str) -> str:
    """Empty where the method has no joint effect for that outcome."""
    value, lower, upper = limits
    return "" if np.isnan(value) else Joint(value, lower, upper, scale).text


def _lowest(values: Floats, axes: tuple[int, int]) -> Floats:
    return np.nan_to_num(values, nan=np.inf).min(axis=axes)

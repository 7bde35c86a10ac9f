"""The covariate forest plot: each discovery's effect as a ratio to the typical subject's parameter."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Plot, feature_panels, labels_of
from mixfw.plugin.figures import COLOURS, draw_points, draw_reference, record
from mixfw.plugin.results import limits_text
from mixfw_mlcov.model.effects import centred
from mixfw_mlcov.results import EXPONENT, OF_LEVEL
from mixfw_mlcov.text import BENDS_BELOW, ENDS, levels_of

PERCENTILES = (5, 95)
EQUIVALENCE = (0.8, 1.25)
MOST_ROWS = 40


def forest_plot(result: xr.Dataset) -> Plot:
    """Two rows for an amount, at `PERCENTILES` against its median, and one for each level against the reference."""
    from matplotlib.ticker import LogLocator, NullLocator

    signal = result["signal"].to_series()
    found = signal[signal > 0].sort_values(kind="stable").index
    every = [row for name in found for row in _rows(result.sel(feature=name)) if np.isfinite(row[1]).all()]
    labels, rows = [label for label, _ in every[:MOST_ROWS]], np.arange(len(every))[:MOST_ROWS]
    ratios = np.exp([log_ratio for _, log_ratio in every[:MOST_ROWS]]).reshape(-1, 3)
    value, lower, upper = ratios.T
    figure, (axes,) = feature_panels(labels)
    axes.axvspan(*EQUIVALENCE, color=COLOURS[0], alpha=0.1, linewidth=0)
    draw_reference(axes, x=1, zorder=0)
    record(axes, "segment", x=lower, x_end=upper, y=rows, y_end=rows)
    axes.hlines(rows, lower, upper, color=COLOURS[0], linewidth=1.3)
    draw_points(axes, value, rows, s=16, color=COLOURS[0], zorder=3)
    axes.set_xscale("log")
    is_narrow = np.ptp(np.log10(axes.get_xlim())) < 1
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.25, 1.5, 2, 3, 5, 6.7, 8) if is_narrow else (1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(rows, [limits_text(*ratio) for ratio in ratios])
    numbers.tick_params(length=0)
    numbers.spines[:].set_visible(False)
    outcome = labels_of(result)(result["rmse"].attrs["outcome"])
    axes.set_xlabel(f"Ratio to the reference, for {outcome} (95% CI)")
    return Plot(
        "forest",
        figure,
        "How the parameter changes with each discovery, given the others: an amount at its 5th and 95th percentiles "
        "against its median, and a level against the first. The band runs from 0.8 to 1.25. The members of a set are "
        "alternatives, each fitted without the rest of its set. The intervals allow for neither the selection nor "
        "the shrinkage."
        + (f" The first {MOST_ROWS} of {len(every)} rows are shown." if len(every) > MOST_ROWS else ""),
    )


def _rows(own: xr.Dataset) -> Iterator[tuple[str, Floats]]:
    """For one feature: each row's label, and its log ratio with the lower and the upper limit."""
    name, form = own["feature"].item(), own["effect_form"].item()
    remark = "" if own["selected"] else " (one of a set)"
    remark += " (bends)" if own["curvature_p"] < BENDS_BELOW else ""
    if form == OF_LEVEL:
        reference, *levels = levels_of(own)[name]
        for level in levels:
            if (term := f"{name}[{level}]") in own["term"]:
                effect = np.array([own[f"term_effect{end}"].sel(term=term) for end in ENDS])
                yield f"{name}{remark}: {level} vs {reference}", effect
        return
    values, median = own["feature_value"].values, float(own["reference"])
    ends = np.percentile(values, PERCENTILES, method="nearest")
    for value in ends[ends != median] if np.ptp(ends) else np.setdiff1d([values.min(), values.max()], median):
        ratio, *limits = centred(value, form == EXPONENT, median) * np.array([own[f"effect{end}"] for end in ENDS])
        yield f"{name}{remark}: {value:.4g} vs {median:.4g}", np.array([ratio, *sorted(limits)])

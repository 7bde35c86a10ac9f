"""The figures of `single`. Ratios stand on a log axis, and a figure that leaves features out says which."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import OUTCOME_SCALE, Plot, figures, labels_of, listing, panel_grid
from mixfw.plugin.family import ratio_name
from mixfw.plugin.figures import GREY, MOST_FEATURES_SHOWN, ForestRow, strongest
from mixfw.plugin.modifiers import strata_texts
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.results import OWN_STEP
from mixfw_baselines.single.text import step_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 60
MOST_CURVES = 12
MARKED_PERCENTILES = [10, 50, 90]


def all_plots(options: SingleOptions, result: xr.Dataset) -> Iterator[Plot]:
    """The effects, and any quantile groups, curves and strata. A multinomial outcome has a set for each category."""
    for category in result["category"].values if "category" in result.dims else [None]:
        piece = result if category is None else result.sel(category=category)
        plots = [_effects(piece)]
        numeric = piece.isel(feature=np.flatnonzero(piece["n_levels"] == 0)) if "n_levels" in piece else piece
        if "quantile_effect" in piece and numeric.sizes["feature"]:
            plots.append(_quantiles(numeric))
        if "curve" in piece and numeric["curve"].notnull().any():
            plots.append(_curves(numeric))
        if "stratum_effect" in piece:
            plots.append(_strata(piece, labels_of(result)(options.modifier or "")))
        for plot in plots:
            if category is None:
                yield plot
            else:
                plot.figure.suptitle(f"Category {category} against the first")
                yield Plot(f"{plot.name}_{category}", plot.figure, plot.caption)


def _effects(result: xr.Dataset) -> Plot:
    features, left_out = _shown(result, MOST_FEATURES_SHOWN)
    rows = []
    for own in sorted(features, key=lambda own: bool(own.get("n_levels", 0))):
        name = own["feature"].item()
        if own.get("n_levels", 0):
            rows.append(ForestRow(name, note=_p_text("p", own["effect_p"]), is_heading=True))
            for level in np.flatnonzero(own["level_feature"].values == name):
                label = own["level"].values[level].removeprefix(name).removeprefix("[").removesuffix("]")
                rows.append(_row(label, own.isel(level=level), "level_effect"))
        else:
            rows.append(_row(_with_step(own), own, "effect"))
    caption = "Each feature's effect in a regression without the other features, with 95% intervals, strongest first."
    caption += " Categorical features follow, with each level against the first." if "n_levels" in result else ""
    return Plot("forest", _forest(rows, result, _per(result)), caption + left_out)


def _quantiles(result: xr.Dataset) -> Plot:
    features, left_out = _shown(result, MOST_ROWS // (result.sizes["quantile"] + 1))
    rows = []
    for own in features:
        rows.append(ForestRow(own["feature"].item(), note=_p_text("p for trend", own["trend_p"]), is_heading=True))
        for place, number in enumerate(own["quantile"].values):
            group = own.isel(quantile=place)
            cases = f"{float(group['quantile_cases']):,.0f} / " if "quantile_cases" in group else "n = "
            rows.append(_row(f"Q{number} ({cases}{float(group['quantile_n']):,.0f})", group, "quantile_effect"))
    counts = "cases and rows" if "quantile_cases" in result else "rows"
    caption = f"Each quantile group against the lowest, with its {counts}, and 95% intervals."
    return Plot("quantiles", _forest(rows, result, " against the lowest group"), caption + left_out)


def _strata(result: xr.Dataset, modifier: str) -> Plot:
    features, left_out = _shown(result, max(1, MOST_ROWS // (result.sizes["stratum"] + 1)))
    rows = []
    for own in features:
        rows.append(
            ForestRow(_with_step(own), note=_p_text("p for interaction", own["interaction_zero_p"]), is_heading=True)
        )
        if own.get("n_levels", 0) <= 2:
            rows += [_row(text, own.sel(stratum=level), "stratum_effect") for level, text in strata_texts(own).items()]
    caption = f"Each feature's effect at each level or quartile of {modifier}, with 95% intervals."
    return Plot("strata", _forest(rows, result, _per(result)), caption + left_out)


def _curves(result: xr.Dataset) -> Plot:
    has_curve = result["curve"].notnull().any("grid").values
    features, left_out = _shown(result.isel(feature=has_curve), MOST_CURVES)
    if not has_curve.all():
        left_out += f" There is no curve for {listing(result['feature'].values[~has_curve])}."
    is_ratio = "curve_ratio" in result
    figure, panels = panel_grid(len(features), 2 if len(features) in (2, 4) else 3, 2.7)
    for axes, own in zip(panels, features, strict=True):
        figures.draw_band(axes, own["grid_undone"].values, own, "curve_ratio" if is_ratio else "curve")
        figures.draw_reference(axes, y=int(is_ratio))
        for value in own["grid_undone"].sel(grid=MARKED_PERCENTILES).values:
            figures.draw_reference(axes, x=value, linestyle=":", color=GREY)
        if is_ratio:
            figures.ratio_axis(axes, "y")
        if _was_logged(own["grid_undone"].values, own["grid_value"].values):
            figures.ratio_axis(axes, "x", is_narrow=True)
        tests = _p_text("p overall", own["overall_p"]), _p_text("p for non-linearity", own["nonlinear_p"])
        axes.set_title("\n".join(tests), loc="left", size="small", weight="normal")
        unit = own["undone_unit"].item().replace("the ", "")
        axes.set_xlabel(own["feature"].item() + (f"\n({unit})" if unit else ""))
    figure.supylabel(f"{_quantity(result)} against the median", size="medium")
    caption = (
        "Restricted cubic splines from the 1st to the 99th percentile of each feature, with pointwise 95% bands. "
        "Dotted lines mark the 10th, 50th and 90th percentiles. A feature that was logged has a logarithmic axis."
    )
    return Plot("splines", figure, caption + left_out)


def _was_logged(values: Floats, transformed: Floats) -> bool:
    """Whether the transformed values follow the logarithms of these more closely than they follow the values."""
    if values.min() <= 0:
        return False
    by_value, by_logarithm = np.corrcoef([transformed, values, np.log(values)])[0, 1:]
    return bool(by_logarithm > by_value)


def _forest(rows: Sequence[ForestRow], result: xr.Dataset, against: str) -> "Figure":
    return figures.forest(rows, f"{_quantity(result)}{against} (95% CI)", "effect_ratio" in result)


def _row(label: str, own: xr.Dataset, name: str) -> ForestRow:
    shown = f"{name}_ratio" if f"{name}_ratio" in own else name
    value, lower, upper = (float(own.variables[shown + end].values) for end in ("", "_lower", "_upper"))
    return ForestRow(label, (value, lower, upper), "reference" if own.variables[f"{name}_se"].values == 0 else "")


def _shown(result: xr.Dataset, most: int) -> tuple[list[xr.Dataset], str]:
    """The strongest features one by one, and a sentence on any others."""
    top, total = strongest(result, most), result.sizes["feature"]
    left_out = (
        f" The {most} strongest of {total:,} features are shown, and the tables hold them all." if total > most else ""
    )
    return [top.isel(feature=place) for place in range(top.sizes["feature"])], left_out


def _with_step(own: xr.Dataset) -> str:
    step = own["step_name"].item() if "step_name" in own else ""
    return own["feature"].item() + (f", per {step}" if step else "")


def _per(result: xr.Dataset) -> str:
    return "" if (step := step_of(result)) in ("", OWN_STEP) else f" per {step}"


def _quantity(result: xr.Dataset) -> str:
    scale = result["effect"].attrs["scale"]
    return "Change in the outcome" if scale == OUTCOME_SCALE else (ratio_name(scale) or "ratio").capitalize()


def _p_text(what: str, p: xr.DataArray) -> str:
    if np.isnan(value := float(p)):
        return f"{what}: none"
    return f"{what} < 0.001" if value < 0.001 else f"{what} = {value:#.2g}"

"""The figures, drawn from the results alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.linear import least_squares
from mixfw.plugin import Plot, estimate, feature_panels, labels_of, panel_grid, select_names
from mixfw.plugin.figures import (
    COLOURS,
    GREY,
    draw_band,
    draw_bars,
    draw_line,
    draw_points,
    draw_reference,
    new_figure,
    record,
)
from mixfw_mlcov.forest import forest_plot
from mixfw_mlcov.model.final import local_line, trend_p
from mixfw_mlcov.text import levels_of, scale_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 40
MOST_FOLDS_WITH_TEXT = 15
PANELS_ACROSS, PANELS_IN_FIGURE = 3, 12
COVARIATES_ACROSS, MOST_COVARIATES = 4, 12
SWARM_BINS, SWARM_HALF_WIDTH = 60, 0.38
COLOUR_RANGE = (5, 95)
"""The percentiles of a feature at the two ends of its colour scale."""
BOX_PARTS = {"whislo": "low whisker", "q1": "Q1", "med": "median", "q3": "Q3", "whishi": "high whisker"}
PALE, FAINT_BLUE = "#F1F3F5", "#CFE5F3"
DECISION_COLOURS = {"dropped": PALE, "rejected": GREY, "tentative": COLOURS[4], "confirmed": COLOURS[5]}
"""In the order of the codes of `Decision`."""
VOTE_COLOURS = {
    "not offered": "white",
    "not selected": PALE,
    "residual trend": COLOURS[4],
    "one of a set": FAINT_BLUE,
    "selected": COLOURS[5],
}


def outcome_plots(result: xr.Dataset, asked: Sequence[str]) -> Iterator[Plot]:
    """The figures of one outcome. `asked` selects features to draw the residuals against, beside the flagged."""
    if "effect" in result and result["term_effect"].notnull().any():
        yield forest_plot(result)
    if "outcome_value" in result and result["tested"].any():
        yield _against_covariates(result)
    if (offered := _offered_terms(result)).any():
        yield _decisions(result.isel(term=offered))
    if result["in_model"].any():
        yield _shap(result)
        yield _rmse(result)
    # `asked` matches the columns' names, and not their labels.
    labels = labels_of(result)
    features = list(map(labels.name_of, result["feature"].values.tolist()))
    flagged = result["trend_p"][result["trend"].values].to_series().sort_values().index[:MOST_ROWS]
    names = list(dict.fromkeys([*flagged, *map(labels, select_names(asked, features, "the results"))]))
    for page, first in enumerate(range(0, len(names), PANELS_IN_FIGURE), 1):
        yield _residuals(result, names[first : first + PANELS_IN_FIGURE], "trends" if page == 1 else f"trends_{page}")


def vote_table(results: Mapping[str, xr.Dataset]) -> Plot:
    """One grid of the discoveries, flags and votes, with a row for each feature and a column for each outcome."""
    features = list(dict.fromkeys(name for result in results.values() for name in result["feature"].values))
    state, votes = np.array([_states(result, features) for result in results.values()]).transpose(1, 2, 0)
    rows = _most(state.max(axis=1))
    text = np.where(state > 0, votes.astype(str), "")
    outcomes = [labels_of(result)(outcome) for outcome, result in results.items()]
    return Plot(
        "votes",
        _grid(state[rows], text[rows], np.array(features)[rows], outcomes, VOTE_COLOURS),
        "What became of each covariate for each parameter. The numbers are the folds' votes."
        + _left_out(len(features)),
    )


def _states(result: xr.Dataset, features: Sequence[str]) -> Ints:
    """(2, feature): each feature's place in `VOTE_COLOURS`, and its votes."""
    own = result.reindex(feature=features, fill_value=0)
    flags = [own["selected"], own.get("signal", own["selected"]), own["trend"], own["candidate"]]
    return np.array([np.select([flag.values > 0 for flag in flags], [4, 3, 2, 1]), own["confirmed"].sum("fold")], int)


def _offered_terms(result: xr.Dataset) -> Bools:
    withheld = result["feature"].values[~result["candidate"].values].tolist()
    levels = tuple(f"{name}[" for name in withheld)
    return np.array([not (term in withheld or term.startswith(levels)) for term in result["term"].values], dtype=bool)


def _decisions(result: xr.Dataset) -> Plot:
    shown = result.isel(term=_most(result["decision"].sum("fold").values))
    rates = shown["hit_rate"].values.T
    has_text = ~np.isnan(rates) & (result.sizes["fold"] <= MOST_FOLDS_WITH_TEXT)
    text, folds = np.where(has_text, np.char.mod("%.2f", rates), ""), [f"fold {name}" for name in shown["fold"].values]
    figure = _grid(shown["decision"].values.T, text, shown["term"].values, folds, DECISION_COLOURS)
    return Plot(
        "decisions",
        figure,
        "What became of each term when each fold was left out. The lasso drops terms, and Boruta judges the rest. "
        "The numbers are the shares of Boruta's rounds in which the term beat every shuffled copy."
        + _left_out(result.sizes["term"]),
    )


def _most(interest: Ints) -> Ints:
    """The places of the rows that most deserve the space, in their own order."""
    return np.sort(np.argsort(-interest, kind="stable")[:MOST_ROWS])


def _left_out(rows: int) -> str:
    return f" Only the strongest {MOST_ROWS} of {rows} are shown." if rows > MOST_ROWS else ""


def _grid(state: Ints, text: Any, rows: Any, columns: Sequence[str], legend: Mapping[str, str]) -> Any:
    """Cells coloured by their state, which is a place in the legend."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    figure, (axes,) = feature_panels(rows)
    colours = ListedColormap(list(legend.values()))
    edges = (np.arange(size + 1) - 0.5 for size in (len(columns), len(rows)))
    axes.pcolormesh(*edges, state, cmap=colours, vmin=-0.5, vmax=len(legend) - 0.5, edgecolors="white", linewidth=1.5)
    down, across = np.indices(state.shape)
    record(axes, "cell", x=across, y=down, value=state, text=text)
    for row, column in np.argwhere(text != ""):
        axes.text(column, row, text[row, column], ha="center", va="center_baseline")
    axes.set_xticks(range(len(columns)), columns, rotation=90 * (len(columns) > MOST_FOLDS_WITH_TEXT))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    patches = [Patch(facecolor=colour, edgecolor=GREY, label=label) for label, colour in legend.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(legend))
    return figure


def _shap(result: xr.Dataset) -> Plot:
    model = result.isel(feature=result["in_model"].values)
    model = model.isel(feature=np.argsort(-model["shap_importance"].values, kind="stable")[:MOST_ROWS])
    figure, (swarm, bars) = feature_panels(model["feature"], 2)
    figure.set_figheight(1.6 + 0.45 * max(model.sizes["feature"], 2))
    for row, (shap, values) in enumerate(zip(model["shap"].values.T, model["feature_value"].values.T, strict=True)):
        low, high = np.percentile(values, COLOUR_RANGE)
        is_factor = model["feature"].values[row] in levels_of(result)
        low, high = (values.min(), values.max()) if is_factor or low == high else (low, high)
        shade = (values - low) / (high - low)
        points = draw_points(swarm, shap, row + _swarm(shap), shade, s=7, vmin=0, vmax=1, linewidths=0, rasterized=True)
    draw_reference(swarm, x=0, zorder=0)
    swarm.set_xlabel(f"SHAP value ({scale_text(result)})")
    key = figure.colorbar(points, ax=swarm, location="top", shrink=0.6, aspect=30, label="Covariate's value")
    key.set_ticks([0, 1], labels=["low", "high"])
    draw_bars(bars, range(model.sizes["feature"]), model["shap_importance"], height=0.55)
    bars.set_xlabel("Mean absolute SHAP value")
    return Plot(
        "shap",
        figure,
        "What each covariate adds to each subject's prediction in the final model, and its mean size. A factor's "
        "levels are coloured in their order, from the reference up." + _left_out(int(result["in_model"].sum())),
        row_level=True,
    )


def _swarm(values: Floats) -> Floats:
    """Offsets that spread equal values apart, in proportion to how many there are."""
    bins = np.digitize(values, np.histogram_bin_edges(values, SWARM_BINS)[1:-1])
    offsets = np.empty(len(values))
    for members in (np.flatnonzero(bins == each) for each in np.unique(bins)):
        offsets[members] = np.arange(len(members)) - (len(members) - 1) / 2
    return offsets * SWARM_HALF_WIDTH / max(offsets.max(), 1)


def _rmse(result: xr.Dataset) -> Plot:
    figure = new_figure(1.3)
    axes = figure.subplots()
    errors = [float(result["rmse_baseline"]), float(result["rmse"])]
    axes.bar_label(draw_bars(axes, [0, 1], errors, color=[GREY, COLOURS[0]]), fmt="%.3g", padding=3)
    axes.set_yticks([0, 1], ["Mean alone", "Final model"])
    axes.set_xlabel(f"Cross-validated RMSE ({scale_text(result)})")
    axes.margins(x=0.1)
    caption = "The error on held-out folds. The model's is a little optimistic, since the selection saw every subject."
    return Plot("rmse", figure, caption)


def _residuals(result: xr.Dataset, names: Sequence[str], name: str) -> Plot:
    residual = result["residual"].values
    figure, panels = panel_grid(len(names), PANELS_ACROSS, 2.5)
    for axes, feature in zip(panels, names, strict=True):
        own, levels = result.sel(feature=feature), levels_of(result).get(feature)
        # Pooled imputations average a factor's codes.
        values = own["feature_value"].values if levels is None else own["feature_value"].values.round()
        draw_reference(axes, y=0, zorder=0)
        axes.set_xlabel(feature)
        if np.ptp(values) == 0:
            axes.set_title("constant")
            continue
        lead = _draw_line(axes, values, residual) if levels is None else _draw_boxes(axes, values, residual, levels)
        if own["trend_p"].notnull():
            axes.set_title(f"{lead}p = {float(own['trend_p']):.2g} (Holm {float(own['trend_p_adjusted']):.2g})")
        else:
            axes.set_title(f"{lead}p = {trend_p(residual, values, levels is not None):.2g}")
    figure.supylabel(f"Residual ({scale_text(result)})", fontsize="medium")
    return Plot(
        name,
        figure,
        "Each subject's out-of-fold residual against the covariates that were flagged or asked for: a least-squares "
        "line with its 95% band, or a box for each level." + _left_out(int(result["trend"].sum())),
        row_level=True,
    )


def _against_covariates(result: xr.Dataset) -> Plot:
    tested = result.isel(feature=result["tested"].values)
    order = np.lexsort([-tested["score"].values, ~tested["trend"].values, tested["signal"].values == 0])
    shown, y = tested.isel(feature=order[:MOST_COVARIATES]), result["outcome_value"].values
    figure, panels = panel_grid(shown.sizes["feature"], COVARIATES_ACROSS, 1.9, sharey=True)
    for axes, feature in zip(panels, shown["feature"].values, strict=True):
        own, levels = shown.sel(feature=feature), levels_of(result).get(feature)
        values = own["feature_value"].values
        axes.set_xlabel(feature)
        axes.set_title("selected" if own["selected"] else "one of a set" if own["signal"] else "")
        colour = COLOURS[1] if own["signal"] else COLOURS[0]
        if levels:
            _draw_boxes(axes, values.round(), y, levels, colour)
        else:
            draw_points(axes, values, y, s=6, color=GREY, linewidths=0, rasterized=True)
            grid = np.linspace(*np.percentile(values, [1, 99]))
            draw_line(axes, grid, local_line(values, y, grid), color=colour)
    figure.supylabel(scale_text(result), fontsize="medium")
    left_out = f" The strongest {MOST_COVARIATES} of {len(order)} are shown." if len(order) > MOST_COVARIATES else ""
    caption = "The individual estimates against each candidate alone: a local linear smooth, or a box for each level."
    return Plot("covariates", figure, caption + left_out, row_level=True)


def _draw_line(axes: "Axes", values: Floats, residual: Floats) -> str:
    grid = np.linspace(values.min(), values.max())
    line = least_squares(np.vander(values - values.mean(), 2), residual).combine(np.vander(grid - values.mean(), 2))
    draw_points(axes, values, residual, s=8, color=GREY, linewidths=0, rasterized=True)
    draw_band(axes, grid, xr.Dataset(estimate("line", "grid", line, "the least-squares line")), "line")
    return f"r = {np.corrcoef(values, residual)[0, 1]:.2f}, "


def _draw_boxes(axes: "Axes", values: Floats, residual: Floats, levels: Sequence[str], colour: str = COLOURS[0]) -> str:
    from matplotlib.cbook import boxplot_stats

    boxes = boxplot_stats([residual[values == code] for code in range(len(levels))], labels=levels)
    axes.bxp(boxes, widths=0.5, medianprops={"color": colour}, flierprops={"ms": 3})
    for place, box in enumerate(boxes, 1):
        record(axes, "box", x=place, y=[box[part] for part in BOX_PARTS], text=list(BOX_PARTS.values()))
        record(axes, "point", x=np.full(len(box["fliers"]), place), y=box["fliers"])
    return ""

"""The method's figures."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy import special

from mixfw.plugin import OUTCOME_SCALE, Plot, feature_panels, figures, labels_of, listing, panel_grid
from mixfw.plugin.figures import COLOURS, GREY, INK, MARKERS, new_figure, strongest
from mixfw_bkmr.model.priors import Slab
from mixfw_bkmr.options import RPrior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 12
MOST_PAIRED = 5
MOST_SURFACES = 6
MOST_SMOOTHNESS_PANELS = 4
MOST_TRACE_POINTS = 500


def all_plots(tree: xr.DataTree, r_prior: RPrior) -> Iterator[Plot]:
    """Every figure of one result, whose features already carry the user's labels."""
    result, posterior = tree.to_dataset(), tree.children["posterior"].to_dataset()
    yield _overall(result)
    yield _pips(strongest(result))
    if "group_pip" in result:
        yield _group_overall(result)
    if "stratum" in result.dims:
        yield _overall_by_stratum(result)
        yield _curves_by_stratum(strongest(result, MOST_PANELS))
    yield _singles(strongest(result))
    yield _curves(strongest(result, MOST_PANELS))
    if pairs := _ranked_pairs(result):
        yield _pair_curves(result, pairs)
        yield _surfaces(result, pairs)
    yield replace(_traces(posterior), is_diagnostic=True)
    # The prior's selectors match the columns' names, and not their labels.
    shown = result["feature"].values.tolist()
    slabs = dict(zip(shown, r_prior.slabs(list(map(labels_of(result).name_of, shown))), strict=True))
    draws = posterior["r"].sel(feature=strongest(result, MOST_SMOOTHNESS_PANELS)["feature"])
    yield replace(_smoothness(draws, slabs), is_diagnostic=True)


def _change_label(result: xr.Dataset) -> str:
    scale = result["joint"].attrs["scale"]
    return {OUTCOME_SCALE: "Change in the outcome", "probit": "Change on the probit scale"}.get(
        scale, scale.capitalize()
    )


def _panels(count: int, height: float = 1.8, **sharing: bool) -> tuple["Figure", list["Axes"]]:
    return panel_grid(count, 3 if count in (5, 6, 9) else 4, height, **sharing)


def _pips(result: xr.Dataset) -> Plot:
    grouped = "group_pip" in result
    figure, (left, *rest) = feature_panels(result["feature"], panels=1 + grouped)
    rows = np.arange(result.sizes["feature"])
    in_set = (result.get("signal", 0) > 0) & ~result["selected"].astype(bool)
    colours = np.where(result["selected"], COLOURS[0], np.where(in_set, COLOURS[1], GREY))
    figures.draw_bars(left, rows, result["pip"], color=colours)
    left.set(xlim=(0, 1), xlabel="Posterior inclusion probability")
    caption = "How probably each feature is in the model. Grey bars are in no discovery."
    if in_set.any():
        caption += f" Of {listing(result['feature'].values[in_set])}, only sets were found, and no single feature."
    if np.isfinite(result["threshold"]):
        figures.draw_reference(left, x=float(result["threshold"]), color=INK, linestyle="--")
        caption += " The dashed line is the rule's cut."
    if grouped:
        (right,), conditional = rest, result["conditional_pip"]
        of_group = result["group_pip"].to_series().reindex(result["group_of"].values, fill_value=1.0)
        figures.draw_bars(right, rows - 0.2, of_group, height=0.4, color=COLOURS[2], label="its group")
        figures.draw_bars(right, rows + 0.2, conditional, height=0.4, color=COLOURS[4], label="it, given its group")
        right.set(xlim=(0, 1), xlabel="Group and conditional probability")
        figure.legend(loc="outside upper right", ncols=2)
        caption += " A feature's probability is the product of the two on the right."
    return Plot("pips", figure, caption)


def _overall(result: xr.Dataset) -> Plot:
    labels = {"overall": _change_label(result), "overall_risk": "Change in the mean risk"}
    shown = [name for name in labels if name in result]
    figure, panels = _panels(len(shown), height=2.2)
    for axes, name in zip(panels, shown, strict=True):
        figures.draw_reference(axes, y=0)
        figures.draw_band(axes, result["level"], result, name, marker="o", markersize=4)
        axes.set(xlabel="Percentile of every feature", ylabel=labels[name])
    reference = result["overall"].attrs["reference"]
    return Plot("overall", figure, f"All features together, against all at percentile {reference:g}, with a 95% band.")


def _overall_by_stratum(result: xr.Dataset) -> Plot:
    figure, (left, right) = _panels(2, height=2.2, sharey=True)
    first = result["stratum"].values[0]
    for stratum, colour in zip(result["stratum"].values, cycle(COLOURS)):
        own = result.sel(stratum=stratum)
        figures.draw_band(left, own["level"], own, "stratum_overall", color=colour, label=stratum)
        if stratum != first:
            figures.draw_band(right, own["level"], own.sel(compared=stratum), "overall_difference", color=colour)
    for axes, title in ((left, "In each level"), (right, f"Less that in {first}")):
        figures.draw_reference(axes, y=0)
        axes.set(title=title, xlabel="Percentile of every feature")
    left.set_ylabel(_change_label(result))
    left.legend()
    return Plot(
        "strata", figure, "All features together in each level of the modifier, and the differences, with 95% bands."
    )


def _curves_by_stratum(result: xr.Dataset) -> Plot:
    figure, panels = _panels(result.sizes["feature"], sharey=True)
    for axes, feature in zip(panels, result["feature"].values, strict=True):
        figures.draw_reference(axes, y=0)
        for stratum, colour in zip(result["stratum"].values, cycle(COLOURS)):
            own = result.sel(feature=feature, stratum=stratum)
            figures.draw_band(axes, own["grid_value"], own, "stratum_curve", color=colour, label=stratum)
        axes.set_title(feature)
    panels[0].legend()
    figure.supylabel(_change_label(result), fontsize="medium")
    return Plot("stratum_curves", figure, "One feature at a time in each level of the modifier, with 95% bands.")


def _group_overall(result: xr.Dataset) -> Plot:
    groups = result.sortby("group_pip", ascending=False)["group"].values[:MOST_PANELS]
    figure, panels = _panels(len(groups), sharey=True)
    for axes, group in zip(panels, groups, strict=True):
        own = result.sel(group=group)
        figures.draw_reference(axes, y=0)
        figures.draw_band(axes, own["level"], own, "group_overall")
        axes.set_title(f"{group} (PIP {float(own['group_pip']):.2f})")
    figure.supxlabel("Percentile of the group's features", fontsize="medium")
    figure.supylabel(_change_label(result), fontsize="medium")
    return Plot("groups", figure, "One group's features together, with the others held still, and 95% bands.")


def _singles(result: xr.Dataset) -> Plot:
    figure, (effects, interactions) = feature_panels(result["feature"], panels=2)
    others = result["others"].values
    shifts = (np.arange(len(others)) - (len(others) - 1) / 2) * 0.7 / len(others)
    for level, shift, colour, marker in zip(others, shifts, cycle(COLOURS), cycle(MARKERS), strict=False):
        own = result.sel(others=level)
        figures.draw_intervals(effects, own, "single", shift, color=colour, marker=marker, label=f"{level:g}")
    effects.set_xlabel(_change_label(result))
    figures.draw_intervals(interactions, result, "interaction", color=INK)
    interactions.set_xlabel(f"Interaction: others at {others[-1]:g} less at {others[0]:g}")
    figure.legend(title="Percentile of the other features", loc="outside upper center", ncols=min(len(others), 6))
    low, high = result["single"].attrs["contrast"]
    return Plot(
        "single",
        figure,
        f"Left: the change as one feature moves from percentile {low:g} to {high:g}, with 95% intervals. "
        "Right: how much that depends on the other features.",
    )


def _curves(result: xr.Dataset) -> Plot:
    figure, panels = _panels(result.sizes["feature"], sharey=True)
    for axes, feature in zip(panels, result["feature"].values, strict=True):
        own = result.sel(feature=feature)
        figures.draw_reference(axes, y=0)
        figures.draw_band(axes, own["grid_value"], own, "curve")
        along_axis = axes.get_xaxis_transform()
        axes.plot(own["rug"], np.zeros(own.sizes["tick"]), "|", color=INK, mew=0.5, transform=along_axis)
        figures.record(axes, "position", x=np.unique(own["rug"]))
        axes.set_title(f"{feature} (PIP {float(own['pip']):.2f})")
    figure.supylabel(_change_label(result), fontsize="medium")
    return Plot(
        "curves",
        figure,
        "The most probable features one at a time, after any transform, with the others held still and 95% bands. "
        "The rug marks every second percentile.",
        row_level=bool(result["n_obs"] <= 2 * result.sizes["tick"]),  # each tick is then next to a row of its own
    )


def _ranked_pairs(result: xr.Dataset) -> dict[tuple[str, str], int]:
    """Each pair's place on the axis `pair`, with the pairs of the most probable features first."""
    if "pair" not in result.dims:
        return {}
    pairs = result["pair"].values.tolist()
    if "role" not in result["pair"].attrs:  # stored before 0.3, and so still without labels
        pairs = [labels_of(result).term(pair, "|") for pair in pairs]
    place = {pair: index for index, pair in enumerate(pairs)}
    names = strongest(result, result.sizes["feature"])["feature"].values.tolist()
    return {(one, other): place[f"{one}|{other}"] for one in names for other in names if f"{one}|{other}" in place}


def _pair_curves(result: xr.Dataset, pairs: Mapping[tuple[str, str], int]) -> Plot:
    names = list(dict.fromkeys(one for one, _ in pairs))[:MOST_PAIRED]
    figure = new_figure(0.9 + 1.15 * max(len(names), 3))
    panels = figure.subplots(len(names), len(names), sharex="col", sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        if (pair := (names[column], names[row])) in pairs:
            for curve, dashes in zip(result["pair_curve"].isel(pair=pairs[pair]), cycle([":", "-", "--"])):
                figures.draw_line(axes, result["grid_value"].sel(feature=names[column]), curve, lw=1.1, ls=dashes)
        axes.set(xlabel=names[column], ylabel=f"by {names[row]}")
        axes.label_outer()
    if drawn := next((axes.lines for axes in panels.flat if axes.lines), None):
        labels = [f"{level:g}" for level in result["at"].values]
        figure.legend(drawn, labels, title="Percentile of the row's feature", loc="outside upper center", ncols=6)
    caption = "Each column's curve at several values of the row's feature. Parallel lines mean no interaction."
    return Plot("pairs", figure, caption)


def _surfaces(result: xr.Dataset, pairs: Mapping[tuple[str, str], int]) -> Plot:
    names = list(dict.fromkeys(one for one, _ in pairs))
    shown = [(one, other) for rank, other in enumerate(names) for one in names[:rank] if (one, other) in pairs]
    surfaces = result["surface"].isel(pair=[pairs[pair] for pair in shown[:MOST_SURFACES]])
    extent = float(np.abs(surfaces).max()) or 1.0
    figure, panels = _panels(len(surfaces), height=2.0)
    for axes, (one, other), surface in zip(panels, shown, surfaces.values, strict=False):
        x, y = np.meshgrid(*result["grid_value"].sel(feature=[one, other]).values)
        mesh = axes.pcolormesh(x, y, surface.T, cmap="RdBu_r", vmin=-extent, vmax=extent)
        figures.record(axes, "cell", x=x, y=y, value=surface.T)
        axes.set(xlabel=one, ylabel=other, facecolor="#D9DCDF")
    figure.colorbar(mesh, ax=panels, label=_change_label(result), aspect=30)
    return Plot("surfaces", figure, "The mean surface over pairs of features. It is grey where no row lies near.")


def _traces(posterior: xr.Dataset) -> Plot:
    thinned = posterior.thin(draw=ceil(posterior.sizes["draw"] / MOST_TRACE_POINTS))
    traces: dict[str, Any] = {
        "Features in": thinned["included"].sum("feature"),
        "log10 lambda_h": thinned["lambda_h"].pipe(np.log10),
    }
    traces |= {name: thinned[name] for name in ("lambda_cluster", "theta", "sigma2") if name in thinned}
    traces = {name: trace for name, trace in traces.items() if trace.max() > trace.min()}
    figure, panels = _panels(len(traces), height=1.5)
    for axes, (name, trace) in zip(panels, traces.items(), strict=True):
        for chain in trace:
            figures.draw_line(axes, thinned["draw"], chain, linewidth=0.4, alpha=0.7)
        axes.set(title=name, xlabel="Draw")
    return Plot("traces", figure, "Traces, one colour to a chain. Chains that have converged overlap and do not drift.")


def _smoothness(r: xr.DataArray, slabs: Mapping[str, Slab]) -> Plot:
    figure = new_figure(3.6)
    panels = figure.subplots(2, r.sizes["feature"], sharey=True, squeeze=False)
    shares, distance = np.linspace(0.005, 0.995, 100), np.linspace(0, 5, 60)
    for (above, below), feature in zip(panels.T, r["feature"].values.tolist(), strict=True):
        draws = r.sel(feature=feature).values
        by_source = {"prior": np.array([slabs[feature].quantile(logit) for logit in special.logit(shares)])}
        if draws.any():
            by_source["posterior"] = np.quantile(draws[draws > 0], shares)
        for (label, quantiles), colour in zip(by_source.items(), (GREY, COLOURS[0]), strict=False):
            figures.draw_line(above, np.log10(quantiles), shares, color=colour, label=label)
            high, middle, low = np.exp(-np.outer(quantiles[[2, 50, 97]], distance**2))
            band = xr.Dataset({"correlation": middle, "correlation_lower": low, "correlation_upper": high})
            figures.draw_band(below, distance, band, "correlation", color=colour, label=label)
        above.set(title=feature, xlabel="log10 r")
        below.set_xlabel("Distance")
    panels[0, 0].set_ylabel("Cumulative probability")
    panels[1, 0].set_ylabel("Correlation of h")
    panels[0, 0].legend(loc="lower right")
    return Plot(
        "smoothness",
        figure,
        "The prior and posterior of r for the most probable features, given that they are in. Below, the correlation "
        "exp(-r d²) that r implies between points a distance d apart, in the kernel's units, with 95% bands.",
    )

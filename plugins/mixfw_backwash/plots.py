"""The figures of BACKWASH and MOUTHWASH."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Plot, panel_grid
from mixfw.plugin.figures import COLOURS, GREY, draw_line, draw_points, new_figure, record
from mixfw_backwash.overview import PANELS_IN_A_ROW, contrasts_of, draw_features, standard_plots, strongest_effects
from mixfw_backwash.shared_results import outcome_coding

MOST_COMPONENTS = 30
MOST_FACTORS = 8
FACTORS_IN_A_ROW = 4
CURVE_POINTS = 401
CURVE_REACH = 3
"""Root mean squares of the effects that are not zero."""
JITTER = 0.15


def all_plots(result: xr.Dataset, se_power: float) -> Iterator[Plot]:
    """The standard figures, the shrinkage and its prior, and the residuals' components. Factors add two more.

    The prior is that of each effect over the power `se_power` of its standard error.
    """
    tested, has_factors = result.isel(feature=result["tested"].values), bool(result.sizes["factor"])
    contrasts = contrasts_of(tested)
    yield strongest_effects(tested, "posterior")
    if "adjusted_p" in result:  # releases before 0.3.0 stored no p-values
        yield from standard_plots(tested, "adjusted", "p_no_factors" if has_factors else None)
    yield _shrinkage(contrasts)
    yield _prior(contrasts, {0.0: "effect", 1.0: "effect / se"}.get(se_power, f"effect / se^{se_power:g}"))
    yield _shares(result)
    if has_factors:
        yield _adjustment(contrasts)
        yield _confounders(result)


def _shrinkage(contrasts: dict[str, xr.Dataset]) -> Plot:
    figure, panels = panel_grid(2 * len(contrasts), 2, 3, sharey=True)
    for raw, adjusted, (title, own) in zip(panels[::2], panels[1::2], contrasts.items(), strict=True):
        for axes, name in ((raw, "ols"), (adjusted, "adjusted")):
            draw_features(axes, own, own[name], own["effect"])
            axes.axline((0, 0), slope=1, color="black", linewidth=0.6, zorder=0)
        raw.set(title=title, xlabel="Least-squares estimate", ylabel="Posterior effect")
        adjusted.set(title=title, xlabel="Estimate less the confounding")
    panels[1].legend(loc="upper left")
    caption = "Each feature's effect against its estimate, before and after the confounding is taken out."
    return Plot("shrinkage", figure, caption)


def _adjustment(contrasts: dict[str, xr.Dataset]) -> Plot:
    figure, panels = panel_grid(len(contrasts), PANELS_IN_A_ROW, 3, sharey=True)
    for axes, (title, own) in zip(panels, contrasts.items(), strict=True):
        draw_features(axes, own, own["lfdr_no_factors"], own["lfdr"])
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6, zorder=0)
        axes.set(title=title, xlabel="lfdr without hidden factors", ylabel="lfdr")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    caption = "Local false discovery rates with and without the factors. Points below the line gained evidence by them."
    return Plot("adjustment", figure, caption)


def _prior(contrasts: dict[str, xr.Dataset], quantity: str) -> Plot:
    figure, panels = panel_grid(len(contrasts), PANELS_IN_A_ROW, 2.6)
    for axes, (title, own) in zip(panels, contrasts.items(), strict=True):
        slabs = own.isel(component=own["grid"].values > 0)
        sds, weights = np.sqrt(slabs["grid"].values), slabs["prior_weight"].values
        means = slabs["grid_mean"].values if "grid_mean" in slabs else np.zeros_like(sds)
        reach = CURVE_REACH * np.sqrt(np.average(means**2 + sds**2, weights=weights if weights.any() else None))
        at = np.linspace(-reach, reach, CURVE_POINTS)
        density = np.exp(-(((at[:, None] - means) / sds) ** 2) / 2) @ (weights / sds) / np.sqrt(2 * np.pi)
        draw_line(axes, at, density, label=f"{float(own['pi0']):.1%} at zero")
        axes.set(title=title, xlabel=quantity.capitalize(), ylabel="Prior density away from zero", ylim=(0, None))
        axes.legend()
    return Plot("prior", figure, "The estimated prior. The density leaves out the share that is exactly zero.")


def _shares(result: xr.Dataset) -> Plot:
    count = int(result["n_factors"])
    shown = result.isel(principal_component=slice(max(MOST_COMPONENTS, 2 * count)))
    places = shown["principal_component"].values
    figure = new_figure(3)
    axes = figure.subplots()
    record(axes, "bar", x=places, y=0, y_end=100 * shown["variance_share"])
    axes.bar(places, 100 * shown["variance_share"], color=np.where(places <= count, COLOURS[0], GREY))
    if "permuted_share" in shown:
        draw_line(axes, places, 100 * shown["permuted_share"], color=COLOURS[1], marker=".", label="reached by noise")
        axes.legend()
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Principal component of the residuals", ylabel="Share of the variance (%)")
    return Plot("factors", figure, f"The residuals' principal components, with the {count} taken as factors in blue.")


def _confounders(result: xr.Dataset) -> Plot:
    outcome = result["outcome_value"]
    name, levels = outcome_coding(result)
    factors = result["factor"].values[:MOST_FACTORS]
    at = outcome.values + (np.linspace(-JITTER, JITTER, outcome.size) if levels else 0)
    figure, panels = panel_grid(len(factors), FACTORS_IN_A_ROW, 2.2)
    for axes, factor in zip(panels, factors, strict=True):
        draw_points(axes, at, result["confounders"].sel(factor=factor), s=10, alpha=0.7, linewidths=0, rasterized=True)
        axes.set(xlabel=name, title=f"Factor {factor}")
        if levels:
            axes.set_xticks(range(len(levels)), levels)
    which = "The" if len(factors) == result.sizes["factor"] else f"The first {len(factors)}"
    caption = f"{which} hidden factors against the outcome, a point for each row. A trend is confounding."
    return Plot("confounders", figure, caption, row_level=True)

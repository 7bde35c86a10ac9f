"""The method's figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Plot
from mixfw.plugin.columns import Values, level_order
from mixfw.plugin.figures import COLOURS, GREY, draw_line, draw_points, new_figure, record
from mixfw_vigor.text import METRICS, describe_set, is_scan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED_FEATURES = 40
MOST_NAMED_PEAKS = 5
MOST_NAMED_SETS = 24
MOST_NAMED_CHROMOSOMES = 30
PEAK_SPACING = 0.09
"""The least distance between two named peaks, as a share of the axis."""
GENOME_WIDE_LEVEL = 0.05
GRID = (1500, 300)
"""Of points that fall in one cell of this grid, which is finer than the eye, one is drawn."""


def all_plots(tree: xr.DataTree) -> Iterator[Plot]:
    """Any scan, the evidence along the features, the predictions, any tuning, and the best start's convergence."""
    result = tree.to_dataset()
    if is_scan(result):
        yield _manhattan(result)
        yield _quantiles(result)
    if learners := {name: group.to_dataset() for name, group in tree.children.items() if "effect" in group}:
        if "posterior" in tree.children:  # the first learner on the features of `data` shows its fine-mapping
            lead = next(name for name, learner in learners.items() if learner["effect"].dims == ("feature",))
            learners[lead] = learners[lead].assign(pip=result["pip"])
        yield _features(result, learners)
    yield _predictions(result)
    if "tune_metric" in result:
        yield _tuning(tree)
    if "residual_trace" in result:
        yield _trace(result)


def _strength(result: xr.Dataset) -> Floats:
    """-log10 of each feature's p-value."""
    return -np.log10(np.maximum(result["z_p"].values, np.finfo(float).tiny))


def _manhattan(result: xr.Dataset) -> Plot:
    figure, heights = new_figure(2.9), _strength(result)
    axes, level = figure.subplots(), -np.log10(GENOME_WIDE_LEVEL / int(result["tested"].sum()))
    across, shades = _along_the_map(axes, result, len(heights))
    _draw_many(axes, across, heights, shades)
    found = result["signal"].values > 0 if "signal" in result else np.zeros(len(heights), dtype=bool)
    draw_points(axes, across[found], heights[found], color=COLOURS[1], s=14, linewidths=0, zorder=3)
    draw_line(axes, [across.min(), across.max()], [level, level], color=GREY, linewidth=0.8, linestyle="--")
    _name_peaks(axes, across, heights, np.where(found | (heights > level), heights, 0), result["feature"].values)
    axes.set(ylim=(0, 1.15 * max(level, heights.max())), ylabel="\N{MINUS SIGN}log10 p")
    caption = (
        "Manhattan plot of each feature's test. The dashed line is Bonferroni's level for "
        f"{GENOME_WIDE_LEVEL:.0%}, and the larger points in another colour belong to discoveries."
    )
    return Plot("manhattan", figure, caption)


def _quantiles(result: xr.Dataset) -> Plot:
    observed = -np.sort(-_strength(result)[result["tested"].values])
    count = len(observed)
    ranks = np.unique(np.geomspace(1, count, min(GRID[0], 10 * count)).round().astype(int))
    expected = -np.log10((ranks - 0.5) / count)
    limits = (-np.log10(special.betaincinv(ranks, count + 1 - ranks, tail)) for tail in (0.025, 0.975))
    figure = new_figure(3.4, width=3.8)
    axes = figure.subplots()
    axes.fill_between(expected, *limits, color=GREY, alpha=0.2, linewidth=0)
    draw_line(axes, [0, expected[0]], [0, expected[0]], color=GREY, linewidth=0.8)
    draw_points(axes, expected, observed[ranks - 1], color=COLOURS[0], s=8, linewidths=0, rasterized=True)
    axes.set(xlabel="Expected \N{MINUS SIGN}log10 p", ylabel="Observed \N{MINUS SIGN}log10 p")
    axes.set_title(f"Inflation factor {float(result['inflation']):.2f}", loc="left")
    caption = (
        "QQ plot of the p-values, with the 95% band of independent tests without any effect. True effects lift only "
        "the upper end. Structure that the model has missed lifts the whole line."
    )
    return Plot("qq", figure, caption)


def _features(result: xr.Dataset, learners: dict[str, xr.Dataset]) -> Plot:
    figure = new_figure(0.4 + 2.3 * len(learners))
    panels = figure.subplots(len(learners), squeeze=False)[:, 0]
    for axes, (name, learner) in zip(panels, learners.items(), strict=True):
        heights = learner["pip"] if "pip" in learner else abs(learner["effect"])
        names = heights[heights.dims[0]].values
        if len(names) <= MOST_NAMED_FEATURES:
            record(axes, "bar", x=range(len(names)), y=0, y_end=heights)
            axes.bar(range(len(names)), heights, color=COLOURS[0], width=0.6)
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
            axes.set_ylim(0, 1.05 if "pip" in learner else None)
        else:
            across, shades = _along_the_map(axes, learner if "own_feature" in learner.dims else result, len(names))
            _draw_many(axes, across, heights.values, shades)
            upper_half = heights.values > heights.values.max() / 2
            _name_peaks(axes, across, heights.values, abs(learner["effect"].values) * upper_half, names)
        axes.set_ylabel("Inclusion probability" if "pip" in learner else "Absolute effect")
        axes.set_title(name, loc="left")
    caption = (
        "The evidence along the features, for each learner: the probability of an effect where the prior has a spike, "
        "and else the size of the effect per unit of the feature."
    )
    return Plot("features", figure, caption)


def _along_the_map(axes: "Axes", features: xr.Dataset, count: int) -> tuple[Floats, Ints]:
    """Each feature's place on the axis, and which of two shades it has."""
    if "chromosome" not in features:
        axes.set_xlabel("Feature, in the order given")
        return np.arange(1.0, count + 1), np.zeros(count, dtype=int)
    names, codes = np.unique(features["chromosome"].values.astype(str), return_inverse=True)
    in_order = sorted(range(len(names)), key=lambda code: level_order(names[code]))
    chromosome = np.argsort(in_order)[codes]
    across = np.argsort(np.lexsort((features["position"].values, chromosome))).astype(float)
    sizes = np.bincount(chromosome)
    named = np.sort(np.argsort(-sizes, kind="stable")[:MOST_NAMED_CHROMOSOMES])
    axes.set_xticks((np.cumsum(sizes) - sizes / 2)[named], names[in_order][named], fontsize="x-small")
    axes.set_xlabel("Chromosome, with its markers in map order")
    return across, chromosome % 2


def _draw_many(axes: "Axes", across: Floats, heights: Floats, shades: Ints) -> None:
    top = heights.max() or 1
    cells = (GRID[0] * across / across.max()).astype(int), (GRID[1] * heights / top).astype(int)
    drawn = np.unique(np.ravel_multi_index(cells, np.add(GRID, 1)), return_index=True)[1]
    for shade, colour in enumerate((COLOURS[0], COLOURS[5])):
        points = drawn[shades[drawn] == shade]
        draw_points(axes, across[points], heights[points], color=colour, s=6, linewidths=0, rasterized=True)
    axes.margins(x=0.01)
    axes.set_ylim(-0.03 * top, 1.15 * top)


def _name_peaks(axes: "Axes", across: Floats, heights: Floats, sizes: Floats, names: Values) -> None:
    """Names the features with the largest positive `sizes`, as far as their names have room."""
    left = sizes.copy()
    for _ in range(MOST_NAMED_PEAKS):
        if left[peak := int(left.argmax())] <= 0:
            return
        name, place = str(names[peak]), (across[peak], heights[peak])
        record(axes, "text", x=across[peak], y=heights[peak], text=name)
        axes.annotate(name, place, (0, 3), textcoords="offset points", ha="center", fontsize="x-small")
        left[np.abs(across - across[peak]) < PEAK_SPACING * np.ptp(across)] = 0


def _predictions(result: xr.Dataset) -> Plot:
    titles = {"prediction": "Fitted to all rows", "cv_prediction": "Held out"}
    shown = [name for name in titles if name in result]
    figure = new_figure(3.6, width=4.0 * len(shown))
    panels = figure.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
    for axes, name, colour in zip(panels, shown, COLOURS, strict=False):
        centre = float(result["observed"].mean())
        axes.axline((centre, centre), slope=1, color=GREY, linewidth=0.8)
        draw_points(axes, result["observed"], result[name], color=colour, s=9, alpha=0.5, linewidths=0, rasterized=True)
        axes.set_title(titles[name], loc="left")
        axes.set_xlabel("Observed")
    panels[0].set_ylabel("Predicted")
    caption = "Predicted against observed outcomes. A fit to all rows flatters the model: "
    caption += "judge it by the held-out rows." if len(shown) > 1 else "`cv` shows how well it predicts."
    return Plot("predictions", figure, caption, row_level=True)


def _tuning(tree: xr.DataTree) -> Plot:
    metric = tree.to_dataset()["tune_metric"]
    sets, best = metric["set"].values, tree["tune_best"].item()
    figure = new_figure(1.2 + 0.25 * min(len(sets), MOST_NAMED_SETS))
    axes = figure.subplots()
    draw_points(axes, metric, sets, color=np.where(sets == best, COLOURS[1], GREY), zorder=3)
    if len(sets) <= MOST_NAMED_SETS:
        axes.set_yticks(sets, [f"{number}. {describe_set(tree, number)}" for number in sets])
    axes.set_ylim(len(sets) + 0.6, 0.4)
    axes.set(xlabel=f"Out-of-fold {METRICS[metric.attrs['metric']]}", ylabel="Set")
    return Plot("tuning", figure, "Each set of hyperparameters on the tuning folds. The chosen one is in colour.")


def _trace(result: xr.Dataset) -> Plot:
    figure = new_figure(2.4)
    axes = figure.subplots()
    draw_line(axes, result["iteration"], result["residual_trace"], marker=".", color=COLOURS[0], markersize=3)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set(xlabel="Sweep", ylabel="Residual variance")
    return Plot(
        "convergence",
        figure,
        "The residual variance after each sweep of the best start. It should level off.",
        is_diagnostic=True,
    )

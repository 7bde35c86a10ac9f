"""The methods beside each other."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.numerics.roc import roc_curve
from mixfw.plugin.family import OUTCOME_SCALE, ratio_name
from mixfw.plugin.figures import COLOURS, GREY, INK, MARKERS, Plot, draw_line, new_figure, ratio_axis
from mixfw.plugin.results import JOINT_PERCENTILES
from mixfw.report.details import BASELINE
from mixfw.report.joint import LARGEST_LOG_RATIO
from mixfw.report.summary import ModelSummary, OutcomeSummary

MANY_FEATURES = 25
MOST_PAIRS = 3
DENSE_POINTS = 2000
LEGEND_CHARACTERS, MARK_CHARACTERS = 115, 10


def series_style(place: int) -> dict[str, Any]:
    """A method keeps its place, and so its look, from one figure to the next."""
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    """Above the panels. Matplotlib would drop a label that begins with an underscore, were it not passed."""
    keys = [str(line.get_label()) for line in lines]
    across = max(1, LEGEND_CHARACTERS // (MARK_CHARACTERS + max(map(len, keys))))
    figure.legend(lines, keys, loc="outside upper center", ncols=across)


def change_label(quantity: str, scale: str) -> str:
    """The label of an axis of effects."""
    if ratio := ratio_name(scale):
        return ratio.capitalize()
    return f"Change in {quantity}" + ("" if scale == OUTCOME_SCALE else f"\n({scale})")


def joint_plots(outcome: OutcomeSummary) -> Iterator[Plot]:
    """The methods' joint effects, in one figure for each scale."""
    scales = {place: model.joint.scale for place, model in enumerate(outcome.models) if model.joint}
    for scale in dict.fromkeys(scales.values()):
        places = [place for place, own in scales.items() if own == scale]
        figure, tables = new_figure(3.3), []
        axes = figure.subplots()
        ratio = ratio_name(scale)
        axes.axhline(1 if ratio else 0, color=GREY, linewidth=0.8)
        shifts = (np.arange(len(places)) - (len(places) - 1) / 2) * min(2, 12 / len(places))
        for place, shift in zip(places, shifts, strict=True):
            model, style, at = outcome.models[place], series_style(place), np.array(JOINT_PERCENTILES) + shift
            own = {name: model.result[name].values for name in ("percentile", "joint", "joint_lower", "joint_upper")}
            lower, upper = (_shown(own[end], ratio) for end in ("joint_lower", "joint_upper"))
            axes.vlines(at, lower, upper, color=style["color"], linewidth=1.5)
            axes.plot(at, _shown(own["joint"], ratio), markersize=5, linewidth=0.7, label=model.flagged, **style)
            tables.append({"model": model.flagged, **own})
        truth = outcome.true_joint if outcome.true_joint and outcome.true_joint.scale == scale else None
        if truth:
            axes.plot(
                JOINT_PERCENTILES,
                _shown(truth.values, ratio),
                color="black",
                linestyle="--",
                linewidth=1.4,
                label="truth",
            )
            tables.append({"model": "truth", "percentile": JOINT_PERCENTILES, "joint": truth.values})
        axes.set_xticks(JOINT_PERCENTILES)
        axes.set(xlabel="Percentile of every feature", ylabel=change_label(outcome.analysis.quantity, scale))
        if ratio:
            ratio_axis(axes, "y")
        add_legend(figure, axes.lines[1:])
        yield Plot(
            "joint" if scale == OUTCOME_SCALE else f"joint_{scale}",
            figure,
            "The change in the outcome as all features move together from their 12.5th percentile, with 95% intervals."
            + (" The dashed line is the truth." if truth else ""),
            data=pd.concat(map(pd.DataFrame, tables)),
        )


def _shown(values: Floats, ratio: str | None) -> Floats:
    return np.exp(values.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)) if ratio else values


def agreement_plots(outcome: OutcomeSummary) -> Iterator[Plot]:
    """Where the features are too many to compare in a table."""
    scoring = [place for place, model in enumerate(outcome.models) if model.has_scores]
    if len(scoring) < 2 or outcome.comparison.sizes["feature"] <= MANY_FEATURES:
        return
    models, comparison = outcome.models, outcome.comparison
    scores, ranks, selected = (comparison[name].values for name in ("score", "rank", "selected"))
    every_pair = list(combinations(scoring, 2))
    pairs = every_pair[:MOST_PAIRS]
    figure = new_figure(3.8 if len(pairs) == 1 else 5.6)
    panels = figure.subplots(*((1, 2) if len(pairs) == 1 else (2, len(pairs)))).reshape(2, -1)
    for (of_scores, of_ranks), (first, second) in zip(panels.T, pairs, strict=True):
        votes = selected[[first, second]].sum(axis=0)
        for axes, values in ((of_scores, scores), (of_ranks, ranks)):
            for count, (colour, marker) in enumerate(((GREY, "."), (COLOURS[0], "^"), (COLOURS[1], "o"))):
                points = values[first, votes == count], values[second, votes == count]
                size = 2.5 if len(points[0]) > DENSE_POINTS else 4.5
                axes.plot(*points, marker, color=colour, markersize=size, markeredgewidth=0, alpha=0.7)
        pair = models[first], models[second]
        of_scores.set(xlabel=_axis_label(pair[0], pair[0].kind), ylabel=_axis_label(pair[1], pair[1].kind))
        of_ranks.set(xlabel=_axis_label(pair[0], "rank"), ylabel=_axis_label(pair[1], "rank"))
        of_ranks.set(xscale="log", yscale="log")
    keys = ["selected by neither", "by one", "by both"]
    figure.legend(panels[0, 0].lines, keys, loc="outside lower center", ncols=len(keys))
    columns = {"feature": list(map(outcome.labels, comparison["feature"].values.tolist()))}
    for place in sorted({place for pair in pairs for place in pair}):
        for name, values in (("score", scores), ("rank", ranks), ("selected", selected)):
            columns[f"{models[place].flagged} {name}"] = values[place]
    caption = "Each feature's score, and its rank (1 is strongest), under one method against another."
    more = f" Shown are {len(pairs)} of the {len(every_pair)} pairs." if len(pairs) < len(every_pair) else ""
    yield Plot("agreement", figure, caption + more, data=pd.DataFrame(columns))


def _axis_label(model: ModelSummary, what: str) -> str:
    return f"{model.name}: {what}" + (f"\n({listing(model.caveats)})" if model.caveats else "")


def roc_plots(outcome: OutcomeSummary) -> Iterator[Plot]:
    """Each method's ROC curve, where a simulation knows which features act."""
    if not outcome.models or not outcome.truth:
        return
    if (acts := outcome.truth["truth"].values).all() or not acts.any():
        return
    figure = new_figure(3.3, width=6.5)
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    for place, model in enumerate(outcome.models):
        false, true = _corners(*roc_curve(model.result["score"].values, acts))
        style, selected = series_style(place), model.result["selected"].values
        draw_line(
            axes, false, true, color=style["color"], label=f"{model.flagged}: area {np.trapezoid(true, false):.2f}"
        )
        rates = selected[~acts].mean(), selected[acts].mean()
        draw_line(
            axes, *rates, markersize=6, linestyle="", clip_on=False, zorder=3, label=f"{model.name}: selected", **style
        )
    axes.set(xlabel="Share of the null features", ylabel="Share of the features that act", aspect="equal")
    curves = axes.lines[1::2]
    keys = [str(curve.get_label()) for curve in curves]
    axes.legend(list(zip(curves, axes.lines[2::2], strict=True)), keys, loc="center left", bbox_to_anchor=(1.03, 0.5))
    caption = "ROC curves against the truth: the features taken as the cut on the score falls. The mark is the rule's."
    yield Plot("roc", figure, caption)


def _corners(false: Floats, true: Floats) -> tuple[Floats, Floats]:
    is_straight = (false[2:] == false[:-2]) | (true[2:] == true[:-2])
    corners = np.concatenate([[True], ~is_straight, [True]])
    return false[corners], true[corners]


def validation_plots(outcome: OutcomeSummary) -> Iterator[Plot]:
    """Each method's held-out error by fold, where the spec has `validate`."""
    errors = outcome.comparison
    if "cv_error" not in errors or errors["cv_error"].isnull().all():
        return
    figure = new_figure(2.8)
    axes, folds = figure.subplots(), errors["fold"].values
    baseline = errors["cv_fold_error_baseline"]
    draw_line(axes, folds, baseline, marker="x", linestyle="--", color=INK, linewidth=0.7, label=BASELINE)
    for place, model in enumerate(outcome.models):
        if (own := errors["cv_fold_error"].sel(model=model.name)).notnull().any():
            draw_line(axes, folds, own, linewidth=0.7, markersize=4, label=model.flagged, **series_style(place))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Fold held out", ylabel="Root mean squared error")
    add_legend(figure, axes.lines)
    yield Plot("validation", figure, "The prediction error in each held-out fold. Lower is better.")

"""Draws the comparison's figures and the methods' own, in one style."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.rcsetup import cycler

from mixfw.figures import COLOURS, GREY, Plot, new_figure
from mixfw.plan import Plan
from mixfw.report.summary import OutcomeSummary, Summary
from mixfw.results import JOINT_PERCENTILES, OUTCOME_SCALE

DOTS_PER_INCH = 180
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Image:
    outcome: str
    """Its label, or nothing for a figure of the whole run."""
    group: str
    stem: str
    caption: str
    png: bytes

    @classmethod
    def of(cls, plot: Plot, outcome: str, group: str, stem: str) -> "Image":
        png = io.BytesIO()
        plot.figure.savefig(png, format="png", dpi=DOTS_PER_INCH)
        return cls(outcome, group, stem, plot.caption, png.getvalue())


def draw_images(tree: xr.DataTree, plan: Plan, summary: Summary) -> list[Image]:
    images: list[Image] = []

    def add(group: str, outcome: str, draw: Callable[[], Iterable[Plot]]) -> None:
        prefix = f"{outcome}_" if summary.listed and outcome else ""
        try:
            for plot in draw():
                images.append(Image.of(plot, outcome, group, f"{prefix}{group}_{plot.name}"))
        except Exception as error:  # a fault in a drawing must not cost the fitted results
            name = f"{group} ({outcome})" if prefix else group
            summary.warnings.append(f"{name}: a figure failed ({type(error).__name__}: {error}).")

    with matplotlib.rc_context(STYLE):
        for outcome in summary.outcomes:
            methods = {fit.entry.name: fit.entry.method for fit in outcome.plan.fits}
            add("comparison", outcome.plan.label, partial(_joint_plots, outcome))
            for model in outcome.models:
                group = outcome.tree.children[model.name]
                add(model.name, outcome.plan.label, partial(methods[model.name].plots, group))
        if drawn := plan.simulated:
            add(
                "simulation",
                "",
                partial(drawn.simulator.plots, drawn.simulation, tree.children["simulation"].to_dataset()),
            )
    return images


def _joint_plots(summary: OutcomeSummary) -> Iterator[Plot]:
    for scale in dict.fromkeys(model.scale for model in summary.models if model.scale):
        models = [model for model in summary.models if model.scale == scale]
        figure = new_figure(3.3)
        axes = figure.subplots()
        axes.axhline(0, color=GREY, linewidth=0.8)
        shifts = (np.arange(len(models)) - (len(models) - 1) / 2) * min(2, 12 / len(models))
        for model, shift, colour, marker in zip(models, shifts, cycle(COLOURS), cycle("osD^vP"), strict=False):
            result = summary.tree.children[model.name]
            at = np.array(JOINT_PERCENTILES) + shift
            label = model.name + "".join(f" ({caveat})" for caveat in model.caveats)
            axes.vlines(at, result["joint_lower"], result["joint_upper"], color=colour, linewidth=1.5)
            axes.plot(at, result["joint"], color=colour, marker=marker, markersize=5, linewidth=0.7, label=label)
        truth = summary.true_joint if summary.true_joint and summary.true_joint.scale == scale else None
        if truth:
            axes.plot(JOINT_PERCENTILES, truth.values, color="black", linestyle="--", linewidth=1.4, label="truth")
        axes.set_xticks(JOINT_PERCENTILES)
        axes.set_xlabel("Percentile of every feature")
        axes.set_ylabel(f"Change in {summary.quantity}" + ("" if scale == OUTCOME_SCALE else f"\n({scale})"))
        figure.legend(axes.lines[1:], [str(line.get_label()) for line in axes.lines[1:]], loc="outside right center")
        yield Plot(
            "joint" if scale == OUTCOME_SCALE else f"joint_{scale}",
            figure,
            "The change in the outcome as all features move together from their 12.5th percentile, with 95% intervals."
            + (" The dashed line is the truth." if truth else ""),
        )

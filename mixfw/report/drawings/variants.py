"""Forest plots across the main analysis and its variants."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mixfw.base.wording import listing
from mixfw.numerics.arrays import Floats
from mixfw.plugin.declarations import estimates_in, label_of
from mixfw.plugin.figures import GREY, Plot, feature_panels
from mixfw.report.drawings.comparison import add_legend, change_label, series_style
from mixfw.report.summary import ModelSummary
from mixfw.report.variants import Arm, SideBySide, joint_record

MOST_FEATURES = 12
MOST_LINES = 80
"""Features times arms in one figure."""
LINE_INCHES, MARGIN_INCHES = 0.13, 1.2
ROW_FILL = 0.7


def joint_forests(analyses: SideBySide) -> Iterator[Plot]:
    """A figure for each outcome and scale, since only then are the effects comparable."""
    records = pd.DataFrame(
        {"quantity": arm.outcome.analysis.quantity, **joint_record(arm, model)}
        for arm in analyses.arms
        for model in arm.outcome.models
        if model.joint
    )
    if records.empty:
        return
    for number, (_, own) in enumerate(records.groupby(["quantity", "scale"], sort=False)):
        sizes, names = own.groupby("analysis", sort=False)["n_obs"].max(), own["model"].unique().tolist()
        figure, (axes,) = feature_panels([f"{name}\nn = {rows:,}" for name, rows in sizes.items()])
        figure.set_figheight(MARGIN_INCHES + len(sizes) * LINE_INCHES * max(3, 1 + len(names)))
        axes.axvline(0, color=GREY, linewidth=0.8)
        for name, shift in zip(names, _shifts(len(names)), strict=True):
            fitted, style = own[own["model"] == name], series_style(analyses.model_names.index(name))
            rows = sizes.index.get_indexer(pd.Index(fitted["analysis"])) + shift
            axes.hlines(rows, fitted["joint_lower"], fitted["joint_upper"], color=style["color"], linewidth=1.3)
            shared = fitted["caveats"].iloc[0] if fitted["caveats"].nunique() == 1 else ""
            label = f"{name} ({shared})" if shared else name
            axes.plot(fitted["joint"], rows, linestyle="", markersize=5, label=label, **style)
            for row, caveats, upper in zip(rows, fitted["caveats"], fitted["joint_upper"], strict=True):
                if caveats != shared:
                    axes.text(upper, row, f" {caveats}", va="center", size="x-small")
        axes.set_xlabel(change_label(own["quantity"].iloc[0], own["scale"].iloc[0]))
        add_legend(figure, axes.lines[1:])
        caption = "All features together, from the 12.5th to the 87.5th percentile, with 95% intervals."
        yield Plot(f"joint_{number + 1}" if number else "joint", figure, caption, data=own)


def feature_forest(analyses: SideBySide, name: str) -> Iterator[Plot]:
    """One method's estimates by feature, if they have limits and one scale, and else its scores."""
    if len(having := analyses.having(name)) < 2:
        return
    shown = analyses.feature_rows(name)[: max(1, min(MOST_FEATURES, MOST_LINES // len(having)))]
    estimate = _common_estimate(having)
    limits = [estimates_in(having[0][1].result)[estimate][end] for end in ("lower", "upper")] if estimate else []
    variables = ["score", *([estimate, *limits] if estimate else [])]
    figure, (axes,) = feature_panels([row.label for row in shown])
    figure.set_figheight(MARGIN_INCHES + len(shown) * LINE_INCHES * (1 + len(having)))
    axes.axvline(0, color=GREY, linewidth=0.8)
    tables, keys = [], []
    for (arm, model), shift in zip(having, _shifts(len(having)), strict=True):
        own = pd.DataFrame({key: model.result[key].to_series() for key in (*variables, "selected")})
        own = own.reindex([row.feature for row in shown])
        style, rows = series_style(analyses.arms.index(arm)), np.arange(len(shown)) + shift
        if estimate:
            axes.hlines(rows, own[limits[0]], own[limits[1]], color=style["color"], linewidth=1.1)
        faces = np.where(own["selected"].eq(True), style["color"], "white")
        axes.scatter(
            own[estimate or "score"], rows, 22, faces, marker=style["marker"], edgecolors=style["color"], zorder=3
        )
        keys += axes.plot([], [], linestyle="", label=model.with_caveats(arm.name), **style)
        tables.append(own.assign(label=[row.label for row in shown], analysis=str(keys[-1].get_label())))
    shown_as = label_of(having[0][1].result, estimate) if estimate else having[0][1].kind
    axes.set_xlabel(f"{name}: {shown_as}" + ", with 95% interval" * bool(estimate))
    add_legend(figure, keys)
    meaning = having[0][1].result[estimate or "score"].attrs.get("long_name", "")
    caption = f"{name} in each analysis: {meaning}. Filled marks were selected."
    if len(shown) < (total := max(model.result.sizes["feature"] for _, model in having)):
        caption += f" Only {len(shown)} of the {total:,} features fit here: those selected most often."
    is_drawn = np.any([own[estimate or "score"].notna() for own in tables], axis=0)
    if lacking := [row.label for row, drawn in zip(shown, is_drawn, strict=True) if not drawn]:
        caption += f" There is no single estimate to draw for {listing(lacking)}."
    yield Plot(f"{name}_features", figure, caption, data=pd.concat(tables).reset_index())


def _common_estimate(having: Sequence[tuple[Arm, ModelSummary]]) -> str | None:
    def described(arm: Arm, model: ModelSummary) -> tuple[str, ...] | None:
        name = model.result["score"].attrs.get("estimate")
        if "lower" not in estimates_in(model.result).get(str(name), ()) or model.result[name].dims != ("feature",):
            return None
        units = str([(transform.use, transform.options) for transform in arm.outcome.analysis.transforms])
        return str(name), model.result[name].attrs.get("scale", ""), arm.outcome.analysis.quantity, units

    first, *others = (described(arm, model) for arm, model in having)
    return first[0] if first and all(other == first for other in others) else None


def _shifts(count: int) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * ROW_FILL / count

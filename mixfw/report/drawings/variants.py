"""Forest plots across the variants."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import pandas as pd

from mixfw.base.wording import listing
from mixfw.plugin.figures import GREY, ForestRow, Plot, feature_panels, forest
from mixfw.plugin.tables import MIXTURE
from mixfw.report.contrasts import Contrast, contrasts
from mixfw.report.drawings.comparison import add_legend, series_style
from mixfw.report.estimates import Reading
from mixfw.report.footnotes import notes_of_contrasts, outcome_text
from mixfw.report.printed import p_text
from mixfw.report.variants import Arm, SideBySide

MOST_LINES, MOST_FIGURES = 50, 4
"""In one figure, and for one method. The caption names what these leave out."""
MOST_SCORES = 160
LINE_INCHES, MARGIN_INCHES = 0.13, 1.2
ROW_FILL = 0.7


def joint_forests(analyses: SideBySide) -> Iterator[Plot]:
    """All methods' mixture effects, each in the unit that papers report."""
    found = [own for own in contrasts(analyses, analyses.arms, fewest=1) if own.table.name == MIXTURE]
    yield from _forests("joint", found, "All features together, in each analysis.")


def feature_forest(analyses: SideBySide, name: str) -> Iterator[Plot]:
    """One method's estimates by feature or, if it gives a paper none, its scores."""
    if len(having := analyses.having(name)) < 2:
        return
    found = [own for own in contrasts(analyses, analyses.arms) if own.model == name and own.table.name != MIXTURE]
    shown, total = len(analyses.feature_rows(name)), max(model.result.sizes["feature"] for _, model in having)
    if found:
        notes = " ".join(notes_of_contrasts(analyses, found))
        some = f" Only the {shown} strongest of {total:,} features are shown." if shown < total else ""
        yield from _forests(f"{name}_features", found, f"{name} in each analysis. {notes}{some}")
    elif shown and any(model.has_scores for _, model in having):
        yield _scores(analyses, name, total)


def _forests(name: str, found: Sequence[Contrast], caption: str) -> Iterator[Plot]:
    """Estimates share an axis only if they have the same outcome and measure."""
    pages: dict[tuple[str, str, bool], list[list[Contrast]]] = {}
    for own in found:
        for key in dict.fromkeys(_axis(*pair) for pair in own.readings):
            part = own._replace(readings=[pair for pair in own.readings if _axis(*pair) == key])
            sheets = pages.setdefault(key, [[]])
            if sheets[-1] and sum(len(each.readings) + 1 for each in (*sheets[-1], part)) > MOST_LINES:
                sheets.append([])
            sheets[-1].append(part)
    numbers = count(1)
    for (quantity, measure, is_ratio), sheets in pages.items():
        left_out = [own.label for sheet in sheets[MOST_FIGURES:] for own in sheet]
        note = f" The tables also hold {listing(left_out, len(left_out))}." if left_out else ""
        for place, sheet in enumerate(sheets[:MOST_FIGURES]):
            figure = forest([row for own in sheet for row in _rows(own)], f"{measure} (95% CI)\n{quantity}", is_ratio)
            stem = name if (number := next(numbers)) == 1 else f"{name}_{number}"
            yield Plot(stem, figure, ("Continued. " if place else "") + caption + note, data=_data(sheet))


def _axis(arm: Arm, reading: Reading) -> tuple[str, str, bool]:
    return outcome_text(arm.outcome.analysis), reading.measure, reading.is_ratio


def _rows(contrast: Contrast) -> Iterator[ForestRow]:
    yield ForestRow(contrast.label, is_heading=True)
    for place, (arm, reading) in enumerate(contrast.readings, 1):
        model = arm.outcome.model(contrast.model)
        assert model
        assert reading.limits
        yield ForestRow(model.with_caveats(arm.name) + contrast.unit_of(reading), reading.limits)
        is_last = all(other.variant != arm.variant for other, _ in contrast.readings[place:])
        if is_last and not np.isnan(p := contrast.tests.get(arm.variant, np.nan)):
            yield ForestRow("", note=f"p for interaction: {p_text(p)}")


def _data(sheet: Sequence[Contrast]) -> pd.DataFrame:
    rows = [
        (own.model, own.label, arm.name, read.measure, *(read.limits or ()), read.p, own.tests.get(arm.variant, np.nan))
        for own in sheet
        for arm, read in own.readings
    ]
    return pd.DataFrame(
        rows, columns=["model", "label", "analysis", "measure", "estimate", "lower", "upper", "p", "interaction_p"]
    )


def _scores(analyses: SideBySide, name: str, total: int) -> Plot:
    having = analyses.having(name)
    shown = analyses.feature_rows(name)[: max(1, MOST_SCORES // len(having))]
    figure, (axes,) = feature_panels([row.label for row in shown])
    figure.set_figheight(MARGIN_INCHES + len(shown) * LINE_INCHES * (1 + len(having)))
    axes.axvline(0, color=GREY, linewidth=0.8)
    tables, keys = [], []
    shifts = (np.arange(len(having)) - (len(having) - 1) / 2) * ROW_FILL / len(having)
    for (arm, model), shift in zip(having, shifts, strict=True):
        own = pd.DataFrame({key: model.result[key].to_series() for key in ("score", "selected")})
        own = own.reindex([row.feature for row in shown])
        style, rows = series_style(analyses.arms.index(arm)), np.arange(len(shown)) + shift
        faces = np.where(own["selected"].eq(True), style["color"], "white")
        axes.scatter(own["score"], rows, 22, faces, marker=style["marker"], edgecolors=style["color"], zorder=3)
        keys += axes.plot([], [], linestyle="", label=model.with_caveats(arm.name), **style)
        tables.append(own.assign(label=[row.label for row in shown], analysis=str(keys[-1].get_label())))
    axes.set_xlabel(f"{name}: {having[0][1].kind}")
    add_legend(figure, keys)
    caption = f"{name}'s scores in each analysis. Filled marks were selected."
    if len(shown) < total:
        caption += f" Only {len(shown)} of the {total:,} features fit here: those selected most often."
    return Plot(f"{name}_features", figure, caption, data=pd.concat(tables).reset_index())

"""What the footnotes of a paper's tables say of the models behind them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mixfw.base.wording import counted, series
from mixfw.data.provenance import DESIGN_WORDS, Analysis
from mixfw.plugin.family import FAMILIES
from mixfw.plugin.tables import MIXTURE
from mixfw.report.contrasts import Contrast
from mixfw.report.estimates import MOST_FEATURES, Reading
from mixfw.report.variants import Arm, SideBySide

MOST_COVARIATES_NAMED = 30


def stated_notes(by_analysis: Mapping[str, str], opening: str = "") -> Iterator[str]:
    """A method's note in the first analysis, and by name what any other says differently, such as another unit."""
    first = next(iter(by_analysis.values()))
    if first:
        yield opening + first
    for name, note in by_analysis.items():
        if differing := [own for own in _sentences(note) if own not in _sentences(first)]:
            yield f"{opening}But for {name}: {' '.join(differing)}"


def _sentences(note: str) -> list[str]:
    return re.split(r"(?<=\.) ", note) if note else []


def notes_of_contrasts(analyses: SideBySide, found: Sequence[Contrast]) -> list[str]:
    """The `stated_notes` of the tables that these rows come from."""
    notes: dict[tuple[str, str], dict[str, str]] = {}
    for own in found:
        for arm, _ in own.readings:
            table = analyses.tables(arm, own.model)[own.table.name].stated
            notes.setdefault((own.model, table.name), {})[arm.name] = table.note
    return [
        note
        for (model, table), own in notes.items()
        for note in stated_notes(own, f"{model}: " if table == MIXTURE else "")
    ]


def outcome_text(analysis: Analysis) -> str:
    """The outcome as a title names it. A survival outcome is known by its event, and not by its column of times."""
    return f"the time to {analysis.shown(analysis.event)}" if analysis.event else analysis.title


def covariates_text(analysis: Analysis, name: str = "") -> str:
    """Such as `Adjusted for age and sex`, or for one of several analyses `Model 2: with age and sex`."""
    covariates = series(map(analysis.shown, analysis.covariates), MOST_COVARIATES_NAMED)
    if name:
        return f"{name}: with {covariates}" if covariates else f"{name}: no covariates"
    return f"Adjusted for {covariates}" if covariates else "Unadjusted"


def size_text(analysis: Analysis) -> str:
    """Such as `n = 515, 241 cases`."""
    return f"n = {analysis.rows_used:,}" + ("" if analysis.cases is None else f", {counted(analysis.cases, 'case')}")


def adjustments(by_name: Mapping[str, Analysis]) -> Iterator[str]:
    """What each analysis adjusts for, in one sentence if they are alike."""
    if len(alike := set(map(covariates_text, by_name.values()))) == 1:
        yield f"{alike.pop()}."
    else:
        yield from (f"{covariates_text(own, name)}." for name, own in by_name.items())


def about_analysis(analysis: Analysis) -> Iterator[str]:
    """The event or the reference category, the design, and any imputations."""
    if event := analysis.event_text(analysis.shown):
        yield f"A case has {event}."
    elif FAMILIES[analysis.family].has_levels and (levels := analysis.levels.get(analysis.outcome)):
        yield f"Each category of {analysis.shown(analysis.outcome)} is compared with {levels[0]}."
    if analysis.design:
        yield f"Estimates take account of the {series(DESIGN_WORDS[key] for key in analysis.design)}."
    if analysis.imputations:
        yield f"Results are pooled over {analysis.imputations} imputations."


def caveats(name: str, arms: Sequence[Arm]) -> list[str]:
    """Those of one method, with the analyses that they hold for unless that is all."""
    said = {arm.name: series(model.caveats) for arm in arms if (model := arm.outcome.model(name)) and model.caveats}
    if len(said) == len(arms) and len({*said.values()}) == 1:
        return [f"{name}: {next(iter(said.values()))}."]
    return [f"{name}, {where}: {own}." for where, own in said.items()]


def left_out(arm: Arm) -> str:
    """A sentence, if a table cannot hold all the features."""
    total = len(arm.outcome.analysis.features)
    return f"Of {total:,} features, the {MOST_FEATURES} strongest are shown." if total > MOST_FEATURES else ""


def abbreviations(readings: Iterable[Reading]) -> str:
    """What `CI` stands for."""
    kinds = {own.is_posterior for own in readings if own.limits}
    if len(kinds) > 1:
        return "CI, confidence interval or, for a Bayesian method, credible interval."
    return f"CI, {'credible' if True in kinds else 'confidence'} interval."

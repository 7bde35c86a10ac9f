"""The methods section of a paper, written from the resolved spec."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import numpy as np
import xarray as xr

from mixfw.base.wording import counted, series
from mixfw.data.changes import changes
from mixfw.data.prepare.imputation import SMALLEST_SUBGROUP
from mixfw.data.provenance import DESIGN_WORDS, MOST_OUTCOMES_SHOWN, Analysis
from mixfw.engine.description import Groups, Runs
from mixfw.engine.filling_text import imputation_sentences, non_detect_sentences
from mixfw.engine.versions import numerical_versions
from mixfw.plan import OutcomePlan, Plan, PlannedFit
from mixfw.plugin.discoveries import discoveries_sentence
from mixfw.plugin.evalues import RARE
from mixfw.plugin.expressions.wording import in_words
from mixfw.plugin.family import FAMILIES

POOLING_SOURCES = (
    "Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. New York: Wiley.",
    "Barnard J, Rubin DB (1999). Small-sample degrees of freedom with multiple imputation. Biometrika 86, 948-955.",
)
EVALUE_SOURCE = (
    "VanderWeele TJ, Ding P (2017). Sensitivity analysis in observational research: introducing the E-value. "
    "Annals of Internal Medicine 167(4), 268-274."
)
MOST_NAMED = 30
PUBLISHED = "Options that are not stated here had the defaults of the methods' papers and R packages."
FIRTH_SOURCE = "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38."


@dataclass
class MethodsText:
    """Paragraphs, and the sources that they cite by number."""

    paragraphs: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)

    def add(self, sentences: Iterable[str]) -> None:
        """Add a paragraph, unless it has no sentence."""
        if paragraph := " ".join(sentences):
            self.paragraphs.append(paragraph)

    def cite(self, sources: Iterable[str]) -> str:
        """Such as ` [1, 3]`. Sources are numbered as they first occur."""
        cited = list(sources)
        self.references += [source for source in dict.fromkeys(cited) if source not in self.references]
        return f" {sorted({self.references.index(source) + 1 for source in cited})}" if cited else ""


def methods_text(plan: Plan, runs: Runs) -> MethodsText:
    """The data, the columns, each method with its rule, the variants and the software, in the past tense."""
    text = MethodsText()
    text.add([*_sources(plan, text), *_for_each(plan, map(_rows, plan.record.analyses))])
    columns = _for_each(plan, (_columns(outcome, plan, text) for outcome in plan.outcomes))
    text.add([*_outcomes(plan.record.analyses), *columns, *_pooling(plan, text)])
    for place in range(len(plan.outcomes[0].fits)):
        text.add(_method(plan, runs[""], place, text))
    text.add([*_joint(plan, runs[""]), *_evalues(runs[""], text), *_validation(plan), *_variants(plan, runs, text)])
    software = series(f"{name} {version}" for name, version in {**plan.versions, **numerical_versions()}.items())
    published = [PUBLISHED] if plan.resolved_spec["defaults"] == "published" else []
    text.add([*published, f"The analysis ran with {software}, from the random seed {plan.seed}."])
    return text


def _for_each(plan: Plan, by_outcome: Iterable[Iterable[str]]) -> Iterator[str]:
    """What holds for all the outcomes is said once, and the rest of each by name.

    The shared sentences that follow a differing one stand last, since they may build on it.
    """
    said = {own.title: list(sentences) for own, sentences in zip(plan.record.analyses, by_outcome, strict=True)}
    first = next(iter(said.values()))
    common = [sentence for sentence in first if all(sentence in own for own in said.values())]
    opening = list(takewhile(lambda sentence: sentence in common, first))
    yield from opening
    titles_by_rest: dict[str, list[str]] = {}
    for title, sentences in said.items():
        if rest := " ".join(sentence for sentence in sentences if sentence not in common):
            titles_by_rest.setdefault(rest, []).append(title)
    for rest, titles in list(titles_by_rest.items())[:MOST_OUTCOMES_SHOWN]:
        yield f"For {series(titles, MOST_OUTCOMES_SHOWN)}: {rest}"
    if len(titles_by_rest) > MOST_OUTCOMES_SHOWN:
        yield "The other outcomes differ in the same ways, as the stored results record."
    if closing := common[len(opening) :]:
        yield f"For every outcome: {' '.join(closing)}"


def _sources(plan: Plan, text: MethodsText) -> Iterator[str]:
    data, analysis = plan.resolved_spec["data"], plan.outcomes[0].analysis
    labels, rows = analysis.shown, counted(analysis.rows_read, "row")
    if drawn := plan.simulated:
        yield f"The simulator {drawn.simulator.use}{text.cite(drawn.simulator.citations)} drew {rows}."
    else:
        each = f", in each of {analysis.imputations} imputations" if "imputations" in data else ""
        yield f"The data were {rows} from {_file_name(data['path']) if 'path' in data else analysis.source}{each}."
    if joined := [*data.get("join", ()), *([data["features"]] if isinstance(data.get("features"), Mapping) else ())]:
        yield f"They were joined on {data.get('id') or data['cluster']} with {series(map(_file_name, joined))}."
    if isinstance(file := data.get("features"), Mapping):
        limits = {"call rate": file.get("min_call_rate"), "minor allele frequency": file.get("min_maf")}
        if filters := [f"a {what} under {limit:g}" for what, limit in limits.items() if limit]:
            yield f"Markers with {' or '.join(filters)} were dropped."
    if missing := {name: listed for name, listed in data.get("missing", {}).items() if listed}:
        codes = "; ".join(f"{series(map(str, listed))} in {labels(name)}" for name, listed in missing.items())
        yield f"These codes were taken as missing: {codes}."
    if derived := data.get("derive"):
        if "where" in data and re.search(r"\b(std|quartile) *\(", " ".join(derived.values())):
            yield "Derived z-scores and quartiles came from the eligible rows, unless they decided eligibility."
        yield from (f"We derived {labels(name)} as {in_words(own, labels)}." for name, own in derived.items())


def _file_name(file: Any) -> str:
    return PurePath(file["path"] if isinstance(file, Mapping) else file).name


def _rows(analysis: Analysis) -> Iterator[str]:
    complete = analysis.rows_complete
    if analysis.filters:
        kept = (
            f"{in_words(step.condition, analysis.shown)} ({step.rows:,} left"
            + (f"; this was unknown for {step.unknown:,} of those excluded)" if step.unknown else ")")
            for step in analysis.filters
        )
        yield f"We kept the rows where {series(kept)}."
    aside = " A gap in a feature did not count as missing." if analysis.feature_gaps else ""
    aside += " A gap that was imputed did not count as missing." if any(analysis.imputed.values()) else ""
    if dropped := analysis.rows_eligible - complete:
        excluded = counted(dropped, "row")
        yield f"We excluded {excluded} with a missing value in a column used, leaving {complete:,}.{aside}"
    elif any(analysis.imputed.values()):
        yield f"All {complete:,} were analysed, with their gaps imputed."
    else:
        yield f"All {complete:,} were complete in the columns used.{aside}"


def _outcomes(analyses: list[Analysis]) -> Iterator[str]:
    names_by_model: dict[str, list[str]] = {}
    for analysis in analyses:
        labels = analysis.shown
        meaning = f", with {event} as the event" if (event := analysis.event_text(labels)) else ""
        names_by_model.setdefault(FAMILIES[analysis.family].outcome_kind + meaning, []).append(labels(analysis.outcome))
    if analyses[1:]:
        yield f"We analysed {len(analyses)} outcomes in turn, and also held the false discovery rate over them all."
    for model, names in names_by_model.items():
        yield f"We modelled the outcome{'s' if len(names) > 1 else ''} {series(names)} as {model}."


def _columns(outcome: OutcomePlan, plan: Plan, text: MethodsText) -> Iterator[str]:
    analysis, labels, problem = outcome.analysis, outcome.analysis.shown, outcome.prepared[0].problem
    features = analysis.features
    named = f": {series(map(labels, features))}" if len(features) <= MOST_NAMED else ""
    if features:
        yield f"We studied {counted(len(features), 'feature')}{named}."
    if problem.features.holds_calls:
        yield "Any missing genotype call was replaced by its marker's mean."
    yield from _transforms(outcome, text)
    covariates = (
        labels(name) + (f" (reference {analysis.levels[name][0]})" if name in analysis.levels else "")
        for name in analysis.covariates
    )
    yield f"We adjusted for {series(covariates) or 'no covariate'}."
    data = plan.resolved_spec["data"] | ({"entry": problem.entry.name} if problem.entry else {})
    if design := [f"the {words} in {labels(data[key])}" for key, words in DESIGN_WORDS.items() if key in data]:
        unless = ", except where stated below" if any(fit.ignored for fit in outcome.fits) else ""
        yield f"The analysis took account of {series(design)}{unless}."
    yield from filter(None, [problem.sampling.methods_text()])
    in_models = [f"the {words}" for key, words in DESIGN_WORDS.items() if key in data]
    yield from imputation_sentences(outcome, in_models, text.cite)


def _transforms(plan: OutcomePlan, text: MethodsText) -> Iterator[str]:
    analysis, labels = plan.analysis, plan.analysis.shown
    for place, transform in enumerate(each for each in plan.transforms if each.columns):
        columns = transform.columns or []
        targets = "the features" if columns == analysis.features else series(map(labels, columns))
        cited = text.cite(transform.citations)
        labelled = transform.with_inputs({option: labels(name) for option, name in transform.inputs().items()})
        yield f"{'Next, values' if place else 'Values'} of {targets} were {labelled.methods_text()}{cited}."
    yield from non_detect_sentences(plan)


def _pooling(plan: Plan, text: MethodsText) -> Iterator[str]:
    if imputations := max(outcome.analysis.imputations for outcome in plan.outcomes):
        yield (
            f"Each of the {imputations} imputed tables was analysed on its own. Estimates were pooled by Rubin's rules "
            f"with Barnard and Rubin's degrees of freedom{text.cite(POOLING_SOURCES)}, and probabilities and weights "
            "were averaged, before features were selected. Any Wald test of several coefficients was pooled by the "
            "statistic D2, and any other p-value by its median. The counts of rows are the first imputation's, and any "
            "degrees of freedom are stated as they were before pooling."
        )


def _method(plan: Plan, by_outcome: Sequence[Groups], place: int, text: MethodsText) -> Iterator[str]:
    entry = plan.outcomes[0].fits[place].entry
    alias = "" if entry.name == entry.method.use else f" ({entry.method.use})"
    yield f"{entry.name}{alias}{text.cite(entry.method.citations)}."

    def sentences(outcome: OutcomePlan, groups: Groups) -> Iterator[str]:
        if "error" not in (group := groups[entry.name]).attrs and not plan.record.has_many_outcomes:
            yield discoveries_sentence(group.to_dataset(), outcome.analysis.shown)
        yield from _fit(outcome.fits[place], outcome.analysis, group, text)

    yield from _for_each(plan, map(sentences, plan.outcomes, by_outcome))


def _fit(fit: PlannedFit, analysis: Analysis, group: xr.DataTree, text: MethodsText) -> Iterator[str]:
    rule, result, failed = fit.entry.rule, group.variables, "error" in group.attrs
    yield from _worded(lambda: fit.entry.method.methods_text(replace(fit.problem, labels=analysis.shown)))
    if "penalized" in result:
        flags = result["penalized"]
        which = f" of {counted(int(flags.sum()), 'feature')}" if flags.dims == ("feature",) else ""
        yield f"The likelihood{which} had Firth's penalty{text.cite([FIRTH_SOURCE])}, since the data were sparse."
    if fit.ignored:
        yield f"It ignored the {series(DESIGN_WORDS[key] for key in fit.ignored)}."
    if failed or not np.isnan(result["score"].values).all():
        selected_by = rule.describe() if failed else result["selected"].attrs["description"]
        yield f"Features were selected by {selected_by}{text.cite(rule.citations)}."
        yield f"This controls {rule.guarantee()}." if rule.guarantee() else "This convention controls no error rate."
        yield from _worded(lambda: rule.methods_text(fit.entry.method))
    if failed:
        yield "The fit failed, and has no results."
    elif "converged" in result and not result["converged"].all():
        yield "The fit did not converge."


def _worded(words: Callable[[], str | None]) -> Iterator[str]:
    try:
        yield from filter(None, [words()])
    except Exception as error:  # a fault in a plugin's wording must not cost the fitted results
        yield f"Its description could not be worded ({type(error).__name__}: {error})."


def _joint(plan: Plan, by_outcome: Sequence[Groups]) -> Iterator[str]:
    entries = [fit.entry for fit in plan.outcomes[0].fits]
    if models := [entry for entry in entries if any("joint" in groups[entry.name] for groups in by_outcome)]:
        yield (
            "The joint effect is the change in the outcome as every feature moves from its 12.5th to its 87.5th "
            "percentile, with a 95% interval."
        )
    if binned := [entry.name for entry in models if entry.method.capabilities().scores_quantiles]:
        yield f"For {series(binned)}, it compares the quantile groups that hold those percentiles."


def _evalues(by_outcome: Sequence[Groups], text: MethodsText) -> Iterator[str]:
    results = (group for groups in by_outcome for group in groups.values())
    if any("evalue_of" in own.attrs for result in results for own in result.variables.values()):
        yield (
            f"Ratios were given E-values{text.cite([EVALUE_SOURCE])}, for which odds and hazard ratios counted as risk "
            f"ratios where under {RARE:.0%} of the rows had the event, and were otherwise converted."
        )


def _validation(plan: Plan) -> Iterator[str]:
    if validated := plan.validated:
        folds, stated = validated.folds, plan.resolved_spec["validate"]["folds"]
        source = f" given by {stated}" if isinstance(stated, str) else ""
        yield (
            f"Prediction error was the root mean squared error on held-out rows, in {folds[0].max() + 1} folds{source} "
            "that all methods shared, with the features' transforms learnt on the training rows. "
            "The baseline was a regression on the covariates alone."
        )


def _variants(plan: Plan, runs: Runs, text: MethodsText) -> Iterator[str]:
    stated = plan.resolved_spec.get("variants", {})
    if stated:
        listed = series(f"{name} ({changes(plan.record, name)})" for name in stated)
        yield f"The analysis was repeated in {counted(len(stated), 'variant')}: {listed}."
    if any("by" in entry for entry in stated.values()):
        yield "Subgroups kept the transforms and the quantile cuts of the whole sample."
        yield "Any estimates with standard errors were compared between them by Cochran's Q, on Welch's F distribution."
        analyses = (analysis for own in plan.variants.values() for analysis in own.record.analyses)
        if any(analysis.subgroup and analysis.imputed for analysis in analyses):
            yield f"Each subgroup of {SMALLEST_SUBGROUP} rows or more was imputed on its own, if its values sufficed."
        yield from dict.fromkeys(sentence for own in plan.variants.values() for sentence in own.unfitted)
    for name in stated:
        path = next(path for path in plan.variants if path.partition("/")[0] == name)
        for place, entry in enumerate(plan.variants[path].resolved_spec["methods"]):
            if entry not in plan.resolved_spec["methods"]:
                yield f"The variant {name} also used {' '.join(_method(plan.variants[path], runs[path], place, text))}"

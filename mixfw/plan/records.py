"""What a run stores about its own input."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from mixfw.base.errors import InputError, at_key
from mixfw.base.names import select_names
from mixfw.base.wording import listing
from mixfw.data.prepare.non_detects import FEWEST_DETECTED
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.provenance import Analysis, AppliedTransform
from mixfw.data.sources import Origin
from mixfw.data.table import Table
from mixfw.plan.parts import OutcomePlan
from mixfw.plugin.options import FeatureFile, options_of
from mixfw.plugin.problem import DESIGN_KEYS, Problem
from mixfw.plugin.transform import MatrixTransform, Transform
from mixfw.spec.models import DataSpec


def analysis_of(label: str, imputations: Sequence[Prepared], labels: Mapping[str, str]) -> Analysis:
    """The counts are the first imputation's."""
    prepared = imputations[0]
    problem, table = prepared.problem, prepared.table
    named = {column.name: column.levels for column in (problem.outcome, *problem.covariates)}
    levels = {name: list(own) for name, own in {**named, **problem.features.levels}.items() if own}
    if problem.event:
        event = prepared.column(problem.event.name)
        levels[event.name] = list(event.levels or event.as_factor().levels or ())
    warnings = list(dict.fromkeys(message for each in imputations for message in each.warnings))
    if len(sizes := {each.problem.n_rows for each in imputations}) > 1:
        warnings.append(
            f"The imputations keep from {min(sizes):,} to {max(sizes):,} rows. "
            "The flow counts the first's, and Table 1 and `n_obs` give the mean."
        )
    if gaps := problem.features.count_gaps():
        share = gaps / problem.features.values.size
        warnings.append(f"The features have {gaps:,} gaps ({share:.1%}). Each is fitted on the rows that have it.")
    warnings += _about_non_detects(prepared)
    warnings += _about_absent_levels([each.problem for each in imputations])
    return Analysis(
        label=label,
        source=table.source,
        outcome=problem.outcome.name,
        event=problem.event.name if problem.event else None,
        family=str(problem.family),
        features=problem.feature_names,
        covariates=[covariate.name for covariate in problem.covariates],
        levels=levels,
        rows_read=len(table),
        rows_used=problem.n_rows,
        missing=dict(prepared.missing),
        feature_gaps=gaps,
        warnings=warnings,
        flow=prepared.flow,
        non_detects={name: int(own.under.sum()) for name, own in prepared.censored.items()},
        limits={name: ends for name, own in prepared.censored.items() if (ends := own.limit_range())},
        coded=[name for name in prepared.coded if name in named],
        prefilled=list(prepared.prefilled),
        expected=list(prepared.non_detect_model.fitted) if prepared.non_detect_model else [],
        labels=dict(labels),
        imputations=len(imputations) if len(imputations) > 1 else 0,
        imputed=dict.fromkeys(prepared.drawn, 0) | {name: int(rows.sum()) for name, rows in prepared.gaps.items()},
        transforms=[_applied(transform) for transform in prepared.transforms if transform.columns],
        subgroup=list(prepared.level) if prepared.level else None,
        entry=problem.entry.name if problem.entry else None,
        cases=int((problem.event or problem.outcome).values.sum()) if problem.family.has_event else None,
        design=[key for key in DESIGN_KEYS if getattr(problem, key)],
        design_size=problem.sampling.size_text(),
    )


def _applied(transform: Transform) -> AppliedTransform:
    stated = transform.model_dump(exclude_defaults=True, exclude={"columns"})
    options = {option: value for option, value in options_of(transform).items() if option in stated} | {
        **transform.inputs()
    }
    return AppliedTransform(transform.use, transform.columns or [], options, list(transform.inputs()))


def _about_non_detects(prepared: Prepared) -> Iterator[str]:
    if prepared.prefilled:
        piles = listing(f"{name} ({value:g})" for name, value in prepared.prefilled.items())
        yield (
            f"The lowest values of {piles} look like non-detects that a laboratory filled in, and are treated as "
            "non-detects. If they are real, list the feature under `as_measured`."
        )
    if prepared.floors:
        floors = listing(f"{name} ({value:g})" for name, value in prepared.floors.items())
        yield (
            f"Many rows have exactly the lowest value of {floors}, which is taken as measured. If they are "
            "non-detects, that biases the effects: give the transform `lod` a `flag` for them. If they are real, "
            "list the feature under `as_measured`."
        )
    modelled = prepared.non_detect_model.fitted if prepared.non_detect_model else {}
    fixed = [name for name in prepared.wanting_regression if name not in modelled]
    if few := [name for name in fixed if not prepared.censored[name].has_enough_detected]:
        yield (
            f"{listing(few)} has fewer than {FEWEST_DETECTED} distinct detected values, too few for a censored "
            "regression, so its non-detects keep a fixed value. Consider `derive` for whether it was detected."
        )
    if others := [name for name in fixed if name not in few]:
        yield (
            f"{listing(others)} is no feature or covariate, so its non-detects keep a fixed value. "
            "For an outcome this biases the effects, unless the method itself models the censoring."
        )


def _about_absent_levels(imputations: Sequence[Problem]) -> Iterator[str]:
    levels: dict[str, list[tuple[str, ...]]] = {}
    for column in (column for problem in imputations for column in problem.covariates):
        if column.levels:
            levels.setdefault(column.name, []).append(column.levels)
    for name, each in levels.items():
        if len({own[0] for own in each}) > 1:
            raise InputError(
                f"some imputations lack the reference level of {name}, so their coefficients cannot be pooled. "
                "Name a commoner one under `categorical`."
            )
        if rare := sorted(set(chain(*each)) - set(each[0]).intersection(*each)):
            yield f"Some imputations lack the level {listing(rare)} of {name}, so it has no pooled coefficient."


def column_labels(stated: Mapping[str, str], table: Table, in_file: Sequence[str]) -> dict[str, str]:
    """`data.labels` by the names of the columns, with its globs and ranges resolved."""
    names = [*table.names, *in_file]
    labels: dict[str, str] = {}
    for selector, label in stated.items():
        with at_key("labels", selector):
            labels |= dict.fromkeys(select_names([selector], names, table.source), label)
    return labels


def resolved_data(data: DataSpec, origin: Origin, outcomes: Sequence[OutcomePlan], from_frame: bool) -> dict[str, Any]:
    """With its columns by name and its defaults filled in. Keys that state nothing are left out."""
    families = {outcome.analysis.family for outcome in outcomes}
    # Stating a family that was only inferred from the draws would change what the simulator draws.
    is_known = len(families) == 1 and not (origin.simulated and outcomes[0].prepared[0].problem.family.has_levels)
    in_file = outcomes[0].analysis.features if isinstance(data.features, FeatureFile) else None
    transforms = []
    for alike in zip(*(outcome.transforms for outcome in outcomes), strict=True):
        if columns := list(dict.fromkeys(name for step in alike for name in step.columns or ())):
            are_all = columns == in_file or isinstance(alike[0], MatrixTransform)
            transforms.append(alike[0].entry() | {"columns": None if are_all else columns})
    features = list(outcomes[0].prepared[0].features_read or outcomes[0].analysis.features)
    replaced = {"transform", "simulate", *(["path", "sheet"] if from_frame else [])}
    keys = data.model_dump(mode="json", exclude=replaced) | {
        "simulate": origin.simulated and origin.simulated.entry,
        **({} if in_file else {"features": features}),
        "covariates": outcomes[0].analysis.covariates,
        "transform": transforms,
        "family": families.pop() if is_known else data.family,
    }
    return {key: value for key, value in keys.items() if value or key in data.published.keys() & data.model_fields_set}

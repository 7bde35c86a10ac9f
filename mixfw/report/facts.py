"""A plan in a few lines: the columns as resolved, and the rows kept."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from mixfw.base.wording import counted, listing
from mixfw.plan import OutcomePlan, Plan
from mixfw.plugin import Transform
from mixfw.report.flow import rows_used

MOST_NAMED = 30
MOST_LEVELS = 6


def facts(plan: Plan) -> dict[str, list[str]]:
    """One line under each heading where the outcomes agree, else one for each."""
    stated = {outcome.label: _facts(outcome, plan.resolved_spec["data"]) for outcome in plan.outcomes}
    lines = {}
    for heading in next(iter(stated.values())):
        texts = {label: own[heading] for label, own in stated.items()}
        if heading == "Outcome" or len({*texts.values()}) == 1:
            lines[heading] = [text for text in dict.fromkeys(texts.values()) if text]
        else:
            lines[heading] = [f"for {label}: {text or 'none'}" for label, text in texts.items()]
    lines["Variants"] = [listing(map(_variant_rows, plan.variants.items()), MOST_NAMED)] if plan.variants else []
    return {heading: texts for heading, texts in lines.items() if texts}


def transforms_text(plan: OutcomePlan, separator: str = "; ") -> str:
    def applied(transform: Transform) -> str:
        stated = transform.model_dump(exclude_defaults=True, exclude={"columns"})
        options = listing(
            f"{key} {f'{value:g}' if isinstance(value, float) else value}" for key, value in stated.items()
        )
        targets = "the features" if transform.columns == plan.analysis.features else listing(transform.columns or ())
        return f"{transform.use} of {targets}" + (f" ({options})" if options else "")

    return separator.join(applied(transform) for transform in plan.transforms if transform.columns)


def _variant_rows(variant: tuple[str, Plan]) -> str:
    path, plan = variant
    return f"{path} ({listing(dict.fromkeys(f'{own.analysis.rows_used:,}' for own in plan.outcomes))} rows)"


def _facts(plan: OutcomePlan, data: Mapping[str, Any]) -> dict[str, str]:
    analysis, size = plan.analysis, plan.prepared[0].problem.sampling.size_text()

    def described(names: list[str]) -> str:
        levels = analysis.levels
        return listing((f"{n} ({listing(levels[n], MOST_LEVELS)})" if n in levels else n for n in names), MOST_NAMED)

    under_limit = (
        f"{name} {count:,} ({count / analysis.rows_used:.1%})" for name, count in analysis.non_detects.items()
    )
    return {
        "Data": rows_used(analysis),
        "Flow": "; ".join(
            f"{step.name} leaves {step.rows:,}" + (f" (missing for {step.unknown:,})" if step.unknown else "")
            for step in analysis.filters
        ),
        "Missing": listing((f"{name} {count:,}" for name, count in analysis.missing.items()), MOST_NAMED),
        "Non-detects": listing(under_limit, MOST_NAMED),
        "Imputations": f"{analysis.imputations}, each fitted and then pooled" if analysis.imputations else "",
        "Outcome": f"{described([plan.label])}, {analysis.family}"
        + (f", with the event {event}" if (event := analysis.event_text()) else ""),
        "Features": f"{len(analysis.features):,}: {described(analysis.features)}",
        "Truth": _acting(plan.truth) if plan.truth else "",
        "Covariates": described(analysis.covariates) or "none",
        **{key.capitalize(): data.get(key, "") for key in ("weights", "offset")},
        "Cluster": data.get("cluster", "") + (f": {size}" if size and "strata" not in data else ""),
        "Strata": f"{data['strata']}: {size}" if "strata" in data else "",
        "Transforms": transforms_text(plan),
        "Methods": listing(fit.entry.name for fit in plan.fits) or "none",
        "Validation": counted(int(plan.folds[0].max()) + 1, "fold") if plan.folds else "",
    }


def _acting(truth: xr.Dataset) -> str:
    names = truth["feature"].values[truth["truth"].values]
    return f"{listing(names, MOST_NAMED) or 'no feature'} {'act' if len(names) > 1 else 'acts'}"

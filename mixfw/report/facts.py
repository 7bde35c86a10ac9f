"""A run's record in a few lines and tables: the columns as resolved, and the participant flow."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mixfw.base.wording import counted, listing
from mixfw.data.provenance import MOST_OUTCOMES_SHOWN, Analysis, RunRecord
from mixfw.plugin.labels import Labels

MOST_NAMED = 30
MOST_LEVELS = 6


def facts(record: RunRecord) -> dict[str, list[str]]:
    """Lines by their heading: one where the outcomes agree, and else one for each. Columns go by their own names."""
    stated = {analysis.label: _facts(analysis, record.spec["data"], record.model_names) for analysis in record.analyses}
    lines = {}
    for heading in next(iter(stated.values())):
        texts = {label: own[heading] for label, own in stated.items()}
        if heading == "Outcome" or len({*texts.values()}) == 1:
            lines[heading] = [text for text in dict.fromkeys(texts.values()) if text]
        else:
            lines[heading] = [f"for {label}: {text or 'none'}" for label, text in texts.items()]
        if (more := len(lines[heading]) - MOST_OUTCOMES_SHOWN) > 0:
            lines[heading][MOST_OUTCOMES_SHOWN // 2 :] = [f"and {more + MOST_OUTCOMES_SHOWN // 2:,} more outcomes"]
    if record.spec.get("defaults") == "published":
        lines["Defaults"] = ["as published, which may miss their stated error rates"]
    sizes = {path: dict.fromkeys(f"{one.rows_used:,}" for one in own.analyses) for path, own in record.variants.items()}
    if sizes:
        lines["Variants"] = [listing((f"{path} ({listing(rows)} rows)" for path, rows in sizes.items()), MOST_NAMED)]
    return {heading: texts for heading, texts in lines.items() if texts}


def _facts(analysis: Analysis, data: Mapping[str, Any], models: list[str]) -> dict[str, str]:
    def described(names: list[str]) -> str:
        levels = analysis.levels
        return listing((f"{n} ({listing(levels[n], MOST_LEVELS)})" if n in levels else n for n in names), MOST_NAMED)

    rates, imputed = analysis.detection_rates, {name: count for name, count in analysis.imputed.items() if count}
    under_limit = (
        f"{name} {n:,} ({1 - rates[name]:.1%}{', filled by the laboratory' if name in analysis.prefilled else ''})"
        for name, n in analysis.non_detects.items()
    )
    design = {key.capitalize(): data.get(key, "") for key in ("weights", "offset", "cluster", "strata", "matched")}
    if analysis.design_size:
        design[next(key for key in ("Strata", "Cluster", "Matched") if design[key])] += f": {analysis.design_size}"
    acting = analysis.acting or []
    truth = f"{listing(acting, MOST_NAMED) or 'no feature'} {'act' if len(acting) > 1 else 'acts'}"
    return {
        "Data": analysis.rows_text,
        "Files": "; ".join(f"{glob}: {listing(files, len(files))}" for glob, files in analysis.files.items()),
        "Flow": "; ".join(
            f"{step.name} leaves {step.rows:,}" + (f" (missing for {step.unknown:,})" if step.unknown else "")
            for step in analysis.filters
        ),
        "Missing": listing((f"{name} {count:,}" for name, count in analysis.missing.items()), MOST_NAMED),
        "Non-detects": listing(under_limit, MOST_NAMED)
        + ("; fits get their expected values" if analysis.expected else ""),
        "Imputed gaps": listing((f"{name} {count:,}" for name, count in imputed.items()), MOST_NAMED),
        "Imputations": f"{analysis.imputations}, each fitted and then pooled" if analysis.imputations else "",
        "Outcome": f"{described([analysis.label])}, {analysis.family}"
        + (f", with the event {event}" if (event := analysis.event_text()) else "")
        + (f", at risk after {analysis.entry}" if analysis.entry else ""),
        "Features": f"{len(analysis.features):,}: {described(analysis.features)}" if analysis.features else "none",
        "Truth": "" if analysis.acting is None else truth,
        "Covariates": described(analysis.covariates) or "none",
        "Codes": (
            f"{listing(analysis.coded, MOST_NAMED)}: taken as levels; `numeric` keeps a slope" if analysis.coded else ""
        ),
        **design,
        "Transforms": analysis.transforms_text(Labels()),
        "Methods": listing(models) or "none",
        "Validation": counted(analysis.folds, "fold") if analysis.folds else "",
    }


def flow_table(analysis: Analysis) -> pd.DataFrame:
    """The rows that each step of the participant flow left out. Conditions stand as the spec states them."""
    steps = analysis.flow
    left = [analysis.rows_read, *(step.rows for step in steps)]
    conditions = [f"in {analysis.source}", *(step.condition for step in steps)]
    return pd.DataFrame(
        {
            "Step": ["read", *(step.name for step in steps)],
            "Condition": [*conditions[:-1], analysis.subgroup_text or conditions[-1]],
            "Excluded": [0, *(before - step.rows for before, step in zip(left, steps, strict=False))],
            "Of those, condition missing": [0, *(step.unknown for step in steps)],
            "Rows left": left,
        }
    )


def gaps_table(analysis: Analysis) -> pd.DataFrame:
    """The missing values of each column that has any."""
    return pd.DataFrame(
        {"Column": list(map(analysis.shown, analysis.missing)), "Missing": [*analysis.missing.values()]}
    )

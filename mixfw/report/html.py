"""report.html: one file, with no script and nothing fetched from a network."""

import json
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import xarray as xr
import yaml

from mixfw.figures import strongest
from mixfw.report.images import Image
from mixfw.report.summary import MOST_FEATURES, Summary
from mixfw.report.tables import variables_by_dims
from mixfw.results import OUTCOME_SCALE, interval_text

SHOWN_ELSEWHERE = ("score", "sign", "selected")


@dataclass(frozen=True)
class Detail:
    title: str
    headings: list[str]
    meanings: dict[str, str]
    rows: list[list[str]]


def render_html(tree: xr.DataTree, summary: Summary, images: list[Image]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixfw.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    recorded = {key: json.loads(tree.attrs[key]) for key in ("spec", "sha256", "versions")}
    return environment.get_template("report.html").render(
        summary=summary,
        images=images,
        details=lambda outcome, model: _details(outcome.tree.children[model.name].to_dataset()),
        spec=_as_yaml(recorded["spec"]),
        simulate=_as_yaml(recorded["spec"]["data"].get("simulate", {})),
        sha256=recorded["sha256"],
        versions=recorded["versions"],
        outcome_scale=OUTCOME_SCALE,
    )


def _as_yaml(content: Any) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _details(result: xr.Dataset) -> list[Detail]:
    """The method's own variables that run over the features alone, or over the covariates' terms."""
    grouped = variables_by_dims(result)
    result = strongest(result, MOST_FEATURES)
    details = []
    for dim, title in (("feature", "Results by feature"), ("term", "Coefficients")):
        names = [str(name) for name in grouped.get((dim,), []) if name not in SHOWN_ELSEWHERE]
        intervals = [name for name in names if f"{name}_lower" in names]
        folded = {f"{name}_{part}" for name in intervals for part in ("lower", "upper", "se", "sd")}
        if not (names := [name for name in names if name not in folded]):
            continue
        table = result[grouped[dim,]]
        rows = [
            [
                str(label),
                *(interval_text(row, name) if name in intervals else _text(row[name].item()) for name in names),
            ]
            for index, label in enumerate(table[dim].values[:MOST_FEATURES])
            for row in [table.isel({dim: index})]
        ]
        headings = [dim, *(f"{name} (95% interval)" if name in intervals else name for name in names)]
        details.append(Detail(title, headings, {name: result[name].attrs.get("long_name", "") for name in names}, rows))
    return details


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3g}"
    return str(value)

"""report.html: one file, with no script and nothing fetched from a network."""

import json
from base64 import b64encode
from typing import Any

import jinja2
import xarray as xr
import yaml

from mixfw.report.details import details
from mixfw.report.images import Image
from mixfw.report.summary import Summary
from mixfw.results import OUTCOME_SCALE


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mixfw.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    return templates


def render_html(tree: xr.DataTree, summary: Summary, images: list[Image]) -> str:
    recorded = {key: json.loads(tree.attrs[key]) for key in ("spec", "sha256", "versions")}
    return (
        environment()
        .get_template("report.html")
        .render(
            summary=summary,
            images=images,
            details=lambda outcome, model: details(outcome.tree.children[model.name].to_dataset()),
            spec=as_yaml(recorded["spec"]),
            simulate=as_yaml(recorded["spec"]["data"].get("simulate", {})),
            sha256=recorded["sha256"],
            versions=recorded["versions"],
            outcome_scale=OUTCOME_SCALE,
        )
    )


def as_yaml(content: Any) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)

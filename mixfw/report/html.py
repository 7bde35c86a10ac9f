"""report.html: one file, with no script and nothing fetched from a network."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import xarray as xr
import yaml

from mixfw.report.images import Image
from mixfw.report.scores import cell_text
from mixfw.report.tables import CsvTable

MOST_LISTED = 200


@dataclass(frozen=True)
class Page:
    """A report with all that is written beside it."""

    template: str
    """It extends base.html."""
    context: Mapping[str, Any]
    tables: Sequence[CsvTable]
    images: Sequence[Image]
    warnings: Sequence[str] = ()
    failures: Sequence[str] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    """Text files, by their stem."""


def render_html(page: Page, tree: xr.DataTree, names: Mapping[CsvTable | Image | str, str]) -> str:
    """`names` says where each table, figure and text is saved, without its suffix."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixfw.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda content: b64encode(content).decode(), "cell": cell_text, "yaml": _as_yaml}
    environment.globals |= {"page": page, "names": names}
    recorded = {key: json.loads(tree.attrs[key]) for key in ("spec", "sha256", "versions")}
    return environment.get_template(page.template).render(recorded | dict(page.context))


def _as_yaml(content: Any) -> str:
    return yaml.safe_dump(_abridged(content), sort_keys=False, allow_unicode=True, default_flow_style=None)


def _abridged(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _abridged(value) for key, value in content.items()}
    if isinstance(content, list):
        rest = [f"and {len(content) - MOST_LISTED:,} more, in results.nc"] if len(content) > MOST_LISTED else []
        return [*map(_abridged, content[:MOST_LISTED]), *rest]
    return content

"""How a variant departs from the main analysis, in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mixfw.base.wording import as_stated, series
from mixfw.data.provenance import RunRecord
from mixfw.plugin.expressions.wording import in_words
from mixfw.plugin.labels import Labels

MOST_NAMED = 8
LONGEST_VALUE = 160


def changes(main: RunRecord, name: str) -> str:
    """Such as `without the covariate age; only where age > 20`, for the variant of this name."""
    entry, labels = main.spec["variants"][name], main.analyses[0].shown
    data = {**main.spec["data"], "features": main.analyses[0].features, "methods": main.spec["methods"]}
    parts = [part for key, value in entry.items() if key != "transform" for part in _change(key, value, data, labels)]
    follows_columns = ("features" in entry or "outcome" in entry) and _steps(entry) == _steps(data)
    if "transform" in entry and not follows_columns:
        own = next(run for path, run in main.variants.items() if path.partition("/")[0] == name)
        applied, replaced = (run.analyses[0].transforms_text(labels, ", then ") for run in (own, main))
        instead = f", in place of {replaced}" if replaced else ""
        parts.append(f"with {applied}{instead}" if applied else "without transforms")
    return "; ".join(parts) or "the same data"


def _steps(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{**step, "columns": None} for step in data.get("transform", ())]


def _change(key: str, value: Any, main: Mapping[str, Any], labels: Labels) -> Iterator[str]:
    if key in ("covariates", "features") and isinstance(value, list) and value:
        yield from _column_changes(key, value, main.get(key, []), labels)
    elif key == "by":
        yield f"separately for each level of {labels(value)}"
    elif key == "methods":
        yield f"fitted by {series(_with_new_options(entry, main[key]) for entry in value) or 'no method'}"
    elif key in ("where", "derive"):
        new = {name: text for name, text in value.items() if main.get(key, {}).get(name) != text}
        for name, text in new.items():
            yield (
                f"only where {in_words(text, labels)}"
                if key == "where"
                else f"with {labels(name)} as {in_words(text, labels)}"
            )
    elif key == "outcome" and isinstance(value, Mapping):
        yield f"outcome {labels(value['time'])}, with the event in {labels(value['event'])}"
    elif key in ("variance", "sparse"):
        yield f"with {value} {'variances' if key == 'variance' else 'fits of sparse data'}"
    elif key == "impute":
        yield f"with {value} imputations" if value else "on the complete rows, without imputation"
    elif key == "as_measured" and value:
        yield f"with the lowest values of {series(map(labels, value), MOST_NAMED)} taken as measured"
    elif key == "events":
        yield from (f"with the event {labels(name)} = {' or '.join(own)}" for name, own in value.items())
    elif key == "categorical" and value and isinstance(value, list):
        yield f"with {series(map(labels, value), MOST_NAMED)} as categorical"
    elif not value and main.get(key):
        yield f"without {key}"
    elif value and key != "labels":
        yield f"{key} {_brief(labels(value) if isinstance(value, str) else as_stated(value))}"


def _column_changes(role: str, own: Sequence[str], main: Sequence[str], labels: Labels) -> Iterator[str]:
    for wording, listed, others in (("without", main, {*own}), ("also with", own, {*main})):
        if names := [labels(name) for name in listed if name not in others]:
            yield f"{wording} the {role if len(names) > 1 else role[:-1]} {series(names, MOST_NAMED)}"


def _with_new_options(entry: Mapping[str, Any], main: Sequence[Mapping[str, Any]]) -> str:
    """A method's name, with the options in which it differs from the main analysis's method of that name."""
    before = next((own for own in main if own["name"] == entry["name"]), entry)
    changed = [key for key in entry if entry[key] != before.get(key)]
    options = [
        f"no {key}" if entry[key] in (None, {}, []) else f"{key} {_brief(as_stated(entry[key]))}" for key in changed
    ]
    return entry["name"] + (f" with {series(options)}" if options else "")


def _brief(text: str) -> str:
    return text[:LONGEST_VALUE] + ("…" if len(text) > LONGEST_VALUE else "")

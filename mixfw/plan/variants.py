"""Sensitivity analyses: the spec's `data` with some keys replaced."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.plan.analysis import Analyses, Setting
from mixfw.plan.parts import Plan
from mixfw.spec.entries import MethodEntry, method_entries
from mixfw.spec.models import DataSpec, Variant

ADDITIVE_KEYS = ("derive", "where", "events")


def plan_variant(
    name: str, variant: Variant, stated: Mapping[str, Any], main: Analyses, resolved: Mapping[str, Any]
) -> tuple[dict[str, Plan], dict[str, Any]]:
    """Its plans by their path, and its entry in the resolved spec. `stated` and `resolved` are the spec's `data`."""
    changes = variant.changes
    with at_key("variants", name):
        own = DataSpec.parse({**stated, **changes})
        data = own.model_copy(update={key: getattr(main.data, key) | getattr(own, key) for key in ADDITIVE_KEYS})
        entries = _entries(variant, main)
    with _in_variant(name, {*changes, *(["methods"] if variant.methods is not None else [])}):
        used = {column for each in main.prepared.values() for column in each[0].raw}
        analyses = Analyses(
            data,
            entries,
            replace(_setting(main.setting, changes), main_conditions=list(main.data.where)),
            () if "transform" in changes else used,
        )
        if "covariates" not in changes:  # they were chosen for other rows, as `sex` is beside a variant of the men
            analyses.drop_constant_covariates()
        plans = analyses.by(variant.by) if variant.by else {"": analyses.whole()}
    paths = {level: f"{name}/{_group_name(level)}" if level else name for level in plans}
    if len(set(paths.values())) < len(paths):
        raise InputError(f"the levels {listing(plans)} cannot all name a group. Recode them.", "variants", name, "by")
    first = next(iter(plans.values())).resolved_spec
    entry = _differences(first["data"], resolved)
    if variant.by:  # each subgroup has lost the covariates that do not vary in it
        entry |= {"by": variant.by, "covariates": analyses.roles.names["covariates"]}
    if variant.methods is not None:
        entry["methods"] = first["methods"]
    return {paths[level]: plan for level, plan in plans.items()}, entry


def _setting(setting: Setting, changes: Mapping[str, Any]) -> Setting:
    """A variant that names its own table does not take the caller's data frame."""
    return replace(setting, frame=None) if {"path", "simulate"} & {*changes} else setting


def _entries(variant: Variant, main: Analyses) -> Mapping[int, MethodEntry]:
    """A bare name is the spec's own entry of that name, if there is one."""
    if variant.methods is None:
        return main.entries
    known = {entry.name: entry.resolved() for entry in main.entries.values()}
    stated = [known.get(given, given) if isinstance(given, str) else given for given in variant.methods]
    return dict(enumerate(method_entries(stated, main.setting.registry)))


def _group_name(level: str) -> str:
    return level.replace("/", "_") if level.strip(".") else "_" * len(level)


def _differences(own: Mapping[str, Any], main: Mapping[str, Any]) -> dict[str, Any]:
    emptied = {key: DataSpec.model_fields[key].get_default() for key in main if key not in own}
    return {key: value for key, value in own.items() if value != main.get(key)} | emptied


@contextmanager
def _in_variant(name: str, own_keys: set[str]) -> Iterator[None]:
    """Place a refusal at the variant's own key if it has that one, and else name the variant."""
    try:
        yield
    except InputError as error:
        key = error.key[1:] if error.key[:1] == ("data",) else error.key
        if key and key[0] in {*own_keys, "by"}:
            raise InputError(str(error), "variants", name, *key) from None
        remedy = ", which may state `methods` of its own" if key[:1] == ("methods",) else ""
        raise InputError(f"{error} (In the variant {name}{remedy}.)", *error.key) from None

"""Works out what to fit. Every refusal happens here, so `mixfw check` and `mixfw run` cannot disagree."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from mixfw.base.errors import InputError
from mixfw.base.names import spelling
from mixfw.data.assembly.files import Files
from mixfw.plan.analysis import Analyses, Setting
from mixfw.plan.parts import OutcomePlan, Plan, PlannedFit
from mixfw.plan.variants import plan_variant
from mixfw.spec.entries import method_entries
from mixfw.spec.models import DataSpec
from mixfw.spec.registry import Registry
from mixfw.spec.source import Source

__all__ = ["OutcomePlan", "Plan", "PlannedFit", "make_plan"]


def make_plan(source: Source, registry: Registry, frame: pd.DataFrame | None = None) -> Plan:
    """Check a spec against its data, and list the fits. `frame` stands in for `data.path`."""
    with source.located():
        spec = source.spec
        registry = registry.with_defaults(spec.defaults)
        entries = dict(enumerate(method_entries(spec.methods, registry)))
        main = Analyses(spec.data, entries, Setting(spec.seed, Files(source.folder), registry, frame, spec.validation))
        plan = main.whole()
        variants: dict[str, Plan] = {}
        resolved, stated = {}, {**(DataSpec.published if registry.published else {}), **source.document.content["data"]}
        for name, variant in spec.variants.items():
            plans, resolved[name] = plan_variant(name, variant, stated, main, plan.resolved_spec["data"])
            variants |= plans
        plan = replace(
            plan, variants=variants, resolved_spec=plan.resolved_spec | ({"variants": resolved} if resolved else {})
        )
        if spec.tables:
            plan = replace(plan, resolved_spec=plan.resolved_spec | {"tables": spec.tables.model_dump()})
        _refuse_idle_events(spec.data.events, plan)
        if spec.validation and not plan.validated:
            family = plan.outcomes[0].analysis.family
            family = "matched" if spec.data.matched else family
            raise InputError(f"a {family} outcome has no single value to predict. Remove `validate`.", "validate")
    return plan


def _refuse_idle_events(stated: Iterable[str], plan: Plan) -> None:
    analyses = [outcome.analysis for own in (plan, *plan.variants.values()) for outcome in own.outcomes]
    columns = [analysis.event or analysis.outcome for analysis in analyses]
    for name in stated:
        if spelling(name, list({*columns})) not in columns:
            raise InputError(
                f"{name} is neither an outcome nor an outcome's `event`. Remove it.", "data", "events", name
            )

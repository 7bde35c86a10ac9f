"""One method's problems, and the refusals that the core makes on its behalf."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mixfw.base.errors import InputError, at_key
from mixfw.base.wording import listing
from mixfw.data.assembly.files import Files
from mixfw.data.prepare.inputs import Inputs, with_columns, with_new_rows
from mixfw.data.prepare.other_rows import unobserved_rows
from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.arrays import Ints
from mixfw.plan.parts import PlannedFit
from mixfw.plugin import DataRule, RefitRule
from mixfw.plugin.problem import DESIGN_KEYS, DesignKey, Problem, key_in_spec
from mixfw.spec.entries import MethodEntry
from mixfw.spec.registry import naming_plugin_on_error


def checked_fit(entry: MethodEntry, imputations: Sequence[Prepared], inputs: Inputs, files: Files) -> PlannedFit:
    """The method's problem in each imputation, once the core, the method and its rule have all accepted it."""
    ignored = tuple(key for key in entry.ignore if getattr(imputations[0].problem, key) is not None)
    if "cluster" in ignored and imputations[0].strata and "strata" not in ignored:
        raise InputError("a survey's strata are made of its clusters. Ignore `strata` too, or neither.", "ignore")
    if len(imputations) > 1 and isinstance(entry.rule, RefitRule):
        raise InputError(
            f"the rule {entry.rule.use} refits one table, and has no way to pool imputations. Choose another rule.",
            "select",
        )
    if entry.method.capabilities().one_at_a_time:
        imputations = [prepared.for_one_at_a_time for prepared in imputations]
    problems, warnings = [], []
    for prepared in imputations:
        problem = _without(with_columns(prepared, inputs), ignored)
        _refuse_beyond_capabilities(entry, problem)
        problem = with_new_rows(problem, prepared, inputs, files)
        if entry.method.capabilities().unobserved_rows:
            unobserved, found = unobserved_rows(prepared, inputs.features, inputs.named)
            problem = replace(problem, unobserved=unobserved)
            warnings += found
        with naming_plugin_on_error(entry.method):
            entry.method.check(problem)
        with at_key("select"), naming_plugin_on_error(entry.rule):
            entry.rule.check(entry.method, problem)
        problems.append(problem)
    if len(problems) > 1:
        lowest, highest = np.stack([problem.features.ends() for problem in problems], axis=1)
        common = np.array([lowest.max(axis=0), highest.min(axis=0)])
        problems = [replace(problem, common_range=common) for problem in problems]
    splits = [partial(_learnt_on, prepared, inputs, ignored, files) for prepared in imputations]
    return PlannedFit(entry, problems, splits, ignored, warnings)


def _learnt_on(
    prepared: Prepared, inputs: Inputs, ignored: Sequence[DesignKey], files: Files, training: Ints
) -> Problem:
    learnt = prepared.learnt_on(training)
    return with_new_rows(_without(with_columns(learnt, inputs), ignored), learnt, inputs, files, refit=True)


def _without(problem: Problem, keys: Sequence[DesignKey]) -> Problem:
    removed: dict[str, Any] = dict.fromkeys(keys)
    return replace(problem, **removed)


def _refuse_beyond_capabilities(entry: MethodEntry, problem: Problem) -> None:
    use, can = entry.method.use, entry.method.capabilities()
    if problem.family not in can.families:
        raise InputError(
            f"{use} cannot fit the family {problem.family} of {problem.outcome.name}; it fits "
            f"{listing(can.families)}. Remove the method, or {problem.family.remedy(can.families)}."
        )
    if beyond := [key for key in DESIGN_KEYS if getattr(problem, key) and key not in can.honours]:
        raise InputError(
            f"{use} cannot honour {' or '.join(f'`{key_in_spec(key)}`' for key in beyond)}. "
            f"Remove the method, or add `ignore: [{listing(beyond)}]` to its entry to fit without."
        )
    if problem.offset and not problem.family.takes_offset:
        raise InputError(
            f"a {problem.family} fit has no place for `data.offset`. Remove it, or add `ignore: [offset]`."
        )
    if can.most_features and len(problem.features) > can.most_features:
        raise InputError(
            f"{use} takes up to {can.most_features:,} features, and there are {len(problem.features):,}. "
            "List fewer, or choose a method that is made for many."
        )
    if can.features_respond and isinstance(entry.rule, DataRule) and problem.features.count_gaps():
        raise InputError(f"the rule {entry.rule.use} needs features without gaps. Choose another rule.", "select")
    factors = list(problem.features.levels.items())
    if factors and not can.factor_features:
        raise InputError(
            f"{use} needs numeric features, but {factors[0][0]} has the levels "
            f"{listing(factors[0][1])}. Move it from `features` to `covariates`."
        )
    if not can.constant_features and (constant := np.array(problem.feature_names)[problem.features.constant()]).size:
        raise InputError(
            f"{use} cannot use a constant feature, and {listing(constant)} has one value in all the rows "
            "used. Remove it from `features`."
        )

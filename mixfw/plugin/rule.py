"""Selection rules."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np
import xarray as xr
from pydantic import PlainSerializer

from mixfw.base.errors import InputError, at_key
from mixfw.numerics.arrays import Bools, Ints
from mixfw.plugin.context import Context
from mixfw.plugin.discoveries import Claim
from mixfw.plugin.method import Method
from mixfw.plugin.options import Plugin
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import MEANINGS, ScoreKind, Variables, conform, variable

_AS_ENTRY = PlainSerializer(lambda rule: rule.entry() if isinstance(rule, Plugin) else rule)
NestedRule = Annotated[Any, _AS_ENTRY]
"""An option that states another rule. The core replaces the entry by that rule, and None by the method's own."""


@dataclass(frozen=True)
class Selection:
    """What a rule chose: a flag for each feature, and its cut on the score."""

    selected: Bools
    threshold: float
    """NaN where the rule has no single cut on the score."""
    variables: Variables = field(default_factory=dict)
    """To store beside `selected`, under names that no method uses, such as `selection_p`.

    One over the features may give a `note`, such as `p`, a `note_format`, such as `.2g`, and a `note_if_selected`.
    Its values then stand under the scores in the comparison, and its `label` explains them.
    """
    description: str | None = None
    """In place of the rule's own, where this result made it select otherwise."""
    signal: Ints | None = None
    """For each feature, the number of its discovery, or 0. Default: each selected feature is one discovery."""

    @classmethod
    def of(cls, signal: Ints, variables: Variables | None = None, description: str | None = None) -> Self:
        """From numbered discoveries, some of which may be sets. A feature that is a discovery alone is selected."""
        return cls((signal > 0) & (np.bincount(signal)[signal] == 1), np.nan, variables or {}, description, signal)


@dataclass(frozen=True)
class Fitted:
    """A method's result, with all that it came from."""

    method: Method
    problems: Sequence[Problem]
    """One for each imputation, or else just one."""
    group: xr.DataTree
    """The result, pooled over any imputations, with its children such as `posterior`."""

    @cached_property
    def result(self) -> xr.Dataset:
        """The result without its children."""
        return self.group.to_dataset()


class Rule(Plugin):
    """A way to choose features from a method's result. Its fields are its options.

    A rule must name itself in `use`, and define `select` and `describe`.
    """

    kinds: ClassVar[tuple[ScoreKind, ...]] = get_args(ScoreKind)
    """The kinds of score that it fits."""
    methods: ClassVar[tuple[str, ...] | None] = None
    """The methods that it fits, if it needs more of a result than the score."""
    claim: ClassVar[Claim | None] = None
    """`acts` if it selects the features that act, given the others. Default: the claim in the method's capabilities."""

    @abstractmethod
    def select(self, result: xr.Dataset) -> Selection:
        """Choose from the result's `score`, which is NaN for a feature that may not be selected."""

    @abstractmethod
    def describe(self) -> str:
        """What it selects, in a few words."""

    def guarantee(self) -> str | None:
        """The error rate that it controls, if any."""
        return None

    def methods_text(self, method: Method) -> str | None:
        """What a paper must say of it beyond `describe`, in the past tense."""
        return None

    def caution(self) -> str | None:
        """A warning to give wherever it is used."""
        return None

    def check(self, method: Method, problem: Problem) -> None:
        """Raise `InputError(message, option)` for what it cannot do. Runs before any method starts."""

    def cost(self, problem: Problem) -> str | None:
        """A sentence on the work that it adds to the fit, shown before the run."""
        return None

    def applied_to(self, result: xr.Dataset) -> Selection:
        """What `select` makes of the features that may be selected at all."""
        allowed = selectable(result)
        selection = self.select(result if allowed.all() else result.assign(score=result["score"].where(allowed)))
        return replace(selection, selected=selection.selected & allowed)

    def select_from(self, fitted: Fitted, ctx: Context) -> Selection:
        """Choose in a run. Only a `DataRule` needs more there than the result."""
        return self.applied_to(fitted.result)

    def with_nested(self, create: Callable[[Any], "Rule"]) -> Self:
        """With the entry of each `NestedRule` option replaced by the rule that `create` makes of it."""
        rules = {}
        for option, declared in type(self).model_fields.items():
            if _AS_ENTRY in declared.metadata:
                with at_key(option):
                    rules[option] = rule = create(getattr(self, option))
                    if isinstance(rule, RefitRule):
                        raise InputError(f"the rule {rule.use} refits, so it cannot stand in {self.use}. Name another.")
        return self.model_copy(update=rules)


class DataRule(Rule):
    """A rule that reads the data too, so that a stored result is not enough for it."""

    @abstractmethod
    def select_from(self, fitted: Fitted, ctx: Context) -> Selection:
        """Choose, among the features that are `selectable` in `fitted.result`."""

    def select(self, result: xr.Dataset) -> Selection:
        raise InputError(
            f"the rule {self.use} needs the data, and a result does not hold them. "
            f"State it as the method's `select` in a spec, or call mixfw.fit(..., select={self.use!r})."
        )


class RefitRule(DataRule):
    """A rule that fits the method again. It takes no imputations, and its choice is cached as a fit is."""

    @abstractmethod
    def select_by_refits(self, result: xr.Dataset, method: Method, problem: Problem, ctx: Context) -> Selection:
        """Choose, with `method` and `problem` at hand for further fits."""

    def select_from(self, fitted: Fitted, ctx: Context) -> Selection:
        return self.select_by_refits(fitted.result, fitted.method, fitted.problems[0], ctx)


def selectable(result: xr.Dataset) -> Bools:
    """The features that have a score, less any that the method set aside by a false `tested`."""
    return ~np.isnan(result.variables["score"].values) & np.asarray(result.variables.get("tested", True), dtype=bool)


def fit_for_rule(method: Method, problem: Problem, ctx: Context) -> xr.DataTree:
    """A method's result as a rule is given it: checked, with the score's kind and `n_obs`."""
    returned = method.fit(problem, ctx)
    result = returned.to_dataset() if isinstance(returned, xr.DataTree) else returned
    conform(result, problem.feature_names)
    if "n_obs" not in result:
        result = result.assign(n_obs=variable((), problem.n_rows, MEANINGS["n_obs"]))
    group = xr.DataTree(result, returned.children if isinstance(returned, xr.DataTree) else {})
    able = method.capabilities()
    group.variables["score"].attrs |= {"kind": able.score_kind, "claim": able.claim, "scope": able.scope}
    return group

"""Selection rules for any method."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_rules.cuts import EqualWeight, Fdr, Fixed, Nonzero, Top
from mixfw_rules.discoveries import Conditional, CredibleSets
from mixfw_rules.permutation import Permutation
from mixfw_rules.stability import Stability


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The plugins that this package offers."""
    return [Fixed, Top, Nonzero, EqualWeight, Fdr, Conditional, CredibleSets, Permutation, Stability]

"""Variational Bayesian genome-wide regression (Onogi and Iwata, 2016)."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_vigor.method import Vigor


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """Offer the method `vigor`."""
    return [Vigor]

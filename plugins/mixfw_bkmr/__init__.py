"""Bayesian kernel machine regression (Bobb and others, 2015)."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_bkmr.method import Bkmr, DynamicPip


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The method and the selection rule that this package offers."""
    return [Bkmr, DynamicPip]

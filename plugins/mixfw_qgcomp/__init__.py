"""Quantile g-computation (Keil and others, 2020)."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_qgcomp.method import Qgcomp


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The plugins that this package offers."""
    return [Qgcomp]

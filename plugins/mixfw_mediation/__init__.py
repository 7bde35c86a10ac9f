"""Mediation: how much of a mixture's effect runs through another variable."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_mediation.method import Mediation


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The method `mediation`."""
    return [Mediation]

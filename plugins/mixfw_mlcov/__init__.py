"""Covariate screening for population PK parameters (Rebai and others, 2024)."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_mlcov.method import Mlcov, Votes


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The method and the selection rule that this package offers."""
    return [Mlcov, Votes]

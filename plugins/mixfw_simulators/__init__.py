"""Simulators: tables drawn from a stated distribution or after a real table, with outcomes whose truth is known."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_simulators.copula import Gamma, Normal
from mixfw_simulators.omics import GeneExpression, Genotypes
from mixfw_simulators.pk import Pk
from mixfw_simulators.real_tables import Resample


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The plugins that this package offers."""
    return [Normal, Gamma, Resample, Genotypes, GeneExpression, Pk]

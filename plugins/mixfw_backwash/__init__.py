"""BACKWASH and MOUTHWASH (Gerard and Stephens, 2020), and what the author of a factor analysis needs."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_backwash.method import Backwash, Mouthwash
from mixfw_backwash.model.factors import FactorAnalysis, check_factor_analysis, pca

__all__ = ["FactorAnalysis", "check_factor_analysis", "pca"]


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """Offer the methods `backwash` and `mouthwash`."""
    return [Backwash, Mouthwash]


@hookimpl
def mixfw_factor_analyses() -> dict[str, FactorAnalysis]:
    """Offer the factor analysis `pca`."""
    return {"pca": pca}

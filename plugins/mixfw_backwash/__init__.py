"""Omics: BACKWASH, MOUTHWASH, the moderated t test, log counts per million, and the means to add a factor analysis."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_backwash.log_cpm import LogCpm
from mixfw_backwash.method import Backwash, Mouthwash
from mixfw_backwash.model.factors import FactorAnalysis, check_factor_analysis, pca
from mixfw_backwash.moderated_t import ModeratedT

__all__ = ["FactorAnalysis", "check_factor_analysis", "pca"]


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """Offer the methods `backwash`, `mouthwash` and `moderated_t`, and the transform `log_cpm`."""
    return [Backwash, Mouthwash, ModeratedT, LogCpm]


@hookimpl
def mixfw_factor_analyses() -> dict[str, FactorAnalysis]:
    """Offer the factor analysis `pca`."""
    return {"pca": pca}

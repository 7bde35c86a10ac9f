"""Weighted quantile sum regression (Carrico and others, 2015), with its Bayesian and lagged forms."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_wqs.method.bwqs import Bwqs
from mixfw_wqs.method.lwqs import Lwqs
from mixfw_wqs.method.wqs import Wqs


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The methods `wqs`, `bwqs` and `lwqs`."""
    return [Wqs, Bwqs, Lwqs]

"""Weighted quantile sum regression (Carrico and others, 2015)."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_wqs.method import Wqs


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    return [Wqs]

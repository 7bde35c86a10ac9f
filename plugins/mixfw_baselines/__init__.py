"""The baselines that stand beside the mixture methods: one regression per feature, and the elastic net."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_baselines.method import ElasticNet
from mixfw_baselines.single.method import Single


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    """The methods `single` and `elastic_net`."""
    return [Single, ElasticNet]

"""The baselines that stand beside the mixture methods: one regression per feature, and the elastic net."""

from mixfw.plugin import Plugin, hookimpl
from mixfw_baselines.elastic_net import ElasticNet
from mixfw_baselines.single import Single


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    return [Single, ElasticNet]

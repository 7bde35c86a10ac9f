"""What all plugins share."""

from abc import ABC
from typing import Any, ClassVar

from mixfw.options import Options


class Plugin(Options, ABC):
    use: ClassVar[str]
    """The name that a spec calls it by."""
    citations: ClassVar[tuple[str, ...]] = ()
    """Its sources, each as a paper would list it."""

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]

    def entry(self) -> dict[str, Any]:
        """As a spec would state it, with every default filled in."""
        return {"use": self.use, **options_of(self)}


def options_of(plugin: Plugin) -> dict[str, Any]:
    """As JSON holds them. A function, or the like, stands by its name."""
    return plugin.model_dump(mode="json", fallback=lambda value: getattr(value, "__name__", type(value).__name__))

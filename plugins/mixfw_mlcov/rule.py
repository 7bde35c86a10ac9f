"""The vote as a selection rule, for folds whose number only the data know."""

from typing import ClassVar

import xarray as xr
from pydantic import Field

from mixfw.plugin import Rule, Selection
from mixfw.plugin.results import ScoreKind


class Votes(Rule):
    """Selects the features that enough of mlcov's folds vote for."""

    use = "votes"
    kinds: ClassVar[tuple[ScoreKind, ...]] = ("vote_share",)
    methods = ("mlcov",)

    min_votes: int = Field(default=2, ge=1)
    """The votes that a feature needs."""

    def select(self, result: xr.Dataset) -> Selection:
        threshold = self.min_votes / result.sizes["fold"]
        return Selection(result["score"].values >= threshold, threshold)

    def describe(self) -> str:
        return f"the votes of at least {self.min_votes} of the folds"

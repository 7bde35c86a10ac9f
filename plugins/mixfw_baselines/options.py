"""The options of `elastic_net`."""

from typing import Annotated, Literal

from pydantic import Field

from mixfw.plugin import Options, folds_or_column

FEWEST_FOLDS = 3


class ElasticNetOptions(Options):
    """The options of `elastic_net`."""

    mixing: float = Field(default=0.5, ge=0.01, le=1)
    """The lasso's share of the penalty: 1 is the lasso, and less keeps correlated features together."""
    penalty: Literal["min", "one_se"] | Annotated[float, Field(gt=0)] = "min"
    """`min` has the least cross-validated deviance, and `one_se` is the largest within its error. Or a number."""
    folds: Annotated[int | str, folds_or_column(FEWEST_FOLDS)] = 10
    """The number of folds that choose the penalty, or a column of fold labels."""

"""The baselines' words: citations, methods paragraphs, findings and warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import (
    Context,
    FitError,
    listing,
)
from mixfw_baselines.model.scan import COLLINEAR, CONSTANT, FITTED, NO_MAXIMUM, Effects

FAULTS = {
    CONSTANT: "constant in the rows used",
    COLLINEAR: "given exactly by the covariates",
    NO_MAXIMUM: "separating or giving the outcome, so that the likelihood has no maximum",
}


def report_failures(effects: Effects, names: list[str], ctx: Context) -> None:
    failed = {fault: np.flatnonzero(effects.status == status) for status, fault in FAULTS.items()}
    causes = "; ".join(
        f"{len(which)} {fault} ({listing(names[index] for index in which)})"
        for fault, which in failed.items()
        if which.size
    )
    if (count := np.count_nonzero(effects.status != FITTED)) == len(names):
        raise FitError(f"no feature has an estimate: {causes}. Choose other features or covariates.")
    if count:
        ctx.warn(f"There is no estimate for {count} of the {len(names)} features: {causes}.")


def findings(result: xr.Dataset) -> Iterator[str]:
    kept, total = int((result["score"] > 0).sum()), result.sizes["feature"]
    if "imputation" in result.dims:
        yield f"Each imputation had its own penalty. Of the {total} features, {kept} were kept in at least one."
    else:
        yield f"At the penalty {float(result['penalty']):.3g}, {kept} of the {total} features are kept."
    if kept:
        yield "Their coefficients are shrunk toward 0, and have no intervals."

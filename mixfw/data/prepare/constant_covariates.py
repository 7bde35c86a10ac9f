"""Leaves out, with a warning, the covariates that cannot be adjusted for because they do not vary."""

from dataclasses import replace

import numpy as np

from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.matched import within_sets


def without_constant_covariates(prepared: Prepared) -> Prepared:
    """Without the covariates that have one value in all the rows."""
    constant = [name for name in prepared.roles.names["covariates"] if np.ptp(prepared.column(name).values) == 0]
    warnings = [f"{name} has one value here, so it is no covariate." for name in constant]
    return replace(prepared.without_covariates(constant), warnings=prepared.warnings + warnings)


def within_matched_sets(prepared: Prepared) -> Prepared:
    """Without the covariates that the sets were matched on, which the sets adjust for already."""
    if not (matched := prepared.matched):
        return prepared
    sets, covariates = matched.values.astype(int), prepared.roles.names["covariates"]
    shared = [name for name in covariates if not within_sets(prepared.column(name).values[:, None], sets).any()]
    warnings = [
        f"{name} has one value in each matched set, which adjusts for it, so it is no covariate." for name in shared
    ]
    outcome, *event = map(prepared.column, prepared.roles.names["outcome"])
    if not event and len(np.unique(outcome.values)) == 2:
        differing = np.unique(sets[within_sets(outcome.values[:, None], sets)[:, 0] != 0])
        if alike := (total := len(np.unique(sets))) - len(differing):
            warnings.append(
                f"In {alike:,} of the {total:,} matched sets, {outcome.name} is the same in all the rows used. "
                "Those sets add no evidence."
            )
    return replace(prepared.without_covariates(shared), warnings=prepared.warnings + warnings)

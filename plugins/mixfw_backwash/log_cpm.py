"""The transform of counts of reads."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Block, InputError
from mixfw.plugin.transform import MatrixTransform
from mixfw_backwash.model.depth import effective_depths, has_enough_counts, log_counts_per_million, looks_logged

TALLIES = (
    *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
)
"""The lines in which HTSeq and STAR count the reads that belong to no gene."""


class LogCpm(MatrixTransform):
    """For counts of reads: drops the rare features, scales the samples by TMM, and takes log2 counts per million."""

    use = "log_cpm"
    citations = (
        "Robinson MD, Oshlack A (2010). A scaling normalization method for differential expression analysis of RNA-seq "
        "data. Genome Biology 11, R25.",
        "Chen Y, Lun ATL, Smyth GK (2016). From reads to genes to pathways: differential expression analysis of "
        "RNA-Seq experiments using Rsubread and the edgeR quasi-likelihood pipeline. F1000Research 5, 1438.",
    )

    min_count: NonNegativeFloat = 10
    """A feature stays if it has so many reads, at the median depth, in as many samples as the smallest group has."""
    prior_count: PositiveFloat = 2
    """Added to each count of a sample of average depth, before the logarithm."""

    def apply(self, features: Block, design: Floats) -> Block:
        features = features.pick(np.flatnonzero(~np.isin(features.names, TALLIES)))
        counts = features.numbers().T
        if (counts < 0).any() or looks_logged(counts):
            raise InputError(
                f"{self.use} needs raw counts, but the features run from {np.nanmin(counts):g} to "
                f"{np.nanmax(counts):g}, as logarithms do. Give the counts, or remove {self.use}."
            )
        _refuse_empty_samples(counts, "")
        if not (kept := np.flatnonzero(has_enough_counts(counts, design, self.min_count))).size:
            raise InputError(f"no feature has {self.min_count:g} reads in enough samples. Lower it.", "min_count")
        counts = counts[:, kept]
        _refuse_empty_samples(counts, " in the features that `min_count` keeps")
        levels = log_counts_per_million(counts, effective_depths(counts), self.prior_count)
        return Block([features.names[at] for at in kept.tolist()], np.ascontiguousarray(levels.T))

    def remedy(self) -> str:
        return f"The others have too few reads for `min_count: {self.min_count:g}`, or count reads outside any gene."

    def methods_text(self) -> str:
        return (
            f"log2 counts per million with a prior count of {self.prior_count:g}, after we dropped the features "
            f"without {self.min_count:g} reads in enough samples and scaled the library sizes by the trimmed mean of "
            "M values"
        )


def _refuse_empty_samples(counts: Floats, where: str) -> None:
    if (empty := np.flatnonzero(np.nansum(counts, axis=1) == 0)).size:
        raise InputError(
            f"{empty.size} of the samples used, the first being number {empty[0] + 1}, have no read{where}. "
            "Leave them out with `where`."
        )

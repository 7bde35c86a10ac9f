"""Genotypes in the Variant Call Format, read by htslib through cyvcf2."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfw.base.errors import InputError
from mixfw.data.readers.genotypes import UNNAMED, Marker
from mixfw.numerics.arrays import Ints
from mixfw.plugin.blocks import MISSING_CALL

NO_ALLELE, NO_SECOND_COPY = -1, -2
"""cyvcf2's codes for a missing allele, and for the place that a haploid call leaves empty."""
SILENT = 0


class Vcf:
    """A VCF or BCF file, plain or compressed. Its header is read at once, and its calls on request."""

    def __init__(self, path: Path) -> None:
        try:
            from cyvcf2 import cyvcf2
        except ImportError:
            raise InputError(
                f"{path.name} needs cyvcf2, which does not run on Windows. Convert it with `plink2 --make-bed`."
            ) from None
        cyvcf2.set_htslib_log_level(SILENT)
        self._name = path.name
        try:
            self._file = cyvcf2.VCF(str(path.absolute()))
        except Exception:  # cyvcf2 raises no narrower class
            raise InputError(
                f"{path.name} has no sound VCF header. It must be ASCII or UTF-8 text without a byte order mark, open "
                "with ##fileformat, and name each sample once in a #CHROM line of tabs."
            ) from None
        self.ids = np.array(self._file.samples, dtype=np.str_)
        if not self.ids.size:
            raise InputError(f"{path.name} lists sites, but no sample. Give the file that holds the genotypes.")

    def markers(self, rows: Ints) -> Iterator[Marker]:
        """Each ALT allele's count in these samples. A haploid call counts twice, as in PLINK."""
        for site in self._sites():
            alleles = self._alleles(site)[rows]
            missing, name = (alleles == NO_ALLELE).any(axis=1), site.ID or UNNAMED
            for number, allele in enumerate(site.ALT or [UNNAMED], start=1):
                calls = np.where(missing, MISSING_CALL, (alleles == number).sum(axis=1)).astype(np.int8)
                yield Marker(name, site.CHROM, site.POS, allele, site.REF, calls)

    def _sites(self) -> Iterator[Any]:
        last = "its header"
        try:
            for site in self._file:
                if not site.CHROM:  # htslib may take a blank line for a site
                    raise ValueError("a blank line")
                last = f"{site.CHROM}:{site.POS}"
                yield site
        except Exception:
            raise InputError(
                f"{self._name} cannot be read after {last}. The next line is blank, cut short or malformed. Correct it."
            ) from None
        finally:
            self._file.close()

    def _alleles(self, site: Any) -> NDArray[np.int16]:
        """(sample, 2): the number of each allele, with 0 for REF."""
        place = f"{site.CHROM}:{site.POS} in {self._name}"
        if "GT" not in site.FORMAT:
            raise InputError(f"{place} has no calls (GT). Call the genotypes, or give dosages as a matrix file.")
        alleles = site.genotype.array()[:, :-1]  # the last column says whether the call is phased
        if alleles.shape[1] > 2:
            raise InputError(f"{place} has polyploid calls. Give their dosages as a matrix file.")
        if alleles.max() > len(site.ALT):
            raise InputError(f"{place} calls an allele that its ALT does not list. Correct the file.")
        return np.where(alleles[:, [0, -1]] == NO_SECOND_COPY, alleles[:, :1], alleles[:, [0, -1]])

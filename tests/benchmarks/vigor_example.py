"""Simulates the breeding trial of specs/vigor_trial.yaml, and with --figures redraws the manual's pictures of it.

    python tests/benchmarks/vigor_example.py [--figures]

Twelve crosses of inbred parents give 25 doubled haploids each. Twenty of each cross are grown at three sites, and five
are only genotyped. The markers m2_40 and m4_85 have large effects, and every other marker has a small one.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import mixfw

ROOT = Path(__file__).parents[2]
CROSSES, SIBS, GROWN, CHROMOSOMES, PER_CHROMOSOME, RECOMBINATION = 12, 25, 20, 5, 120, 0.012
LARGE_EFFECTS = {"m2_40": 0.3, "m4_85": -0.25}
SITES = {"coast": 7.0, "hills": 5.8, "plain": 6.5}
HEADER = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]


def doubled_haploids(rng):
    """(line, marker). In the parents, a marker repeats the allele of the one before it more often than not."""
    shape = (CHROMOSOMES, PER_CHROMOSOME)
    parents = np.cumsum(rng.random((2, CROSSES, *shape)) < rng.choice([0.01, 0.3], shape), axis=-1) % 2
    from_second = rng.random((CROSSES * SIBS, *shape)) < np.r_[0.5, [RECOMBINATION] * (PER_CHROMOSOME - 1)]
    first, second = np.repeat(parents, SIBS, axis=1)
    calls = 2 * np.where(np.cumsum(from_second, axis=-1) % 2, second, first).reshape(CROSSES * SIBS, -1)
    names = [f"m{chromosome + 1}_{place + 1}" for chromosome, place in np.ndindex(shape)]
    return pd.DataFrame(calls, [f"C{cross + 1:02}-{sib + 1:02}" for cross, sib in np.ndindex(CROSSES, SIBS)], names)


def write_vcf(path, calls, rng):
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    lines.append("\t".join([*HEADER, *calls.index]))
    for name, own in calls.items():
        chromosome, place = name[1:].split("_")
        cells = np.where(rng.random(len(own)) < 0.01, "./.", np.where(own, "1/1", "0/0"))
        lines.append("\t".join([chromosome, str(500_000 * int(place)), name, "A", "G", ".", ".", ".", "GT", *cells]))
    path.write_bytes(gzip.compress("\n".join([*lines, ""]).encode(), mtime=0))


def main():
    rng = np.random.default_rng(1)
    calls = doubled_haploids(rng)
    small = calls @ rng.normal(size=calls.shape[1])
    value = 0.35 * (small - small.mean()) / small.std() + calls[[*LARGE_EFFECTS]] @ [*LARGE_EFFECTS.values()]
    is_grown = np.arange(len(calls)) % SIBS < GROWN
    own = value[is_grown] + rng.normal(0, 0.2, is_grown.sum())
    plots = pd.DataFrame([(*line, *site) for line in own.items() for site in SITES.items()])
    harvest = (plots[1] + plots[3] + rng.normal(0, 0.5, len(plots))).round(2)
    table = pd.DataFrame({"line": plots[0], "site": plots[2], "yield": harvest})
    table.to_csv(ROOT / "specs/vigor_plots.csv", index=False)
    write_vcf(ROOT / "specs/vigor_lines.vcf.gz", calls[is_grown], rng)
    write_vcf(ROOT / "specs/vigor_candidates.vcf.gz", calls[~is_grown], rng)
    if "--figures" in sys.argv:
        with tempfile.TemporaryDirectory() as out:
            predicted = mixfw.run(ROOT / "specs/vigor_trial.yaml", out=out, jobs=1)["vigor/new_prediction"]
            for name in ("manhattan", "predictions"):
                picture = Image.open(Path(out, f"figures/vigor_{name}.png")).convert("RGB")
                small = picture.resize(tuple(2 * side // 3 for side in picture.size)).quantize(
                    64, Image.Quantize.FASTOCTREE
                )
                small.save(ROOT / f"docs/images/vigor_{name}.png", optimize=True)
        print(f"The candidates' predictions correlate {predicted.to_series().corr(value):.2f} with their true values.")


if __name__ == "__main__":
    main()

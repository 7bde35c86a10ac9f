"""Remakes the gallery's pictures: runs each example spec into results/, and shrinks one of its figures.

python docs/scripts/gallery.py [SPEC ...]
"""

import sys
from pathlib import Path

from PIL import Image

import mixfw

ROOT = Path(__file__).parents[2]
FIGURES = {
    "metals": "comparison_joint",
    "elastic_net": "elastic_net_path",
    "mediation": "mediation_effects",
    "metabolites": "outcomes_map",
    "rnaseq": "backwash_volcano",
    "vigor_trial": "vigor_manhattan",
    "mlcov": "CL_mlcov_forest",
}
"""For each spec in specs/, the figure that is shown."""
MOST_PIXELS = (720, 720)


def remake(name: str) -> None:
    """Write docs/images/gallery/<name>.png."""
    out = ROOT / "results" / name
    mixfw.run(ROOT / "specs" / f"{name}.yaml", out=out, jobs=1)
    picture = Image.open(out / "figures" / f"{FIGURES[name]}.png").convert("RGB")
    picture.thumbnail(MOST_PIXELS, Image.Resampling.LANCZOS)
    picture.save(ROOT / "docs/images/gallery" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        remake(name)

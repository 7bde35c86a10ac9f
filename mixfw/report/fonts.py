"""The figures' font: DejaVu Sans, cut down to the characters that most figures need.

Each PDF embeds the letters that it uses. To pick them from the whole font takes longer than to draw the figure, and
from this copy a fraction of that. Any other character comes from the whole font.
"""

import io
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import matplotlib
from matplotlib.font_manager import FontEntry, fontManager

FAMILY, WHOLE_FAMILY = "mixfw Sans", "DejaVu Sans"
FILES = {400: "DejaVuSans.ttf", 700: "DejaVuSans-Bold.ttf"}
"""By their weight, among the fonts that come with matplotlib."""
CHARACTERS = [*range(0x20, 0x7F), *range(0xA0, 0x100), *map(ord, "βλμσχψ…≤≥\N{EN DASH}\N{MINUS SIGN}")]


@cache
def families() -> list[str]:
    """For matplotlib's `font.family`. The first call on a machine saves the short fonts in matplotlib's cache."""
    for weight, name in FILES.items():
        short = Path(matplotlib.get_cachedir(), f"mixfw-{len(CHARACTERS)}-{matplotlib.__version__}-{name}")
        if not short.exists():
            content = _shortened(Path(matplotlib.get_data_path(), "fonts", "ttf", name))
            with NamedTemporaryFile(dir=short.parent, delete=False) as file:  # another run may be reading it
                file.write(content)
            Path(file.name).replace(short)
        fontManager.ttflist.append(FontEntry(str(short), name=FAMILY, weight=weight, size="scalable"))
    return [FAMILY, WHOLE_FAMILY]


def _shortened(whole: Path) -> bytes:
    from fontTools import subset

    options = subset.Options(layout_features=[], hinting=False, glyph_names=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    subsetter, font, file = subset.Subsetter(options), subset.load_font(whole, options), io.BytesIO()
    subsetter.populate(unicodes=CHARACTERS)
    subsetter.subset(font)
    font.save(file)
    return file.getvalue()

"""The participant flow: the rows that each step left out."""

import pandas as pd

from mixfw.data.provenance import Analysis
from mixfw.report.labels import Labels


def flow_table(analysis: Analysis) -> pd.DataFrame:
    labels, steps = Labels(analysis.labels), analysis.flow
    left = [analysis.rows_read, *(step.rows for step in steps)]
    return pd.DataFrame(
        {
            "Step": ["read", *(step.name for step in steps)],
            "Condition": [f"in {analysis.source}", *(labels.in_text(step.condition) for step in steps)],
            "Excluded": [0, *(before - step.rows for before, step in zip(left, steps, strict=False))],
            "Of those, condition missing": [0, *(step.unknown for step in steps)],
            "Rows left": left,
        }
    )


def gaps_table(analysis: Analysis) -> pd.DataFrame:
    labels = Labels(analysis.labels)
    return pd.DataFrame({"Column": list(map(labels, analysis.missing)), "Missing": list(analysis.missing.values())})


def rows_used(analysis: Analysis) -> str:
    losses = {
        "not eligible": analysis.rows_read - analysis.rows_eligible,
        "dropped for missing values": analysis.rows_eligible - analysis.rows_complete,
    }
    used = f"{analysis.source}: {analysis.rows_used:,} of {analysis.rows_read:,} rows used"
    return used + "".join(f", {count:,} {why}" for why, count in losses.items() if count)

"""Transforms of all the features at once, which come before those of single columns."""

from dataclasses import replace

import numpy as np

from mixfw.base.errors import at_key
from mixfw.data.prepare.prepared import Prepared
from mixfw.data.prepare.transforms import refuse_levels
from mixfw.plugin.transform import MatrixTransform


def with_matrix_transforms(prepared: Prepared) -> Prepared:
    """With what each `MatrixTransform` gives in place of the features as they were read."""
    for index, transform in enumerate(prepared.transforms):
        if isinstance(transform, MatrixTransform):
            with at_key("transform", index):
                prepared = _transformed(prepared, transform)
    return prepared


def _transformed(prepared: Prepared, transform: MatrixTransform) -> Prepared:
    given, outcome = prepared.block(prepared.features).filled_from(), prepared.raw[prepared.roles.names["outcome"][-1]]
    refuse_levels(transform, given if given.levels else ())
    block = transform.apply(given, np.column_stack([np.ones(len(prepared.rows)), outcome.design]))
    gone = set(given.names).difference(block.names)
    note = f"{transform.use} kept {len(block):,} of the {len(given):,} features. {transform.remedy()}"
    if file := prepared.feature_file:
        prepared = replace(prepared, blocks={**prepared.blocks, file: block})
    else:
        prepared = replace(prepared, raw={**prepared.raw, **{column.name: column for column in block}})
    return replace(
        prepared,
        roles=replace(prepared.roles, names={**prepared.roles.names, "features": list(block.names)}),
        features_read=prepared.features_read or given.names,
        transforms=[
            own.model_copy(update={"columns": [name for name in own.columns or () if name not in gone]})
            for own in prepared.transforms
        ],
        warnings=prepared.warnings + ([note] if gone else []),
    )

"""The stored form of a run: a DataTree in netCDF4, whose structured attributes are JSON."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from mixfw.base.errors import FitError, InputError
from mixfw.data.provenance import Analysis, AppliedTransform, FlowStep, RunRecord, labels_of_outcomes
from mixfw.engine.older_runs import with_all_fields
from mixfw.engine.versions import numerical_versions
from mixfw.plugin.family import Family
from mixfw.plugin.results import OUTCOME

FORMAT_VERSION = 1
FILE_NAME = "results.nc"


def json_attrs(**values: Any) -> dict[str, str]:
    """netCDF attributes hold no mappings, booleans or None. A dataclass is stored as its fields."""
    return {key: json.dumps(value, ensure_ascii=False, default=_fields) for key, value in values.items()}


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def record_attrs(record: RunRecord) -> dict[str, str]:
    """The attributes in which a run, or one of its variants, keeps its record."""
    return json_attrs(spec=record.spec, analyses=record.analyses)


def record_of(run: xr.DataTree) -> RunRecord:
    """The record of a stored run, with its variants, or that of one variant."""
    spec, stored = json.loads(run.attrs["spec"]), json.loads(run.attrs["analyses"])
    labels = labels_of_outcomes([[one["outcome"], *filter(None, [one["event"]])] for one in stored])
    analyses = []
    for one, label in zip(stored, labels, strict=True):
        own = with_all_fields(one, label, spec["data"])
        own["flow"] = [FlowStep(**step) for step in own["flow"]]
        own["transforms"] = [AppliedTransform(**transform) for transform in own["transforms"]]
        analyses.append(Analysis(**own))
    return RunRecord(spec, analyses, {path: record_of(variant) for path, variant in variants_of(run).items()})


def variants_of(run: xr.DataTree) -> dict[str, xr.DataTree]:
    """Each variant's group by its path: the variant's name, and with `by` also the level."""
    found: dict[str, xr.DataTree] = {}
    for name in json.loads(run.attrs["spec"])["variants"] if "variants" in run.children else ():
        variant = run.children["variants"].children[name]
        subgroups = {f"{name}/{level}": group for level, group in variant.children.items()}
        found |= {name: variant} if "analyses" in variant.attrs else subgroups
    return found


def root_attrs(record: RunRecord, sha256: Mapping[str, str], versions: Mapping[str, str]) -> dict[str, Any]:
    """The attributes of a run or a study. `versions` are those of the plugins' packages."""
    provenance = json_attrs(sha256=sha256, versions={**versions, **numerical_versions()})
    return {"format_version": FORMAT_VERSION, **record_attrs(record), **provenance}


def warnings_of(result: xr.DataTree | xr.Dataset) -> list[str]:
    """The warnings that are stored with a group."""
    return json.loads(result.attrs.get("warnings", "[]"))


def make_storable(group: xr.DataTree) -> None:
    """Fail one method now for what would later fail the writing of the whole run. A family becomes its plain name."""
    for node in group.subtree:
        if OUTCOME in {*node.variables, *node.dims} or "layout" in node.attrs:
            raise FitError(f"its result may have no variable or dimension {OUTCOME!r}, and no attribute 'layout'.")
        for name, array in node.variables.items():
            if len(set(array.dims)) < array.ndim:
                raise FitError(f"its variable {name!r} has one dimension twice. Give the second another name.")
            is_text = array.dtype.kind == "O" and all(isinstance(item, str) for item in array.values.flat)
            if "/" in str(name) or not (array.dtype.kind in "biufUM" or is_text):
                raise FitError(f"its variable {name!r} cannot be stored. Use numbers or text, and no '/' in the name.")
        for attrs in (node.attrs, *(array.attrs for array in node.variables.values())):
            if unfit := [key for key, value in attrs.items() if not _is_numbers_or_text(value)]:
                raise FitError(f"its attribute {unfit[0]!r} cannot be stored. Use numbers or text.")
            attrs.update({key: str(value) for key, value in attrs.items() if isinstance(value, Family)})


def _is_numbers_or_text(value: Any) -> bool:
    return isinstance(value, str) or np.asarray(value).dtype.kind in "iufU"


def as_bytes(tree: xr.DataTree) -> bytes:
    """The tree as a netCDF4 file. It is made in memory, since HDF5 does not survive a full disk."""
    content = io.BytesIO()
    with h5py.File(content, "w", track_order=True) as hdf, h5netcdf.File(hdf, "w") as file:
        for node in tree.subtree:
            # With its inherited coordinates written out, a child group such as `posterior` opens on its own.
            node.to_dataset(inherit=True).dump_to_store(_Group(file, hdf, node.path))
    return content.getvalue()


class _Group(H5NetCDFStore):
    """xarray's writer of one group. Its arrays go to h5py, which takes a third of the time that h5netcdf does."""

    def __init__(self, file: h5netcdf.File, hdf: h5py.File, path: str) -> None:
        super().__init__(file, path, mode="w")
        self._hdf, self._path = hdf, path

    def get_parent_dimensions(self) -> dict[str, int]:
        return {}  # each group has dimensions of its own

    def set_variables(self, variables: Mapping[str, xr.Variable], *others: Any, **options: Any) -> None:
        labels = {name: variables[name] for name in self.ds.dimensions if name in variables}
        super().set_variables(labels, *others, **options)  # type: ignore[no-untyped-call]
        group = self._hdf[self._path]
        scales = {dim: group[dim] for dim in self.ds.dimensions}
        for name, variable in variables.items():
            if name not in labels:
                array = group.create_dataset(name, data=_for_hdf(variable.values), track_order=True)
                array.attrs.update(variable.attrs)
                for axis, dim in zip(array.dims, variable.dims, strict=True):
                    axis.attach_scale(scales[dim])


def _for_hdf(values: Any) -> Any:
    return values.astype(h5py.string_dtype()) if values.dtype.kind in "OU" else values


def load(path: Path) -> xr.DataTree:
    """Read a run into memory, from its folder or its file. One of a later format is refused."""
    file = path / FILE_NAME if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"cannot read results from {path}: there is no file {file}. Name the folder that a run wrote.")
    try:
        with xr.open_datatree(file, engine="h5netcdf") as tree:
            tree.load()
    except OSError as error:
        raise InputError(f"cannot read results from {path}: {error}") from None
    if "format_version" not in tree.attrs:
        raise InputError(f"{file} was not written by mixfw.")
    if (version := tree.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{file} has format {version}, and this mixfw reads up to {FORMAT_VERSION}. Upgrade mixfw.")
    return tree

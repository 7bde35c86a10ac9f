"""Results as bytes and back: JSON, followed by the arrays' own bytes. Unlike a pickle, it can run no code."""

import json
from typing import Any

import numpy as np
import xarray as xr

LENGTH_BYTES = 8
KIND = "$"


def pack(value: Any) -> bytes:
    """`value` is what JSON holds, with bytes, arrays, Datasets and DataTrees anywhere in it."""
    body = bytearray()

    def placed(content: bytes) -> list[int]:
        body.extend(content)
        return [len(body) - len(content), len(body)]

    def described(item: Any) -> Any:
        match item:
            case bytes():
                return {KIND: "bytes", "at": placed(item)}
            case np.generic():
                return {KIND: "scalar", "array": np.asarray(item)}
            case np.ndarray() if item.dtype.kind == "O":
                return {KIND: "texts", "items": item.ravel().tolist(), "shape": item.shape}
            case np.ndarray():
                return {KIND: "array", "dtype": item.dtype.str, "shape": item.shape, "at": placed(item.tobytes())}
            case xr.Dataset():
                variables = [(name, own.dims, own.values, [*own.attrs.items()]) for name, own in item.variables.items()]
                return {KIND: "dataset", "all": variables, "coords": [*item.coords], "attrs": [*item.attrs.items()]}
            case xr.DataTree():
                return {KIND: "tree", "dataset": item.to_dataset(inherit=False), "children": [*item.children.items()]}
        raise TypeError(f"a {type(item).__name__} cannot be stored. Use numbers or text.")

    header = json.dumps(value, default=described).encode()
    return b"".join([len(header).to_bytes(LENGTH_BYTES), header, body])


def unpack(packed: bytes) -> Any:
    start = LENGTH_BYTES + int.from_bytes(packed[:LENGTH_BYTES])
    body = memoryview(packed)[start:]

    def restored(item: dict[str, Any]) -> Any:
        match item.get(KIND):
            case "bytes":
                return bytes(body[slice(*item["at"])])
            case "scalar":
                return item["array"][()]
            case "texts":
                return np.array(item["items"], dtype=object).reshape(item["shape"])
            case "array":
                return np.frombuffer(body[slice(*item["at"])], item["dtype"]).reshape(item["shape"]).copy()
            case "dataset":
                variables = {name: (dims, values, dict(attrs)) for name, dims, values, attrs in item["all"]}
                return xr.Dataset(variables, attrs=dict(item["attrs"])).set_coords(item["coords"])
            case "tree":
                return xr.DataTree(item["dataset"], dict(item["children"]))
        return item

    return json.loads(packed[LENGTH_BYTES:start], object_hook=restored)

"""Apache Parquet."""

import io

import pandas as pd
import pyarrow as pa

from mixfw.errors import InputError
from mixfw.readers.frame import table_from_frame
from mixfw.readers.table import Table


def read_parquet(content: bytes, source: str) -> Table:
    try:
        frame = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable", use_threads=False)
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        return table_from_frame(frame, source)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0].removeprefix("Could not open Parquet input source '<Buffer>': ")
        raise InputError(f"{source} cannot be read as Parquet ({cause}). Copy or save it again.") from None

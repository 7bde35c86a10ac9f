"""Writes samples.h5ad, with anndata 0.12."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

anndata.settings.allow_write_nullable_strings = True
counts = np.arange(12).reshape(4, 3) * [1, 0, 5]
obs = pd.DataFrame(
    {
        "group": pd.Categorical(["wt", "ko", None, "ko"], ["wt", "ko"]),
        "age": [3.5, 4, np.nan, 6],
        "litter": pd.array([1, None, 2, 2], "Int64"),
        "passed": [True, False, True, True],
        "note": pd.array(["a", "b", None, "é"], "string"),
    },
    pd.Index(["s1", "s2", "s3", "s4"], object),
)
layers = {"by_column": sparse.csc_matrix(counts + 1), "dense": counts / 2}
var = pd.DataFrame(index=pd.Index(["A", "B", "C"], object, name="gene"))
data = anndata.AnnData(sparse.csr_matrix(counts.astype("float32")), obs, var, layers=layers)
data.write_h5ad("samples.h5ad", convert_strings_to_categoricals=False)

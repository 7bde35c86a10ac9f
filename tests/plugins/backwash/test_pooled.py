import numpy as np
import pandas as pd
import pytest


@pytest.mark.filterwarnings("ignore::mixfw.AnalysisWarning")
def test_factors_are_not_averaged_over_imputations(wash, genes):
    second = genes.assign(age=np.random.default_rng(1).permutation(genes["age"]))
    pooled, first = wash(pd.concat([genes.assign(imp=1), second.assign(imp=2)]), imputations="imp"), wash(genes)
    for name in ("confounders", "loadings"):
        np.testing.assert_allclose(pooled[name], first[name], atol=1e-8)
        assert "unpooled" in pooled[name].attrs

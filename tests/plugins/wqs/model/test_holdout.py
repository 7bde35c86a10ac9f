import numpy as np

from mixfw_wqs.model.holdout import RandomSplit


def test_random_splits_keep_clusters_whole_and_cells_balanced():
    rng, cluster = np.random.default_rng(0), np.arange(200) // 2
    rare = np.arange(200) % 20 == 0
    for _ in range(20):
        training = RandomSplit(0.4, rare[:, None], cluster).draw(rng)
        assert (training[::2] == training[1::2]).all()
        assert (training.sum(), training[rare].sum()) == (80, 4)

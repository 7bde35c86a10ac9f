"""BKMR written straight from its formulas, with n by n matrices: the oracle for the fast code."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaln


def kernel(first, second, r):
    return np.exp(-cdist(first * np.sqrt(r), second * np.sqrt(r), "sqeuclidean"))


class DenseModel:
    def __init__(self, features, design, outcome, r, lambda_h):
        self.features, self.r, self.lambda_h = features, r, lambda_h
        n, p = design.shape
        covariance = np.eye(n) + lambda_h * kernel(features, features, r)
        inverse = np.linalg.inv(covariance)
        information = design.T @ inverse @ design
        self.coef_covariance = np.linalg.inv(information)
        self.coef = self.coef_covariance @ design.T @ inverse @ outcome
        self.projection = inverse - inverse @ design @ self.coef_covariance @ design.T @ inverse
        self.weights = self.projection @ outcome
        self.rate, self.shape = 0.001 * outcome.var(ddof=1) + outcome @ self.weights / 2, 0.001 + (n - p) / 2
        log_det = sum(
            sign * np.linalg.slogdet(matrix)[1]
            for sign, matrix in ((1, covariance), (1, information), (-1, design.T @ design))
        )
        self.log_likelihood = -log_det / 2 - self.shape * np.log(self.rate)

    def contrast(self, end, start):
        """The mean of h(end) - h(start), and its variance over sigma2."""
        points, signs = np.array([end, start]), np.array([1, -1])
        cross = self.lambda_h * kernel(self.features, points, self.r) @ signs
        prior = self.lambda_h * signs @ kernel(points, points, self.r) @ signs
        return cross @ self.weights, prior - cross @ self.projection @ cross


def plain_sampler(features, design, outcome, steps, rng):
    """Metropolis with proposals from the default priors, one at a time. Returns the draws of r and lambda."""

    def log_target(r, lambda_h):
        size = np.count_nonzero(r)
        return DenseModel(features, design, outcome, r, lambda_h).log_likelihood + betaln(1 + size, 1 + len(r) - size)

    r, lambda_h, draws = np.zeros(features.shape[1]), 10.0, []
    current = log_target(r, lambda_h)
    for slot in rng.integers(len(r) + 1, size=steps):
        new_r, new_lambda = r.copy(), lambda_h
        if slot == len(r):
            new_lambda = rng.exponential(10)
        else:
            new_r[slot] = 1 / rng.uniform(0, 100) if rng.random() < 0.5 else 0
        if np.log(rng.random()) < (proposed := log_target(new_r, new_lambda)) - current:
            r, lambda_h, current = new_r, new_lambda, proposed
        draws.append([*r, lambda_h])
    return np.array(draws)[steps // 10 :]

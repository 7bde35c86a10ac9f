"""BKMR written straight from its formulas, with n by n matrices: the oracle for the fast code."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaln


def kernel(first, second, r, knots=None):
    if knots is not None:
        inner = kernel(knots, knots, r) + 0.001 * np.eye(len(knots))
        return kernel(first, knots, r) @ np.linalg.solve(inner, kernel(knots, second, r))
    return np.exp(-cdist(first * np.sqrt(r), second * np.sqrt(r), "sqeuclidean"))


class DenseModel:
    """Variances are in units of sigma2."""

    def __init__(self, features, design, outcome, r, lambda_h, knots=None, clusters=None, lambda_cluster=0):
        self.features, self.design, self.outcome = features, design, outcome
        self.kernel = lambda first, second: lambda_h * kernel(first, second, r, knots)
        n, p = design.shape
        covariance = np.eye(n) + self.kernel(features, features)
        if clusters is not None:
            covariance += lambda_cluster * np.equal.outer(clusters, clusters)
        self.inverse = np.linalg.inv(covariance)
        information = design.T @ self.inverse @ design
        self.coef_covariance = np.linalg.inv(information)
        self.coef = self.coef_covariance @ design.T @ self.inverse @ outcome
        self.projection = self.inverse - self.inverse @ design @ self.coef_covariance @ design.T @ self.inverse
        rate = 0.001 * outcome.var(ddof=1) + outcome @ self.projection @ outcome / 2
        log_dets = [np.linalg.slogdet(matrix)[1] for matrix in (covariance, information, design.T @ design)]
        self.log_likelihood = -np.dot([1, 1, -1], log_dets) / 2 - (0.001 + (n - p) / 2) * np.log(rate)

    def summary(self, points, weights, covariates=None):
        """The mean and variance of weights'h(points) + covariates'beta."""
        points, covariates = np.array(points), np.zeros(len(self.coef)) if covariates is None else covariates
        cross = self.kernel(self.features, points) @ weights
        gap = covariates - self.design.T @ self.inverse @ cross
        prior = np.dot(weights, self.kernel(points, points) @ weights)
        mean = cross @ self.projection @ self.outcome + covariates @ self.coef
        return mean, prior - cross @ self.inverse @ cross + gap @ self.coef_covariance @ gap

    def fitted(self):
        return self.outcome - self.projection @ self.outcome, 1 - np.diag(self.projection)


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

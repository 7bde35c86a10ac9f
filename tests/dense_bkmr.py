"""BKMR written straight from its formulas, with n by n matrices: the oracle for the fast code."""

from itertools import combinations

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import betaln, log_expit, log_ndtr, logsumexp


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


def cox(rows, eta):
    """Efron's partial likelihood, one event at a time."""
    total, risk = eta @ rows["event"].values, np.exp(eta)
    for time in np.unique(rows["y"][rows["event"] == 1]):
        tied = ((rows["y"] == time) & (rows["event"] == 1)).values
        at_risk = ((rows["entry"] < time) & (rows["y"] >= time)).values
        for gone in np.arange(tied.sum()) / tied.sum():
            total -= np.log(risk @ (at_risk - gone * tied))
    return total


def conditional_logit(rows, eta):
    total = eta @ rows["y"].values
    for _, own in rows.groupby("set"):
        choices = np.array(list(combinations(own.index, int(own["y"].sum()))))
        total -= logsumexp(eta[:, choices].sum(axis=2), axis=1)
    return total


def conditional_poisson(rows, eta):
    by_set = (own["y"].sum() * logsumexp(eta[:, own.index], axis=1) for _, own in rows.groupby("set"))
    return eta @ rows["y"].values - sum(by_set)


def negative_binomial(rows, eta, rng):
    theta = rng.exponential(size=(len(eta), 1)) ** -2
    return stats.nbinom.logpmf(rows["y"].values, theta, theta / (theta + np.exp(eta))).sum(axis=1)


def clustered_logit(rows, eta, rng):
    """The intercepts' variance is exponential with mean 1."""
    intercepts = np.sqrt(rng.exponential(size=(len(eta), 1))) * rng.normal(size=(len(eta), rows["set"].max() + 1))
    return log_expit((2 * rows["y"].values - 1) * (eta + intercepts[:, rows["set"]])).sum(axis=1)


LIKELIHOODS = {
    "logit": lambda rows, eta, _: log_expit((2 * rows["y"].values - 1) * eta).sum(axis=1),
    "probit": lambda rows, eta, _: log_ndtr((2 * rows["y"].values - 1) * eta).sum(axis=1),
    "clustered logit": clustered_logit,
    "poisson": lambda rows, eta, _: eta @ rows["y"].values - np.exp(eta + rows["offset"].values).sum(axis=1),
    "negative binomial": negative_binomial,
    "cox": lambda rows, eta, _: cox(rows, eta),
    "matched": lambda rows, eta, _: conditional_logit(rows, eta),
    "matched counts": lambda rows, eta, _: conditional_poisson(rows, eta),
}


def draw_kernel(n_features, rng):
    """r and lambda_h from their priors, where r is exponential with mean 0.3 and lambda_h with mean 1."""
    return rng.exponential(0.3, n_features) * (rng.random(n_features) < rng.random()), rng.exponential()


def weighted_prior_draws(name, rows, features, ends, rng, kernels=8000, each=100):
    """Importance sampling from the prior. An intercept and the slope of `x` have flat priors, and wide proposals.

    Returns the weights (kernel, draw), and the draws of each r > 0, lambda_h, the slope, and h's change over `ends`.
    """
    points, surfaces, parameters = np.vstack([features, ends]), [], []
    for _ in range(kernels):
        r, lambda_h = draw_kernel(features.shape[1], rng)
        root = np.linalg.cholesky(lambda_h * kernel(points, points, r) + 1e-9 * np.eye(len(points)))
        surfaces.append(rng.normal(size=(each, len(points))) @ root.T)
        parameters.append([*(r > 0), lambda_h])
    h = np.concatenate(surfaces)
    level, slope = 0.6 * rng.standard_t(4, size=(2, len(h), 1))
    eta = h[:, :-2] - h[:, :-2].mean(axis=1, keepdims=True) + slope * rows["x"].values  # the intercept takes h's level
    log_weights = 2.5 * np.log1p((slope[:, 0] / 0.6) ** 2 / 4)
    if name not in ("cox", "matched", "matched counts"):
        eta, log_weights = eta + level, log_weights + 2.5 * np.log1p((level[:, 0] / 0.6) ** 2 / 4)
    with np.errstate(all="ignore"):
        log_weights = np.nan_to_num(log_weights + LIKELIHOODS[name](rows, eta, rng), nan=-np.inf)
    values = np.column_stack([np.repeat(parameters, each, axis=0), slope, h[:, -1] - h[:, -2]])
    return np.exp(log_weights - log_weights.max()).reshape(kernels, each), values.reshape(kernels, each, -1)


def weighted_mean(weights, values):
    """With its standard error over the kernels."""
    mean = np.einsum("kd,kdv->v", weights, values) / weights.sum()
    return mean, np.linalg.norm(np.einsum("kd,kdv->kv", weights, values - mean), axis=0) / weights.sum()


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

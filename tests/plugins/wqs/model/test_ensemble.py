"""Single fits against SciPy's optimisers, and their signals against statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

from mixfw.numerics.designs import Design
from mixfw.numerics.distributions import Binomial, Gaussian, Multinomial, NegativeBinomial, Poisson
from mixfw.numerics.regression import GlmRegression
from mixfw_wqs.model.ensemble import TrainingFits, WeightEnsemble, learn_weights
from mixfw_wqs.model.resamples import ChosenColumns, IteratedResamples, NormalResamples, SignedSlopes
from mixfw_wqs.model.sample import IndexSample

ROWS, FEATURES = 150, 5
EVERY_ROW = np.ones(ROWS, dtype=bool)
FAMILIES = {"gaussian": Gaussian(), "binomial": Binomial(), "poisson": Poisson()}


def simulated(seed, family):
    """Correlated scores of mixed effects, with a covariate and an offset; and the counts of one resample."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(ROWS, FEATURES)) + rng.normal(size=(ROWS, 1))
    design, offset = np.column_stack([np.ones(ROWS), rng.normal(size=ROWS)]), rng.normal(size=ROWS) / 4
    eta = scores @ [0.4, 0.2, 0, -0.1, -0.3] + design @ [0.2, 0.3] + offset
    outcome = {
        Gaussian: eta + rng.normal(size=ROWS),
        Binomial: eta + rng.logistic(size=ROWS) > 0,
        Poisson: rng.poisson(np.exp(eta)),
        NegativeBinomial: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, ROWS)),
        Multinomial: np.argmax(np.array([0 * eta, eta, -eta]) + rng.gumbel(size=(3, ROWS)), axis=0),
    }[type(family)]
    ones, levels = np.ones(ROWS), np.empty((ROWS, 0), dtype=bool)
    offset *= not isinstance(family, Multinomial)
    index = {"scores": scores, "factors": ones[:, None], "levels": levels, "twin_group": np.arange(FEATURES)}
    regression = GlmRegression(outcome * 1.0, design, ["one", "z"], offset, Design(ones), family)
    sample = IndexSample(regression, stratified=False, **index)
    return sample, rng.multinomial(ROWS, ones / ROWS)


def one_fit(sample, counts, *signs, **options):
    training = TrainingFits(WeightEnsemble(signs, bootstrap=1, **options), sample, EVERY_ROW)
    fits = training.fit(counts[None] * 1.0, training.start())
    return fits.weights[0], fits.t[0]


def row_losses(sample, eta):
    return {
        Gaussian: lambda: (sample.regression.outcome - eta) ** 2 / 2,
        Binomial: lambda: np.logaddexp(0, eta) - sample.regression.outcome * eta,
        Poisson: lambda: np.exp(eta) - sample.regression.outcome * eta,
    }[type(sample.regression.distribution)]()


def minimum(loss, free, bounded):
    bounds = [(None, None)] * free + [(0, None)] * bounded
    start, options = np.full(free + bounded, 0.01), {"ftol": 1e-15, "gtol": 1e-9}
    return optimize.minimize(loss, start, bounds=bounds, method="L-BFGS-B", options=options).x


def normalised(amounts):
    return amounts / np.maximum(amounts.sum(axis=-1, keepdims=True), 1e-300)


@pytest.mark.parametrize("penalty", [0, 0.3])
@pytest.mark.parametrize("sign", [1, -1, 0])
@pytest.mark.parametrize("family", FAMILIES)
def test_weights_agree_with_scipy_and_signals_with_statsmodels(family, sign, penalty):
    sample, counts = simulated(1, FAMILIES[family])
    weights, t = one_fit(sample, counts, sign, penalty=penalty)
    sides, drawn = [sign] if sign else [1, -1], np.repeat(np.arange(ROWS), counts)
    columns = np.hstack([side * sample.scores for side in sides])

    def refit(design):
        distribution = getattr(sm.families, family.capitalize())()
        return sm.GLM(
            sample.regression.outcome[drawn], design[drawn], distribution, offset=sample.regression.offset[drawn]
        ).fit(tol=1e-12)

    strength = penalty * (columns[drawn].T @ refit(sample.regression.columns).resid_response).max(initial=0)
    amounts = minimum(
        lambda x: (
            counts @ row_losses(sample, sample.regression.columns @ x[:2] + columns @ x[2:] + sample.regression.offset)
            + strength * x[2:].sum()
        ),
        2,
        columns.shape[1],
    )[2:].reshape(len(sides), -1)
    expected = normalised(np.maximum(np.outer(sides, sides @ amounts), 0))
    np.testing.assert_allclose(weights[:, 0], expected, atol=1e-4)
    present = expected.any(axis=1)
    statistics = refit(np.hstack([sample.regression.columns, sample.scores @ weights[present, 0].T])).tvalues[2:]
    np.testing.assert_allclose(t[present, 0], np.abs(statistics), rtol=1e-5)
    assert not t[~present].any()


def test_the_negative_binomial_estimates_theta_with_the_weights():
    sample, counts = simulated(2, NegativeBinomial())

    def loss(x):
        theta, mean = (
            np.exp(x[0]),
            np.exp(sample.regression.columns @ x[1:3] + sample.scores @ x[3:] + sample.regression.offset),
        )
        return -counts @ stats.nbinom.logpmf(sample.regression.outcome, theta, theta / (theta + mean))

    np.testing.assert_allclose(
        one_fit(sample, counts, 1)[0][0, 0], normalised(minimum(loss, 3, FEATURES)[3:]), atol=1e-4
    )


def test_each_level_of_a_multinomial_has_its_own_index():
    sample, counts = simulated(3, Multinomial(3))

    def loss(x):
        eta = x[:4].reshape(2, 2) @ sample.regression.columns.T + [[1], [-1]] * x[4:].reshape(2, -1) @ sample.scores.T
        chances = special.log_softmax(np.vstack([np.zeros(ROWS), eta]), axis=0)
        return -counts @ chances[sample.regression.outcome.astype(int), np.arange(ROWS)]

    weights = one_fit(sample, counts, 1, -1)[0]
    expected = normalised(minimum(loss, 4, 2 * FEATURES)[4:].reshape(2, -1))
    np.testing.assert_allclose(weights[[0, 1], [0, 1]], expected, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_modifier_shares_the_weights(family):
    sample, counts = simulated(4, FAMILIES[family])
    sample = replace(sample, factors=sample.regression.columns)

    def loss(x):
        eta = sample.regression.columns @ x[:2] + (1 + x[2] * sample.regression.columns[:, 1]) * (sample.scores @ x[3:])
        return counts @ row_losses(sample, eta + sample.regression.offset)

    np.testing.assert_allclose(
        one_fit(sample, counts, 1)[0][0, 0], normalised(minimum(loss, 3, FEATURES)[3:]), atol=1e-4
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_without_the_constraint_only_the_better_direction_is_kept(family):
    sample, counts = simulated(0, FAMILIES[family])
    sample = replace(sample, scores=sample.scores - sample.scores.mean(axis=1, keepdims=True) * 0.7)
    constrained, free = (
        [one_fit(sample, counts, sign, constrain=on)[1].item() for sign in (1, -1)] for on in (True, False)
    )
    assert min(constrained) > 0
    assert free == [t if t == max(constrained) else 0 for t in constrained]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_that_is_constant_in_the_resample_is_skipped(family):
    sample, counts = simulated(0, FAMILIES[family])
    sample.scores[counts > 0, 3] = 2
    sample = replace(sample, regression=sample.regression.adding(counts == 0, ["absent"]))
    assert one_fit(sample, counts, 0)[0].any(axis=(0, 1)).tolist() == [feature != 3 for feature in range(FEATURES)]


def test_a_level_without_events_leaves_the_weights_of_the_other_rows():
    sample, counts = simulated(0, Binomial())
    level = (sample.regression.outcome == 0) & (np.arange(ROWS) < 20)
    separated = replace(sample, regression=sample.regression.adding(level, ["level"]))
    np.testing.assert_allclose(one_fit(separated, counts, 0)[0], one_fit(sample, counts * ~level, 0)[0], atol=1e-6)


@pytest.mark.parametrize("family", [Binomial(), NegativeBinomial(), Multinomial(3)], ids=lambda own: type(own).__name__)
def test_resamples_fitted_together_agree_with_each_alone(family):
    sample, signs = simulated(0, family)[0], (0,) * family.roles.count("mean")
    training = TrainingFits(WeightEnsemble(signs, bootstrap=12), sample, EVERY_ROW)
    counts = sample.sampling.resample(12, np.random.default_rng(0)) * 1.0
    together, alone = training.fit(counts, training.start()), [one_fit(sample, own, *signs) for own in counts]
    # Fits made together end a step sooner. Their t, which only weighs them, is that of the step before.
    np.testing.assert_allclose(together.weights, [weights for weights, _ in alone], atol=5e-4)
    np.testing.assert_allclose(together.t, [t for _, t in alone], rtol=0.02)


def test_the_normal_approximation_moves_the_slopes_as_a_resample_does():
    sample = simulated(0, Poisson())[0]
    counts = sample.sampling.resample(200, np.random.default_rng(0)) * 1.0
    columns = ChosenColumns(sample.table, np.tile(np.arange(2 + FEATURES), (200, 1)))
    problem = SignedSlopes(np.zeros(FEATURES), np.zeros(200)), np.zeros((200, 2)), np.zeros((200, FEATURES))
    normal = NormalResamples(columns, sample.regression, counts).minimise(*problem).slopes
    exact = IteratedResamples(columns, sample.regression, counts).minimise(*problem).slopes
    assert ((normal - exact).std(axis=0) < exact.std(axis=0) / 2).all()


def test_steps_that_overshoot_are_halved():
    sample, counts = simulated(0, Poisson())
    training = TrainingFits(WeightEnsemble((0,), bootstrap=1), sample, EVERY_ROW)
    free, slopes = training.rough_start()
    from_afar = training.fit(counts[None] * 1.0, (free - [8, 0], slopes))
    np.testing.assert_allclose(from_afar.weights[0], one_fit(sample, counts, 0)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("signal", "of_t"),
    [("t2", np.square), ("t", np.abs), ("t3", lambda t: t**3), ("exp", np.expm1), ("equal", np.sign)],
)
def test_fits_are_weighted_by_their_signal(signal, of_t):
    sample, ensemble = simulated(0, Gaussian())[0], WeightEnsemble((-1,), bootstrap=30, signal=signal)
    fits = TrainingFits(ensemble, sample, EVERY_ROW).fits(np.random.default_rng(0))
    learned = learn_weights(ensemble, sample, EVERY_ROW, np.random.default_rng(0))
    expected = np.average(fits.weights[:, 0, 0], axis=0, weights=of_t(fits.t[:, 0, 0]))
    np.testing.assert_allclose(learned.weights.ravel(), expected)

import json
from pathlib import Path

import numpy as np
import pytest

import mixfw
from mixfw.spec import registry
from mixfw_backwash import check_factor_analysis, options, pca


@pytest.fixture
def factorshop(monkeypatch):
    """Installs the package in third_party, whose entry points include two that are broken."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "third_party")
    caches = registry.installed, options.installed_factor_analyses
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def run_spec(factorshop, genes, tmp_path):
    def run(*methods):
        genes.to_csv(tmp_path / "genes.csv", index=False)
        data = "data: {path: genes.csv, outcome: x, features: 'g*', covariates: [age]}"
        (tmp_path / "spec.yaml").write_text(f"{data}\nmethods: [{', '.join(methods)}]\n")
        return mixfw.run(tmp_path / "spec.yaml", jobs=1)

    return run


def test_a_spec_uses_an_installed_factor_analysis_with_its_options(run_spec):
    tree = run_spec(
        "{use: backwash, standardize: false}",
        "{use: backwash, standardize: false, name: scaled, factor_analysis: scaled_pca}",
        "{use: backwash, standardize: false, name: unscaled, factor_analysis: {use: scaled_pca, power: 0}}",
    )
    np.testing.assert_allclose(tree["unscaled/lfdr"], tree["backwash/lfdr"], atol=1e-6)
    assert 1e-3 < np.abs(tree["scaled/effect"] - tree["backwash/effect"]).max() < 0.5
    assert json.loads(tree.attrs["spec"])["methods"][2]["factor_analysis"] == {"use": "scaled_pca", "power": 0}
    assert json.loads(tree.attrs["versions"])["factorshop"] == "1.0"


def test_one_that_raises_fails_only_its_own_entry(run_spec):
    tree = run_spec("{use: backwash, factor_analysis: raising}", "mouthwash")
    assert "ZeroDivisionError: no luck" in tree["backwash"].attrs["error"]
    assert tree["mouthwash/converged"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("contested", "offered by each of factorshop, factorshop:rival"),
        ("scaled", "Did you mean 'scaled_pca'.*out of stock.*factorshop_absent failed to load"),
    ],
)
def test_a_name_that_is_shared_or_unknown_is_refused(run_spec, name, message):
    with pytest.raises(mixfw.InputError, match=f"spec.yaml:2.*{message}"):
        run_spec(f"{{use: backwash, factor_analysis: {name}}}")


def test_python_may_pass_a_function_that_overwrites_its_input(wash):
    def careless(residuals, n_factors):
        assert residuals.shape == (27, 120)
        loadings, scores, variances = pca(residuals, n_factors)
        residuals[:] = 0
        return -2 * loadings, scores / -2, variances

    own, plain = wash(factor_analysis=careless), wash()
    for name in ("lfdr", "lfdr_no_factors", "confounded_share"):
        np.testing.assert_allclose(own[name], plain[name], atol=1e-5)
    np.testing.assert_allclose(own["loadings"], 2 * plain["loadings"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda loadings, scores, variances: None, "must return three arrays"),
        (lambda loadings, scores, variances: (loadings.T, scores, variances), "loadings of shape"),
        (lambda loadings, scores, variances: (loadings, scores * np.nan, variances), "scores that are not finite"),
        (lambda loadings, scores, variances: (loadings, scores, -variances), "not positive"),
        (lambda loadings, scores, variances: (np.ones_like(loadings), scores, variances), "rank 1"),
    ],
)
def test_a_bad_return_fails_the_fit_and_the_checker(wash, spoil, message):
    def spoilt(residuals, n_factors):
        return spoil(*pca(residuals, n_factors))

    with pytest.raises(mixfw.FitError, match=message):
        wash(factor_analysis=spoilt)
    with pytest.raises(AssertionError, match=message):
        check_factor_analysis(spoilt)


def test_the_checker_passes_sound_functions_and_catches_two_common_faults(factorshop):
    check_factor_analysis(pca)
    check_factor_analysis(options.FactorEntry(use="scaled_pca").function(), power=0.5)
    with pytest.raises(AssertionError, match="depend on a rotation"):
        check_factor_analysis(lambda residuals, n_factors: pca(residuals - residuals.mean(axis=0), n_factors))
    with pytest.raises(AssertionError, match=r"n_factors = 1.*shape"):
        check_factor_analysis(lambda residuals, n_factors: [part.squeeze() for part in pca(residuals, n_factors)])

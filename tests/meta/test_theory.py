import numpy as np
import pytest
from scipy import integrate, stats

from lib.meta import (
    NoFormulaError,
    Setting,
    error_curve,
    error_parts,
    expected_model_error,
    has_finite_mean,
    noise,
    noise_factor,
)
from lib.meta.solvers import solve_lower
from lib.meta.wishart import draw_step_factors
from lib.stats import assert_mean
from tests.meta.reference import simulate_reference

SMALL = Setting(p=30, sigma=1.5, nu=2, s=2, m=4, n_t=6, n_v=3, w0_norm_squared=3)


def draw_noise_factors(rng, task_count, setting):
    """Draw the κ_i of `task_count` tasks, whose mean is κ by definition."""
    n_v = setting.n_v
    L, C = draw_step_factors(rng, (task_count,), setting)
    weight = setting.step * np.sqrt(setting.p - n_v - 1)
    columns = np.concatenate([np.broadcast_to(np.eye(n_v), L.shape), weight * L], axis=-1)
    return np.sum(solve_lower(C[:, None], columns.mT) ** 2, axis=(1, 2)) / n_v


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sigma": 0, "alpha_t": 0.8},
        {"nu": 0, "alpha_t": 0.8},
        {"nu": 0, "alpha_t": -0.6},
        {"nu": 0, "alpha_t": 0.5, "n_t": 2},
        {"sigma": 0, "nu": 0, "alpha_t": 0.3},
        {"m": 1, "alpha_t": 0.2},
        {"s": 30},
        {"p": 4},
        {"p": 5, "sigma": 0},
        {"p": 2, "n_v": 8, "m": 2, "sigma": 0},
        {"p": 1, "s": 1},
        {"p": 4, "m": 1, "n_v": 12},
        {"p": 2, "m": 1, "sigma": 0, "alpha_t": 0.4},
        {"p": 4, "m": 1, "sigma": 0},
        {"p": 1, "s": 1, "m": 2, "n_v": 1, "sigma": 0},
        {"p": 13, "sigma": 0, "nu": 0},
    ],
    ids=str,
)
def test_exact_mean_matches_reference(changes):
    setting = SMALL.but(**changes)
    result = simulate_reference(setting, runs=3000, seed=1)
    assert_mean(result.model_error, expected_model_error(setting))
    assert_mean(result.ideal_error, error_parts(setting).ideal)


@pytest.mark.parametrize("p", [11, 12, 13])
@pytest.mark.parametrize("changes", [{"sigma": 0}, {"nu": 0}, {"m": 1, "n_v": 12}], ids=str)
def test_mean_is_infinite_at_threshold(p, changes):
    assert expected_model_error(SMALL.but(p=p, **changes)) == np.inf


@pytest.mark.parametrize("p", [11, 12, 13])
def test_mean_is_infinite_at_threshold_with_inner_step(p):
    assert expected_model_error(SMALL.but(p=p, alpha_t=-0.3)) == np.inf


@pytest.mark.parametrize(
    ("m", "n_v", "p", "alpha_t", "is_noise_finite", "is_diversity_finite"),
    [
        (1, 8, 2, 0.1, False, True),
        (1, 8, 2, -0.1, True, True),
        (2, 6, 1, 0.1, False, True),
        (2, 6, 2, 0.1, True, True),
        (3, 6, 1, 0.1, True, True),
        (2, 2, 3, -0.1, False, False),
        (2, 1, 1, -0.1, False, True),
        (1, 4, 5, 0.1, False, True),
        (1, 4, 6, 0.1, True, True),
    ],
)
def test_has_finite_mean(m, n_v, p, alpha_t, is_noise_finite, is_diversity_finite):
    setting = SMALL.but(m=m, n_v=n_v, p=p, s=1, alpha_t=alpha_t)
    assert has_finite_mean(setting.but(nu=0)) == is_noise_finite
    assert has_finite_mean(setting.but(sigma=0)) == is_diversity_finite
    if not is_noise_finite:
        assert expected_model_error(setting) == error_parts(setting.but(nu=0)).noise == np.inf


def test_error_parts_raises_if_only_finite_term_has_no_formula():
    with pytest.raises(NoFormulaError):
        error_parts(SMALL.but(m=2, p=1, s=1, alpha_t=0.1))


def test_zero_parameter_gives_zero_term_at_threshold():
    parts = error_curve(SMALL.but(sigma=0, nu=0, alpha_t=0.3), [11, 12, 13])
    assert parts.total == pytest.approx([0, 0, 3 / 13])


def test_no_formula_error_suggests_simulate():
    with pytest.raises(NoFormulaError, match=r"alpha_t.*simulate"):
        expected_model_error(SMALL.but(p=5, alpha_t=0.1))


@pytest.mark.parametrize("seed", range(20))
def test_mean_is_linear_and_independent_of_s(seed):
    rng = np.random.default_rng(seed)
    p, m, n_v = rng.integers(1, 60), rng.integers(1, 7), rng.integers(1, 7)
    W, nu, sigma = rng.uniform(0.1, 9, size=3)
    unit = error_parts(Setting(p=p, s=1, m=m, n_v=n_v, w0_norm_squared=1, nu=1, sigma=1))
    scaled = Setting(p=p, s=p, m=m, n_v=n_v, w0_norm_squared=W, nu=nu, sigma=sigma)
    assert min(unit.signal, unit.diversity, unit.noise) >= 0
    assert expected_model_error(scaled) == pytest.approx(
        W * unit.signal + nu**2 * unit.diversity + sigma**2 * unit.noise
    )


@pytest.mark.parametrize("alpha_t", [-0.5, 0.3, 1.5])
def test_scalar_kappa_matches_quadrature(alpha_t):
    p, n_t = 12, 5
    a, grid = alpha_t / n_t, np.linspace(0, 9, 1500)[1:]
    U, S = grid[:, None] ** 2, grid**2
    density = stats.chi.pdf(grid, n_t)[:, None] * stats.chi.pdf(grid, p - 1)
    values = (1 + a**2 * (p - 2) * U) / ((1 - a * U) ** 2 + a**2 * U * S)
    exact = integrate.simpson(integrate.simpson(values * density, x=grid), x=grid)
    kappa = noise_factor(SMALL.but(p=p, n_t=n_t, n_v=1, alpha_t=alpha_t))
    assert kappa.value == pytest.approx(exact, rel=0.002)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"p": 8},
        {"p": 5, "alpha_t": -0.5},
        {"n_t": 1},
        {"n_t": 3, "alpha_t": 50},
        {"n_t": 50, "alpha_t": 1},
        {"n_v": 20, "n_t": 25, "alpha_t": 0.2},
        {"p": 10**15, "n_t": 10**15, "alpha_t": 1},
    ],
    ids=str,
)
def test_kappa_matches_mean_of_its_definition(changes):
    setting = SMALL.but(alpha_t=0.6).but(**changes)
    kappa = noise_factor(setting)
    draws = draw_noise_factors(np.random.default_rng(1), 500_000 // setting.n_v**2, setting)
    standard_error = np.hypot(kappa.standard_error, stats.sem(draws))
    assert kappa.converged
    assert kappa.value == pytest.approx(draws.mean(), abs=4 * standard_error)


@pytest.mark.parametrize("alpha_t", [-1, 1e-200, 0.3, 1, 1e15])
@pytest.mark.parametrize("n_t", [1, 5, 50])
def test_kappa_converges_in_few_batches(monkeypatch, n_t, alpha_t):
    monkeypatch.setattr(noise, "MAX_BATCHES", 4)
    assert noise._integrate_kappa.__wrapped__(SMALL.but(p=50, n_t=n_t, alpha_t=alpha_t)).converged


def test_unconverged_kappa_warns(monkeypatch):
    # Bypass the cache, so that no other test receives the result of the shortened integral.
    monkeypatch.setattr(noise, "_integrate_kappa", noise._integrate_kappa.__wrapped__)
    monkeypatch.setattr(noise, "MAX_BATCHES", 20)
    setting = Setting(p=5, m=1, sigma=1, nu=0, alpha_t=0.9)
    with pytest.warns(UserWarning, match="standard error of inf"):
        expected_model_error(setting)
    assert noise_factor(setting.but(alpha_t=0.02)).converged

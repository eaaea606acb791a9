from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ks_2samp

from lib.meta import (
    Setting,
    draw_tasks,
    expected_model_error,
    fit_learner,
    inner_step,
    simulate_learner,
    simulate_literally,
)
from lib.meta.learners import METHODS
from lib.stats import assert_mean

# The thresholds are 6 for MAML and first-order MAML, 12 for Reptile, and 18 for joint training.
SMALL = Setting(p=4, s=2, m=3, n_t=4, n_v=2, sigma=1, nu=2, w0_norm_squared=9, alpha_t=0.1)


def compute_update(w, tasks, method, alpha_t, inner_steps):
    """Return the outer update for β = 1, from a literal inner loop and backpropagation."""
    X_t, y_t, X_v, y_v = tasks.X_t, tasks.y_t, tasks.X_v, tasks.y_v
    if method == "joint":
        return sum(np.einsum("ipn,in->p", X, y - w @ X) for X, y in [(X_t, y_t), (X_v, y_v)])
    adapted = w
    for _ in range(inner_steps):
        adapted = inner_step(adapted, X_t, y_t, alpha_t)
    if method == "reptile":
        return np.sum(adapted - w, axis=0)
    directions = X_v @ (y_v[..., None] - X_v.mT @ adapted[..., None])
    for _ in range(inner_steps if method == "maml" else 0):
        directions = directions - alpha_t / X_t.shape[-1] * X_t @ (X_t.mT @ directions)
    return directions.sum(axis=(0, 2))


def run_outer_loop(tasks, *arguments, relative_step=1e-3, doublings=40):
    """Return the iterate after 2**doublings outer steps, by squaring the affine update map."""
    p = len(tasks.w0)
    offset = compute_update(np.zeros(p), tasks, *arguments)
    jacobian = np.transpose([compute_update(w, tasks, *arguments) - offset for w in np.eye(p)])
    beta = relative_step / np.linalg.norm(jacobian, 2)
    matrix, w = np.eye(p) + beta * jacobian, beta * offset
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(doublings):
            matrix, w = matrix @ matrix, matrix @ w + w
    return w


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [2, 30])
def test_fit_matches_stepwise_outer_loop(method, p):
    tasks, w = draw_tasks(SMALL.but(p=p), seed=0), np.zeros(p)
    beta = 0.5 if method == "reptile" else 0.015
    for _ in range(1500):
        w = w + beta * compute_update(w, tasks, method, 0.05, 2)
    assert fit_learner(tasks, method, 0.05, inner_steps=2) == pytest.approx(w, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner_steps", [1, 2, 3, 6])
def test_fit_matches_outer_loop_limit_and_divergence(method, inner_steps):
    rng, outcomes = np.random.default_rng(1), set()
    for p in (3, 6, 9, 12, 18, 25):
        for alpha_t in (-0.05, 0.03, 0.2, 1.8 / (inner_steps + 1)):
            tasks = draw_tasks(SMALL.but(p=p), seed=rng)
            actual = fit_learner(tasks, method, alpha_t, inner_steps=inner_steps)
            expected = run_outer_loop(tasks, method, alpha_t, inner_steps)
            has_diverged = not np.abs(expected).max() < 1e30
            outcomes.add(has_diverged)
            if has_diverged:
                assert np.isposinf(actual).all(), (p, alpha_t)
            else:
                assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)
    assert outcomes == ({False} if method in ("maml", "joint") else {False, True})


@pytest.mark.parametrize("method", METHODS)
def test_methods_share_data_for_one_seed(method):
    rng = np.random.default_rng(2)
    all_tasks = [draw_tasks(SMALL, seed=rng) for _ in range(5)]
    fits = [run_outer_loop(tasks, method, SMALL.alpha_t, 3) - tasks.w0 for tasks in all_tasks]
    actual = simulate_learner(SMALL, method, runs=5, seed=2, inner_steps=3).model_error
    assert actual == pytest.approx(np.sum(np.square(fits), axis=1))


def test_maml_matches_simulate_literally():
    expected = simulate_literally(SMALL.but(p=10), runs=5, seed=3).model_error
    actual = simulate_learner(SMALL.but(p=10), "maml", runs=5, seed=3).model_error
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_reduced_tasks_preserve_distribution(method):
    setting, rng = SMALL.but(p=26), np.random.default_rng(4)
    all_tasks = [draw_tasks(setting, seed=rng) for _ in range(800)]
    fits = [fit_learner(tasks, method, 0.1, inner_steps=2) - tasks.w0 for tasks in all_tasks]
    actual = simulate_learner(setting, method, runs=800, seed=rng, inner_steps=2).model_error
    assert ks_2samp(actual, np.sum(np.square(fits), axis=1)).pvalue > 1e-3


@pytest.mark.parametrize("p", [4, 40, 10**9])
@pytest.mark.parametrize(("method", "sample_count"), [("joint", 6), ("reptile", 4)])
def test_pooled_methods_match_exact_mean(p, method, sample_count):
    expected = expected_model_error(SMALL.but(p=p, n_v=sample_count, alpha_t=0))
    assert_mean(simulate_learner(SMALL.but(p=p), method, runs=800, seed=5).model_error, expected)


def test_converged_inner_loop_matches_exact_noise_factor():
    setting = SMALL.but(p=20, nu=0, w0_norm_squared=0)
    p, n_t, n_v, N = setting.p, setting.n_t, setting.n_v, setting.threshold
    kappa = (p - n_v - 1) * (p - 1) / ((p - n_t - n_v - 1) * (p - n_t - 1))
    result = simulate_learner(setting, "maml", runs=1500, seed=6, inner_steps=512)
    assert_mean(result.model_error, N * kappa / (p - N - 1))


@pytest.mark.parametrize("p", [4, 20])
@pytest.mark.parametrize("inner_steps", [1, 2, 5])
def test_reptile_at_zero_step_equals_small_step_limit(p, inner_steps):
    tasks = draw_tasks(SMALL.but(p=p), seed=0)
    expected = np.linalg.lstsq(np.hstack(tasks.X_t).T, tasks.y_t.ravel())[0]
    for alpha_t in (0, 1e-9):
        actual = fit_learner(tasks, "reptile", alpha_t, inner_steps=inner_steps)
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [4, 30])
def test_rank_deficient_inputs_raise(method, p):
    tasks = draw_tasks(SMALL.but(p=p), seed=0)
    for X in (tasks.X_t, tasks.X_v):
        X[:, 1] = X[:, 0]  # a duplicate feature
        X[1] = X[0]  # a duplicate task
    with pytest.raises(ValueError, match=r"X_[tv] to have rank"):
        fit_learner(tasks, method, 0.1)


def test_partial_divergence_is_reported():
    result = simulate_learner(SMALL.but(p=12, alpha_t=0.3), "first_order", runs=100, seed=7)
    assert 0 < result.diverged_fraction < 0.5
    assert result.mean == np.inf and np.isfinite(result.median)
    assert f"{round(100 * result.diverged_fraction)} diverged" in repr(result)


@pytest.mark.parametrize("method", ["maml", "first_order", "reptile"])
def test_inner_loop_overflow_is_divergence(method):
    result = simulate_learner(SMALL.but(alpha_t=50), method, runs=3, seed=8, inner_steps=1001)
    assert result.diverged_fraction == 1


@pytest.mark.parametrize("method", ["maml", "first_order"])
def test_ill_conditioned_limit_raises(method):
    with pytest.raises(ValueError, match=r"inner_steps = 500.*condition number"):
        simulate_learner(SMALL.but(n_t=50, alpha_t=0.3), method, runs=1, seed=9, inner_steps=500)


@pytest.mark.parametrize(
    ("setting", "method", "options", "name"),
    [
        (SMALL, "fomaml", {}, "method"),
        (SMALL, "joint", {"inner_steps": 0}, "inner_steps"),
        (SMALL, "maml", {"inner_steps": 1.5}, "inner_steps"),
        (SMALL, "maml", {"runs": 0}, "runs"),
        (SMALL.but(p=10**9, m=10**4), "joint", {}, "memory"),
    ],
)
def test_error_names_invalid_argument(setting, method, options, name):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        simulate_learner(setting, method, **{"runs": 1, "seed": 0, **options})


def test_missing_label_is_not_reported_as_divergence():
    tasks = draw_tasks(SMALL, seed=0)
    with pytest.raises(ValueError, match=r"^y_t contains NaN"):
        fit_learner(replace(tasks, y_t=np.nan * tasks.y_t), "maml", 0.1)

"""Ridge on the meta loss: its expected model error, and a sampler. See docs/numerics.md."""

from collections.abc import Iterable

import numpy as np

from lib.meta.batches import MAX_RUNS, map_batches
from lib.meta.maml import predict_labels
from lib.meta.quadrature import make_eigenvalue_quadrature
from lib.meta.sampler import draw_system
from lib.meta.setting import Seed, Setting
from lib.meta.solvers import MAX_GRAM_CONDITION, compute_gram, solve_lower
from lib.meta.theory import (
    check_formula_range,
    compute_phi,
    compute_step_variances,
    expected_model_error,
)
from lib.meta.wishart import draw_signal_coordinates, draw_step_factors, draw_wishart_factor
from lib.validation import Array, check_array_size, check_float, check_int, check_sequence

MAX_PENALTY = 1e300
# Penalties are solved in chunks of this size, which bounds the memory use.
PENALTY_CHUNK_SIZE = 32


def compute_ridge_error(setting: Setting, penalties: Iterable[float]) -> Array:
    """Compute the expected model error of the w that minimises ‖γ − Bw‖² + λ‖w‖², for each λ.

    With α_t = 0 it is exact for every p, and is evaluated to eight digits. With α_t ≠ 0 and λ > 0
    it is an approximation. At the smallest accepted n_t it was within 6 % of simulation for N ≤ 30
    and 0.01 ≤ (ν² + σ²)/W ≤ 1, and up to about 10 % low for other N, ν and σ.

    Args:
        setting (Setting): The tasks and the learner.
        penalties (iterable of float): Values of λ ≥ 0. λ = 0 gives `expected_model_error`.

    Returns:
        An array of shape (len(penalties),).

    Raises:
        TypeError: `penalties` is not a sequence of numbers.
        ValueError: `penalties` is empty, a penalty is negative or too large, or min(N, p) > 2000.
        NoFormulaError: A positive penalty is below 10⁻³⁰. With α_t ≠ 0: it is below 0.01,
            `|α_t|` > 0.5, or n_t is too small for the step; n_t ≥ 12.5(n_v + 1) suffices up to
            α_t = 0.3. For λ = 0: as in `expected_model_error`. Use `simulate_ridge` there.

    >>> compute_ridge_error(Setting(p=30, sigma=4, nu=3), [0, 0.1, 7.5]).round(1)
    array([  inf, 201.8,  39.4])
    """
    values = _check_penalties(penalties)
    errors = np.empty(len(values))
    if not values.all():
        errors[values == 0] = expected_model_error(setting)
    if not values.any():
        return errors
    p, N, phi = setting.p, setting.threshold, compute_phi(setting)
    row_variance, noise_gain = compute_step_variances(setting)
    noise_variance = setting.sigma**2 * noise_gain / row_variance
    _check_measured_range(setting, row_variance, values[values > 0].min())
    x, weights = make_eigenvalue_quadrature(N, p)
    for index in np.flatnonzero(values):
        penalty = values[index] / row_variance
        shrinkage, complement = x / (x + penalty), penalty / (x + penalty)
        gain = shrinkage**2 / x  # ψ in chapter 14
        signal = (max(p - N, 0) + complement**2 @ weights) / p
        diversity = phi * gain * (1 + (4 * complement - 2) / N / p) + (1 - phi) * shrinkage**2 / p
        disturbance = noise_variance * gain + setting.nu**2 * diversity
        errors[index] = setting.w0_norm_squared * signal + disturbance @ weights
    return errors


def _check_penalties(penalties: Iterable[float]) -> Array:
    values = check_sequence("penalties", penalties)
    return np.array([check_float("penalties", value, 0, MAX_PENALTY) for value in values])


def _check_measured_range(setting: Setting, row_variance: float, min_penalty: float) -> None:
    """Raise `NoFormulaError` where the accuracy of `compute_ridge_error` was not measured."""
    alpha_t = setting.alpha_t
    # The approximation neglects the relative variance of the scale that the step gives to a row.
    slope = 2 * abs(alpha_t * (1 - alpha_t)) + alpha_t**2 * setting.p / setting.n_t
    variance = (slope / row_variance) ** 2 * (setting.n_v + 1) / setting.n_t
    low = 0.01 if alpha_t else 1e-30
    limits = {
        f"positive penalties of at least {low:g}, not {min_penalty:g}": min_penalty >= low,
        f"|alpha_t| at most 0.5, not {abs(alpha_t):g}": abs(alpha_t) <= 0.5,
        f"a step variance ≤ 0.08, not {variance:.3g} at n_t = {setting.n_t}": variance <= 0.08,
    }
    check_formula_range(setting, limits, "simulate_ridge")


def simulate_ridge(setting: Setting, penalties: Iterable[float], *, runs: int, seed: Seed) -> Array:
    """Sample the model error of the w that minimises ‖γ − Bw‖² + λ‖w‖², for each penalty λ.

    The errors have exactly the joint distribution of literal MAML's. Above the threshold the cost
    does not grow with p or n_t.

    Args:
        setting (Setting): The tasks and the learner.
        penalties (iterable of float): Values of λ ≥ 0, which all use the same tasks. λ = 0 gives
            `meta_solution`.
        runs (int): Number of independent runs, from 1 to 10⁷.
        seed (int or Generator): Source of randomness.

    Returns:
        An array of shape (len(penalties), runs).

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: `penalties` is empty, a value is out of range, or an array would be too large
            for memory.

    >>> errors = simulate_ridge(Setting(p=32, sigma=2, nu=4), [0, 6], runs=50, seed=0)
    >>> bool(errors[1].mean() < errors[0].mean())
    True
    """
    values, runs = _check_penalties(penalties), check_int("runs", runs, 1, MAX_RUNS)
    check_array_size(len(values) * runs, **{"len(penalties)": len(values)}, runs=runs)
    p, N = setting.p, setting.threshold
    run_size = N * min(p, N + min(setting.s, setting.m + 1))
    setting.require_memory(run_size, "m", "n_v", "p")

    def draw_errors(rng: np.random.Generator, run_count: int) -> list[Array]:
        if p > N:
            B, residual = _draw_reduced_system(rng, run_count, setting)
        else:
            rows = rng.standard_normal((run_count, N, p))
            B, residual = draw_system(rng, rows, setting, setting.s)
        w0 = np.sqrt(setting.w0_norm_squared) * np.eye(1, B.shape[-1])[0]
        return list(_compute_ridge_errors(B, B @ w0 + residual, w0, values))

    return map_batches(draw_errors, run_size, runs=runs, seed=seed)


def _draw_reduced_system(rng: np.random.Generator, runs: int, setting: Setting) -> list[Array]:
    """Draw B and γ − Bw0 for p > N, in a basis of the span of w0, the offsets and B's rows."""
    p, N, n_v, stack = setting.p, setting.threshold, setting.n_v, (runs, setting.m)
    offsets = draw_signal_coordinates(rng, runs, setting.m, setting.s)
    signal_rank = offsets.shape[-1]
    other_columns = draw_wishart_factor(rng, (runs,), N, p - signal_rank)
    B = np.concatenate([rng.standard_normal((runs, N, signal_rank)), other_columns], axis=-1)
    B, noise = B.reshape(*stack, n_v, -1), rng.standard_normal((*stack, n_v))
    if setting.alpha_t:
        # Each task keeps its row space, and gets the Gram matrix and noise of the inner step.
        L, C = draw_step_factors(rng, stack, setting)
        validation_factor = draw_wishart_factor(rng, stack, n_v, p)
        row_factor = np.linalg.cholesky(compute_gram(B))
        B = validation_factor.mT @ C @ solve_lower(row_factor[:, :, None], np.eye(n_v)).mT @ B
        overlap = setting.step * L.mT @ validation_factor
        noise -= predict_labels(overlap, rng.standard_normal(noise.shape))
    diversity = setting.nu / np.sqrt(setting.s) * predict_labels(B[..., :signal_rank].mT, offsets)
    return [B.reshape(runs, N, -1), (diversity + setting.sigma * noise).reshape(runs, N)]


@np.errstate(all="ignore")  # a run that divides by zero fails the pivot check, and uses the SVD
def _compute_ridge_errors(B: Array, gamma: Array, w0: Array, penalties: Array) -> Array:
    """Return ‖ŵ − w0‖² of shape (len(penalties), runs), from each B's smaller Gram matrix."""
    is_wide = B.shape[1] < B.shape[2]
    rhs = gamma if is_wide else predict_labels(B, gamma)
    Q, diagonal, norms = _tridiagonalise_gram(compute_gram(B if is_wide else B.mT), rhs)
    basis = Q @ B if is_wide else Q
    errors = np.empty((len(penalties), len(B)))
    for start in range(0, len(penalties), PENALTY_CHUNK_SIZE):
        chunk = slice(start, start + PENALTY_CHUNK_SIZE)
        pivots = _compute_pivots(diagonal[:, None] + penalties[chunk, None], norms[:, None])
        # This is the y that solves (T + λI)y = Q·rhs, whose only non-zero element is the first.
        y = -np.cumprod(-norms[:, None] / pivots, axis=-1)
        differences = predict_labels(basis[:, None], y) - w0
        errors[chunk] = np.vecdot(differences, differences).T
    # T − cI has positive pivots if and only if all eigenvalues of T exceed c.
    shifted = diagonal - diagonal.max(axis=1, keepdims=True) / MAX_GRAM_CONDITION
    for run in np.flatnonzero(~np.all(_compute_pivots(shifted, norms) > 0, axis=1)):
        U, d, Vt = np.linalg.svd(B[run], full_matrices=False)
        projection = d * (gamma[run] @ U)
        errors[:, run] = [np.sum((projection / (d**2 + x) @ Vt - w0) ** 2) for x in penalties]
    return errors


def _tridiagonalise_gram(gram: Array, rhs: Array) -> tuple[Array, Array, Array]:
    """Run the Lanczos iteration from `rhs` (runs, n), with full reorthogonalisation.

    Returns an orthogonal Q, the diagonal of the tridiagonal T = Q·gram·Qᵀ, and the norms: ‖rhs‖
    followed by T's subdiagonal. On small matrices this is faster than `np.linalg.eigh`.
    """
    Q, diagonal, norms, v = np.zeros_like(gram), np.empty_like(rhs), np.empty_like(rhs), rhs
    for j in range(rhs.shape[1]):
        norms[:, j] = np.sqrt(np.vecdot(v, v))
        Q[:, j] = q = v / norms[:, j, None]
        v = predict_labels(gram, q)
        diagonal[:, j] = np.vecdot(v, q)
        # Remove the two large components first, and then the rounding errors on all rows.
        for rows in (Q[:, max(j - 1, 0) : j + 1], Q[:, : j + 1]):
            v -= predict_labels(rows, predict_labels(rows.mT, v))
    return Q, diagonal, norms


def _compute_pivots(diagonal: Array, norms: Array) -> Array:
    """Eliminate a symmetric tridiagonal matrix from its last row, and return the pivots."""
    pivots = diagonal.copy()
    for j in range(diagonal.shape[-1] - 1, 0, -1):
        pivots[..., j - 1] -= norms[..., j] ** 2 / pivots[..., j]
    return pivots

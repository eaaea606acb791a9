"""Draws that are distributed as in literal MAML, without drawing the data.

docs/numerics.md derives each sampler.
"""

import numpy as np

from lib.meta.setting import Setting
from lib.meta.solvers import compute_gram, multiply_vectors, solve_least_squares, solve_lower
from lib.meta.wishart import draw_signal_coordinates, draw_step_factors, draw_wishart_factor
from lib.validation import Array


def draw_min_norm_errors(rng: np.random.Generator, runs: int, setting: Setting) -> list[Array]:
    """Draw the model error and ideal error for p > N, in an orthonormal basis of B's row space."""
    N = setting.threshold
    # w0 and the δ_i span at most m + 1 axes, with w0 on the first.
    offsets = draw_signal_coordinates(rng, runs, setting.m, setting.s)
    inside_span = rng.standard_normal((runs, offsets.shape[-1], N))
    outside_span = draw_wishart_factor(rng, (runs,), offsets.shape[-1], setting.p - N)
    normaliser = np.linalg.cholesky(compute_gram(inside_span) + compute_gram(outside_span))
    lost_signal = setting.w0_norm_squared * (outside_span[:, 0, 0] / normaliser[:, 0, 0]) ** 2
    coefficients = setting.nu / np.sqrt(setting.s) * offsets @ np.linalg.inv(normaliser)
    x = _draw_interpolator(rng, coefficients @ inside_span, setting)
    return [lost_signal + np.vecdot(x, x), np.vecdot(x, x)]


def _draw_interpolator(rng: np.random.Generator, targets: Array, setting: Setting) -> Array:
    """Draw the x (runs, N) that fits each task's offset in `targets` (runs, m, N), plus noise.

    This is forward substitution in the rows' Bartlett factor. A row's elements to the left of the
    diagonal enter only through their product with one vector, so one Gaussian replaces them.
    """
    (runs, m, N), n_v = targets.shape, setting.n_v
    row_indices = np.arange(N).reshape(m, n_v, 1)
    diagonal = np.sqrt(rng.chisquare(float(setting.p) - row_indices, (m, n_v, runs)))
    gaussian = rng.standard_normal((m, n_v, runs))
    gaussian[0, 0] = 0  # the first row has no element to the left of the diagonal

    # Left of the diagonal, a task's first row has the component `along` on the task's residual,
    # and the squared norm `across` on the other axes. Its noise adds `scale` times that row.
    along = gaussian[:, 0]
    across = rng.gamma(np.maximum(row_indices[:, 0] - 1, 0) / 2, 2, (m, runs))
    scale = np.zeros((m, runs))
    if setting.sigma:
        noise = _draw_whitened_noise(rng, runs, setting)
        squared_row_norm = along**2 + across + diagonal[:, 0] ** 2
        scale = setting.sigma * np.sqrt(np.sum(noise**2, axis=-1).T / squared_row_norm)

    x = np.empty((runs, N))
    for task, start in enumerate(range(0, N, n_v)):
        residual = targets[:, task, :start] - x[:, :start]
        c = scale[task]
        shifted_norm = np.sqrt(np.vecdot(residual, residual)) + c * along[task]
        correction = (along[task] * shifted_norm + c * across[task]) / diagonal[task, 0]
        x[:, start] = targets[:, task, start] + c * diagonal[task, 0] + correction
        # This is ‖target + noise − x‖² over the axes solved so far.
        squared_norm = shifted_norm**2 + c**2 * across[task]
        for row in range(1, n_v):
            squared_norm += correction**2
            correction = gaussian[task, row] * np.sqrt(squared_norm) / diagonal[task, row]
            x[:, start + row] = targets[:, task, start + row] + correction
    return x


def draw_least_squares_errors(rng: np.random.Generator, runs: int, setting: Setting) -> list[Array]:
    """Draw the model error and ideal error for p ≤ N, where they are equal, from B itself."""
    rows = rng.standard_normal((runs, setting.threshold, setting.p))
    x = solve_least_squares(*draw_system(rng, rows, setting, setting.s))
    return [np.vecdot(x, x), np.vecdot(x, x)]


def draw_system(
    rng: np.random.Generator, rows: Array, setting: Setting, s: int, scales: Array | float = 1
) -> tuple[Array, Array]:
    """Draw B (runs, N, p) and γ − Bw0 (runs, N), given the validation samples as `rows`.

    The first `s` columns are true features, and `scales` holds the features' standard deviations.
    """
    B = rows.reshape(len(rows), setting.m, setting.n_v, -1)
    noise = rng.standard_normal(B.shape[:-1])
    if setting.alpha_t:
        X_t = np.reshape(scales, (-1, 1)) * draw_reduced_inputs(rng, (B * scales).mT, setting.n_t)
        overlap = setting.step * (B @ X_t)
        noise -= multiply_vectors(overlap, rng.standard_normal(X_t[..., 0, :].shape))
        B = B - overlap @ X_t.mT
    offsets = setting.nu / np.sqrt(setting.s) * rng.standard_normal((len(rows), setting.m, s))
    residual = multiply_vectors(B[..., :s], offsets) + setting.sigma * noise
    return B.reshape(rows.shape), residual.reshape(len(rows), -1)


def draw_conditional_means(rng: np.random.Generator, runs: int, setting: Setting) -> list[Array]:
    """Draw the signal, diversity and noise terms of the mean given the inputs, for p > N."""
    m, n_v, N = setting.m, setting.n_v, setting.threshold

    def get_task_blocks(matrix: Array) -> Array:
        return np.einsum("riaib->riab", matrix.reshape(runs, m, n_v, m, n_v))

    # G = ZZᵀ for Gaussian rows Z, which span each task's row space whatever the inner step.
    Z_s = draw_signal_coordinates(rng, runs, N, setting.s)
    G_s = compute_gram(Z_s)
    G = G_s + compute_gram(draw_wishart_factor(rng, (runs,), N, setting.p - setting.s))
    inverse = np.linalg.inv(G)
    retained_signal = (Z_s[..., :1].mT @ inverse @ Z_s[..., :1]).ravel()

    # This is a square root of the covariance of a task's unit noise, once its rows are orthonormal.
    noise_root = np.linalg.inv(draw_wishart_factor(rng, (runs, m), n_v, setting.p)).mT
    if setting.alpha_t:
        L, C = draw_step_factors(rng, (runs, m), setting)
        noise_root = np.linalg.solve(C, np.concatenate([noise_root, setting.step * L], axis=-1))
    noise_covariance = compute_gram(np.linalg.cholesky(get_task_blocks(G)) @ noise_root)

    weights = get_task_blocks(inverse)
    return [
        setting.w0_norm_squared * np.maximum(1 - retained_signal, 0),
        setting.nu**2 / setting.s * np.sum(weights * get_task_blocks(G_s), axis=(1, 2, 3)),
        setting.sigma**2 * np.sum(weights * noise_covariance, axis=(1, 2, 3)),
    ]


def _draw_whitened_noise(rng: np.random.Generator, runs: int, setting: Setting) -> Array:
    """Draw the unit noise in each task's equations, once their rows are orthonormal."""
    # These draws are transposed to Fortran order, like the factors of a small n_v.
    shape = (setting.n_v, setting.m, runs)
    # For Wishart V, V^(-1/2)·e is distributed as e over one chi variable.
    chi = np.sqrt(rng.chisquare(setting.p - setting.n_v + 1, shape[1:]))
    noise = (rng.standard_normal(shape) / chi).T
    if not setting.alpha_t:
        return noise
    L, C = draw_step_factors(rng, (runs, setting.m), setting)
    return solve_lower(C, noise - setting.step * multiply_vectors(L, rng.standard_normal(shape).T))


def draw_reduced_inputs(rng: np.random.Generator, X_v: Array, n_t: int) -> Array:
    """Draw the at most n_v combinations of X_t's columns that are not orthogonal to X_v."""
    basis = np.linalg.qr(X_v)[0]
    inside_span = draw_wishart_factor(rng, basis.shape[:-2], basis.shape[-1], n_t)
    gaussian = rng.standard_normal((*basis.shape[:-1], inside_span.shape[-1]))
    return gaussian + basis @ (inside_span - basis.mT @ gaussian)

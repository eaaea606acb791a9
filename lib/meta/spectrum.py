"""The prediction error for Gaussian inputs whose covariance Σ has given eigenvalues."""

import numpy as np
from numpy.typing import ArrayLike

from lib.meta.batches import map_batches
from lib.meta.sampler import draw_system
from lib.meta.setting import Seed, Setting
from lib.meta.solvers import solve_ridge
from lib.meta.theory import check_formula_range, compute_phi
from lib.meta.wishart import draw_wishart_factor
from lib.validation import MAX_MAGNITUDE, Array, check_float, check_vector

# The least N − Σq² at which `benchmarks.spectrum` measures `compute_spectrum_error`.
MIN_RESIDUAL_DOF = 5


def compute_effective_penalty(
    setting: Setting, eigenvalues: ArrayLike, *, penalty: float = 0
) -> float:
    """Solve λ/Λ + Σ ℓ_j/(ℓ_j + Λ) = N for the effective penalty Λ.

    With no inner step, the fit keeps about the share ℓ_j/(ℓ_j + Λ) of the true weight j.

    Args:
        setting (Setting): Only its `p` and its threshold N are used.
        eigenvalues (array of shape (p,)): The eigenvalues ℓ_j ≥ 0 of the inputs' covariance.
        penalty (float, default 0): The λ ≥ 0 in ‖γ − Bw‖² + λ‖w‖².

    Returns:
        Λ, a float. It is 0 if `penalty` is 0 and at most N eigenvalues are positive.

    Raises:
        TypeError: `penalty` is not a number.
        ValueError: `eigenvalues` does not have p elements or is all 0, or a value is out of range.

    >>> round(compute_effective_penalty(Setting(p=90, sigma=1, nu=0), [1] * 90), 6)
    2.0
    """
    variances, _ = _check_eigenvalues(setting, eigenvalues)
    N, penalty = setting.threshold, check_float("penalty", penalty)
    if penalty == 0 and len(variances) <= N:
        return 0.0
    largest, others = np.split(np.sort(variances)[::-1], [N])
    # Λ is at least λ/N and, if there is one, the (N + 1)th eigenvalue over N.
    low, high = np.log([max([penalty, *others[:1]]), penalty + variances.sum()]) - np.log(N)
    while high - low > 1e-12:
        middle = (low + high) / 2
        root = max(np.exp(middle), np.finfo(float).tiny)
        # Summing 1 − q_j over the largest N eigenvalues avoids cancellation against N.
        deficit = N - len(largest) + (root / (largest + root)).sum()
        is_below = penalty > root * (deficit - (others / (others + root)).sum())
        low, high = (middle, high) if is_below else (low, middle)
    return float(np.exp(high))


def compute_spectrum_error(
    setting: Setting, eigenvalues: ArrayLike, *, penalty: float = 0
) -> float:
    """Approximate the expected prediction error, E(xᵀ(ŵ − w0))², for inputs x ~ N(0, Σ).

    This is chapter 15's formula. With q_j = ℓ_j/(ℓ_j + Λ), it needs D = N − Σq_j² ≥ 5.
    It is usually low. In 400 random settings with N from 6 to 120, the terms in σ and ν were off
    by at most 23 % for D < 10, 10 % for D < 20, and 6 % above that. The term in W is less
    accurate where it is tiny: for p < N and a small `penalty` it is up to 68 % low at D = 5, 37 %
    at D = 10, and 19 % at D = 20. If σ and ν are both near 0, use `simulate_spectrum`.

    Args:
        setting (Setting): The tasks and the learner. w0 and the task offsets are spread evenly
            over the first s eigenvectors.
        eigenvalues (array of shape (p,)): The eigenvalues ℓ_j ≥ 0 of Σ. They are not sorted, so
            reverse the ascending result of `np.linalg.eigvalsh` to put w0 on the largest. Set
            its rounding errors to 0: every positive eigenvalue, however small, is a feature.
        penalty (float, default 0): The λ ≥ 0 in ‖γ − Bw‖² + λ‖w‖². 0 gives `meta_solution`.

    Returns:
        The approximate mean, a float.

    Raises:
        TypeError: `penalty` is not a number.
        ValueError: `eigenvalues` does not have p elements or is all 0, or a value is out of range.
        NoFormulaError: α_t ≠ 0 or D < 5. Use `simulate_spectrum` there.

    >>> round(compute_spectrum_error(Setting(p=300, sigma=2, nu=4), [1] * 5 + [0.01] * 295), 2)
    7.59
    """
    effective_penalty = compute_effective_penalty(setting, eigenvalues, penalty=penalty)
    variances, s = _check_eigenvalues(setting, eigenvalues)
    N, phi = setting.threshold, compute_phi(setting)
    # `kept` is q_j, and `lost` is 1 − q_j for the true features.
    kept = variances / (variances + effective_penalty)
    lost = effective_penalty / (variances[:s] + effective_penalty)
    residual_dof = N - kept @ kept
    is_measured = residual_dof >= MIN_RESIDUAL_DOF - 1e-6  # allow for the rounding of Λ
    dof_limit = f"N − Σq² ≥ {MIN_RESIDUAL_DOF}, not {residual_dof:.3g} at penalty = {penalty:g}"
    limits = {"alpha_t = 0": setting.alpha_t == 0, dof_limit: is_measured}
    check_formula_range(setting, limits, "simulate_spectrum")
    omega = kept @ kept / residual_dof
    signal = (1 + omega) * lost**2
    diversity = phi * omega + (1 - phi) * (kept[:s] ** 2 + omega * lost**2)
    terms = (setting.w0_norm_squared * signal + setting.nu**2 * diversity) / setting.s
    return float(variances[:s] @ terms + setting.sigma**2 * omega)


def simulate_spectrum(
    setting: Setting, eigenvalues: ArrayLike, *, penalty: float = 0, runs: int, seed: Seed
) -> Array:
    """Sample the prediction error, (ŵ − w0)ᵀΣ(ŵ − w0), for inputs x ~ N(0, Σ).

    The distribution is that of literal MAML, for every p, α_t and penalty. With no penalty and
    `|p − N| ≤ 3`, the errors can have an infinite variance, so read their median.

    Args:
        setting (Setting): The tasks and the learner. w0 and the task offsets are spread evenly
            over the first s eigenvectors.
        eigenvalues (array of shape (p,)): The eigenvalues ℓ_j ≥ 0 of Σ. They are not sorted, so
            reverse the ascending result of `np.linalg.eigvalsh` to put w0 on the largest. Set
            its rounding errors to 0: every positive eigenvalue, however small, is a feature.
        penalty (float, default 0): The λ ≥ 0 in ‖γ − Bw‖² + λ‖w‖². 0 gives `meta_solution`.
        runs (int): Number of independent runs, from 1 to 10⁷.
        seed (int or Generator): Source of randomness.

    Returns:
        An array of shape (runs,).

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: `eigenvalues` does not have p elements or is all 0, a value is out of range,
            or an array would be too large for memory.

    >>> setting = Setting(p=100, sigma=2, nu=4)
    >>> simulate_spectrum(setting, 1 / np.arange(1, 101), penalty=1, runs=50, seed=0).shape
    (50,)
    """
    variances, s = _check_eigenvalues(setting, eigenvalues)
    N, penalty = setting.threshold, check_float("penalty", penalty)
    # With no inner step, k > N columns of equal variance and zero truth enter only through their
    # Gram matrix, so an N × N Wishart factor replaces them.
    values, counts = np.unique(variances[s:], return_counts=True)
    is_block = (counts > N) & (setting.alpha_t == 0)
    singles = np.append(variances[:s], np.repeat(values[~is_block], counts[~is_block]))
    scales = np.sqrt(np.append(singles, np.repeat(values[is_block], N)))
    run_size = (N + len(scales)) * min(N, len(scales))
    setting.require_memory(run_size, "m", "n_v", "p")
    w0 = np.sqrt(setting.w0_norm_squared / setting.s) * (np.arange(len(scales)) < s)

    def draw_errors(rng: np.random.Generator, run_count: int) -> list[Array]:
        blocks = [draw_wishart_factor(rng, (run_count,), N, dof) for dof in counts[is_block]]
        B = np.concatenate([rng.standard_normal((run_count, N, len(singles))), *blocks], axis=-1)
        B, residual = draw_system(rng, B * scales, setting, s, scales)
        weights = solve_ridge(B, B @ w0 + residual, penalty)
        return [np.sum((scales * (weights - w0)) ** 2, axis=-1)]

    return map_batches(draw_errors, run_size, runs=runs, seed=seed)[0]


def _check_eigenvalues(setting: Setting, eigenvalues: ArrayLike) -> tuple[Array, int]:
    """Return the positive `eigenvalues`, and how many of them are among the first s."""
    values = check_vector("eigenvalues", eigenvalues)
    if len(values) != setting.p:
        raise ValueError(f"eigenvalues must have p = {setting.p} elements, not {len(values)}")
    for index in np.flatnonzero((values < 0) | (values > MAX_MAGNITUDE)):
        check_float(f"eigenvalues[{index}]", values[index])
    if not values.any():
        raise ValueError("eigenvalues must have a positive element; all are 0")
    return values[values > 0], int(np.count_nonzero(values[: setting.s]))

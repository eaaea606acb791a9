"""The approximate effect of an inner step, where no exact formula is known."""

from functools import lru_cache

import numpy as np

from lib.meta.noise import noise_factor
from lib.meta.sampler import draw_reduced_inputs
from lib.meta.setting import Setting
from lib.meta.solvers import compute_gram
from lib.meta.theory import ErrorParts, NoFormulaError, check_formula_range, error_parts
from lib.validation import Array

# The sample size of the step factors, as tasks × n_v, in the mean.
MEAN_EQUATIONS = 30_000
MIN_SAMPLED_TASKS = 16
NEWTON_STEPS = 30


def approximate_error_parts(setting: Setting) -> ErrorParts[float]:
    """Approximate the expected model error below the threshold, with an inner step.

    Each term of the exact mean at α_t = 0 is multiplied by an integral over one task, which has a
    fixed seed. Wherever `error_parts` has an exact result, this function returns that.

    The approximation needs m ≥ 3, p ≥ 2, n_t ≥ 5 and `|α_t| ≤ 1`. In that range it was typically
    within 1 % of simulation. The worst case found was the noise term at m = 3, p = 2, α_t = 1 and a
    large n_t, which is 25 % too low.

    Args:
        setting (Setting): The tasks and the learner.

    Returns:
        `ErrorParts` of floats, whose `total` approximates the expected model error.

    Raises:
        NoFormulaError: There is no exact result, and `setting` is outside the measured range.
        ValueError: The sampled tasks would be too large for memory.

    >>> round(approximate_error_parts(Setting(p=15, sigma=1, nu=0, alpha_t=0.7)).total, 1)
    5.5
    """
    try:
        return error_parts(setting)
    except NoFormulaError:
        limits = {"m ≥ 3": setting.m >= 3, "p ≥ 2": setting.p >= 2}
    check_formula_range(setting, limits | make_step_limits(setting), "simulate")
    parts = error_parts(setting.but(alpha_t=0))
    diversity_gain, noise_gain = estimate_step_factors(setting, MEAN_EQUATIONS)
    return ErrorParts(0.0, parts.diversity * diversity_gain, parts.noise * noise_gain)


def make_step_limits(setting: Setting) -> dict[str, bool]:
    """Return the limits within which `estimate_step_factors` was measured, and if each holds."""
    return {"|alpha_t| ≤ 1": abs(setting.alpha_t) <= 1, "n_t ≥ 5": setting.n_t >= 5}


def estimate_step_factors(setting: Setting, equation_count: int) -> tuple[float, float]:
    """Return the factors by which α_t multiplies the diversity and noise terms.

    Below the threshold they are sampled from about `equation_count` equations.
    """
    if setting.p >= setting.threshold:
        return 1.0, noise_factor(setting).value
    # Settings that differ only in unused parameters share one cache entry.
    cache_key = setting.but(sigma=0, nu=0, s=1, w0_norm_squared=0)
    return _integrate_step_factors(cache_key, equation_count)


@lru_cache(maxsize=4096)
def _integrate_step_factors(setting: Setting, equation_count: int) -> tuple[float, float]:
    p, n_v, rng = setting.p, setting.n_v, np.random.default_rng(0)
    # Beyond 100 features, fewer tasks keep the cost constant.
    task_count = max(100 * equation_count // (n_v * max(p, 100)), MIN_SAMPLED_TASKS)
    setting.require_memory(task_count * n_v * max(p, n_v), "n_v", "p")
    rows = rng.standard_normal((task_count, n_v, p))
    X_t = draw_reduced_inputs(rng, rows.mT, setting.n_t)
    overlap = setting.step * (rows @ X_t)
    with_step = _compute_task_terms(rows - overlap @ X_t.mT, overlap, setting)
    return tuple((with_step / _compute_task_terms(rows, 0 * overlap, setting)).tolist())


def _compute_task_terms(rows: Array, overlap: Array, setting: Setting) -> Array:
    """Return z·E tr(JΓ)/E tr J and z·E tr(JC)/E tr J, as docs/numerics.md defines them.

    `rows` stacks the tasks' B_i, and `overlap` their a·X_vᵀX_t.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(compute_gram(rows))
    rank = min(setting.p, setting.n_v)
    x, eigenvectors = eigenvalues[:, -rank:], eigenvectors[..., -rank:]
    noise_variances = 1 + np.sum((eigenvectors.mT @ overlap) ** 2, axis=-1)
    # mean(zx/(1 + zx)) is concave in z, so Newton's method rises from 0 to the root.
    z, target = 0.0, setting.p / (setting.m * rank)
    for _ in range(NEWTON_STEPS):
        residuals = 1 / (1 + z * x)
        weights = x * residuals**2
        z += (step := (target - z * np.mean(x * residuals)) / weights.mean())
        if step < 1e-6 * z:
            break
    return z * np.array([np.sum(weights * x), np.sum(weights * noise_variances)]) / weights.sum()

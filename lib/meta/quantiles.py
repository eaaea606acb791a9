"""Quantiles of one run's model error, with NumPy alone. docs/numerics.md gives the method."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lib.meta.approximation import estimate_step_factors, make_step_limits
from lib.meta.setting import Setting
from lib.meta.theory import check_formula_range, compute_diversity_scale, compute_step_variances
from lib.validation import Array, check_bounded_array

MIN_PROBABILITY = 1e-6
# A table leaves out a probability of about exp(−LOG_DENSITY_RANGE) at each end.
LOG_DENSITY_RANGE = 25
TABLE_GRID, MIXTURE_GRID = np.linspace(0, 1, 1025), np.linspace(0, 1, 33)
# A χ² with this many times the degrees of freedom of another is constant next to it.
CONSTANT_DOF_RATIO = 1e16
# The sample size, as tasks × n_v, that gives the step factors to about 2 %.
QUANTILE_EQUATIONS = 1500
# The step factors have a closed form up to these values of α_t²·(n_v + 1)/n_t and |α_t|.
MAX_STEP_VARIANCE, MAX_CLOSED_FORM_STEP = 0.01, 0.3
MAX_SECANT_STEPS, LOGIT_TOLERANCE = 30, 1e-3

# Increasing values of a random variable, and its distribution function at those values.
Table = tuple[Array, Array]


def compute_error_quantiles(setting: Setting, probabilities: ArrayLike) -> Array:
    """Compute quantiles of one run's model error: exact if ν = α_t = 0, otherwise approximate.

    They are finite for every p, even where the mean is not. The distribution is that of
    W·Beta((p − N)/2, N/2) + v·χ²(min(p, N))/χ²(`|p − N|` + 1), with the first term only for
    p > N. In the exact case v = σ². Chapter 10 gives the random v of the approximation.
    The result is deterministic.

    The distribution is also exact if ν = σ = 0. Otherwise the approximation needs N ≥ 15, p ≥ 5,
    and m ≥ 3 if p < 2N. With ν > 0 and N > 40 it needs p·√s ≥ 10·(n_v − 3). Unless σ = 0 and p ≥ N,
    a step needs `|α_t| ≤ 1` and n_t ≥ 5. In that range the median was typically within 2 % of
    simulation, and at worst within 14 %. The 5 % and 95 % quantiles were typically within 7 %. The
    worst case found was the 5 % quantile at s = 1, m = 3 and p = N = 39, which is 53 % too high.

    Args:
        setting (Setting): The tasks and the learner.
        probabilities (float or array): Probabilities from 10⁻⁶ to 1 − 10⁻⁶.

    Returns:
        The quantiles of ‖ŵ − w0‖², in the shape of `probabilities`.

    Raises:
        NoFormulaError: The distribution is not known exactly, and `setting` is outside the range in
            which the approximation was measured. Use `simulate` there.
        ValueError: `probabilities` is empty or has a value out of range.

    >>> compute_error_quantiles(Setting(p=30, sigma=1, nu=0), [0.05, 0.5]).round(1)
    array([ 7.2, 64.4])
    """
    levels = check_bounded_array(
        "probabilities", probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY
    )
    p, N = setting.p, setting.threshold
    tables: list[Table] = []
    if p > N and setting.w0_norm_squared:
        ratios, weights = _discretise_chi2_ratio(p - N, N, TABLE_GRID)
        lost_signal = setting.w0_norm_squared / (1 + 1 / ratios)
        tables.append((lost_signal, _integrate_weights(weights)))
    if setting.sigma or setting.nu:
        tables.append(_tabulate_ideal_error(setting))
    if len(tables) < 2:
        return sum((np.interp(levels, cdf, values) for values, cdf in tables), 0 * levels)
    quantiles = [_find_sum_quantile(tables, level) for level in levels.ravel().tolist()]
    return np.reshape(quantiles, levels.shape)[()]


def _tabulate_ideal_error(setting: Setting) -> Table:
    """Tabulate (c_σ + c_ν·χ²(ms)/(ms))·χ²(min(p, N))/χ²(|p − N| + 1)."""
    p, N, rank = setting.p, setting.threshold, min(setting.p, setting.threshold)
    has_step = bool(setting.alpha_t and (setting.sigma or p < N))
    if setting.nu or has_step:
        limits = {
            "m·n_v ≥ 15": N >= 15,
            "p ≥ 5": p >= 5,
            "m ≥ 3 if p < 2·m·n_v": setting.m >= 3 or p >= 2 * N,
            **(make_step_limits(setting) if has_step else {}),
        }
        if setting.nu and N > 40:
            # The mean task offset has s degrees of freedom, and dominates the error if n_v ≫ p.
            limits["p·√s ≥ 10·(n_v − 3)"] = p * math.sqrt(setting.s) >= 10 * (setting.n_v - 3)
        check_formula_range(setting, limits, "simulate")
    diversity_factor, noise_factor = _compute_step_factors(setting) if has_step else (1, 1)
    ratios, weights = _discretise_chi2_ratio(rank, abs(p - N) + 1, TABLE_GRID)
    cdf = _integrate_weights(weights)
    noise = setting.sigma**2 * noise_factor
    diversity = setting.nu**2 * diversity_factor * compute_diversity_scale(setting, p) / rank
    if not diversity:
        return noise * ratios, cdf
    dof, scale = setting.m * setting.s, noise + diversity
    offsets, weights = _discretise_chi2_ratio(dof, CONSTANT_DOF_RATIO * dof, MIXTURE_GRID)
    variances = noise / scale + diversity / scale * CONSTANT_DOF_RATIO * offsets
    values = ratios[::4] * np.interp(cdf[::4], _integrate_weights(weights), variances)
    return scale * values, weights @ np.interp(values / variances[:, None], ratios, cdf)


def _compute_step_factors(setting: Setting) -> tuple[float, float]:
    """Return `estimate_step_factors` to about 2 %, in closed form for a small step."""
    step_variance = setting.alpha_t**2 * (setting.n_v + 1) / setting.n_t
    if abs(setting.alpha_t) <= MAX_CLOSED_FORM_STEP and step_variance <= MAX_STEP_VARIANCE:
        row_variance, noise_gain = compute_step_variances(setting)
        return 1.0, noise_gain / row_variance
    return estimate_step_factors(setting, QUANTILE_EQUATIONS)


def _discretise_chi2_ratio(
    numerator_dof: float, denominator_dof: float, nodes: Array
) -> tuple[Array, Array]:
    """Return quadrature nodes and weights for the ratio of two independent χ² variables."""
    a, b = numerator_dof / 2, denominator_dof / 2
    width = math.sqrt(1 / a + 1 / b)
    # z is the logarithm minus its mode. Its density is Gaussian near 0, with exponential tails.
    gaussian_extent = math.sqrt(2 * LOG_DENSITY_RANGE) * width
    low, high = (math.asinh((gaussian_extent + LOG_DENSITY_RANGE / x) / width) for x in (a, b))
    grid = (low + high) * nodes - low
    z = width * np.sinh(grid)
    # The two forms are equal. Each is free of cancellation when `shape` is the smaller of a and b.
    x, shape = (z, a) if a < b else (-z, b)
    weights = np.exp(shape * x - (a + b) * np.log1p(shape / (a + b) * np.expm1(x))) * np.cosh(grid)
    return a / b * np.exp(z), weights / weights.sum()


def _integrate_weights(weights: Array) -> Array:
    """Return the distribution function at the nodes of `weights`, by the trapezoidal rule."""
    return np.cumsum(weights) - weights / 2


def _compute_sum_cdf(first: Table, second: Table, total: float) -> float:
    """Return Pr(X + Y ≤ `total`) = ∫ F_Y(total − x) dF_X(x), on the nodes of both tables."""
    x = np.sort(np.concatenate([first[0], total - second[0]]))
    first_cdf, second_cdf = np.interp(x, *first), np.interp(total - x, *second)
    return float((first_cdf[1:] - first_cdf[:-1]) @ (second_cdf[1:] + second_cdf[:-1])) / 2


def _find_sum_quantile(tables: list[Table], level: float) -> float:
    """Return the quantile at `level` of the sum of two independent variables."""
    first, second = tables

    def add_quantiles(logit: float) -> float:
        probability = 1 / (1 + math.exp(-logit))
        return sum(float(np.interp(probability, cdf, values)) for values, cdf in tables)

    def compute_logit(probability: float) -> float:
        probability = min(max(probability, 1e-15), 1 - 1e-15)
        return math.log(probability / (1 - probability))

    # The result is the sum of both quantiles at a level u, with 1 − √(1 − level) ≤ u ≤ √level.
    # The logit of the sum's distribution function is nearly linear in that of u.
    low, high = compute_logit(1 - math.sqrt(1 - level)), compute_logit(math.sqrt(level))
    logit = target = compute_logit(level)
    step, residual = 0.0, 0.0
    for _ in range(MAX_SECANT_STEPS):
        previous_residual = residual
        residual = compute_logit(_compute_sum_cdf(first, second, add_quantiles(logit))) - target
        low, high = (low, logit) if residual > 0 else (logit, high)
        slope = max((residual - previous_residual) / step, 0.1) if step else 1.3
        step = -residual / slope
        if not low <= logit + step <= high:
            step = (low + high) / 2 - logit
        logit += step
        if abs(step) < LOGIT_TOLERANCE:
            break
    return add_quantiles(logit)

"""Cross-validation of any estimator on nested subsets of each training fold."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lib.regression.extrapolation import MeasuredCurve
from lib.regression.refitting import Refitter, preserve_global_rngs
from lib.regression.tables import check_categories, take_rows
from lib.validation import check_array_size, check_vector, make_rng

SIZE_COUNT, MIN_SIZE_COUNT, SIZE_RATIO = 7, 4, 8
MIN_TRAINING_ROWS, SCORED_TRAINING_ROWS = 10, 100
MIN_EFFECTIVE_GROUPS = 3
# A fit interpolates if its squared training error is below this fraction of the labels' variance.
INTERPOLATION_TOLERANCE = 0.01


class NestedFolds:
    """Repeated k-fold splits of the groups, with nested training subsets of growing size.

    Attributes:
        codes: The index of each row's group. Without groups, each row is one.
        classes: The class index of each row, or zeros for a regressor.
        effective_count: The number of equal groups whose mean has the same variance (Kish's
            effective sample size). Without groups, it is the number of rows.
        strata: The class index of each group, or zeros unless each group has a single class.
        subset_sizes: The ascending numbers of groups in the subsets of one training fold.
    """

    def __init__(
        self, codes: NDArray, classes: NDArray, folds: int, repeats: int, min_size: int | None
    ) -> None:
        group_sizes = np.bincount(codes)
        group_count, mean_rows = len(group_sizes), group_sizes.mean()
        self.codes, self.classes = codes, classes
        self.folds, self.repeats = min(folds, group_count), repeats
        self.effective_count = len(codes) ** 2 / np.sum(group_sizes**2)
        self.strata = np.zeros(group_count, dtype=int)
        self.strata[codes] = classes
        if not np.array_equal(self.strata[codes], classes):
            self.strata[:] = 0
        largest = group_count * (self.folds - 1) // self.folds
        if min_size is None:
            min_rows = max(MIN_TRAINING_ROWS, 2 * (classes.max() + 1))
            min_groups = max(self.strata.max(), classes.any()) + 1
            smallest = max(min_rows / mean_rows, largest / SIZE_RATIO, min_groups)
        else:
            smallest = max(min_size / mean_rows, 1)
        sizes = np.geomspace(smallest, max(smallest, largest), SIZE_COUNT)
        self.subset_sizes = np.unique(sizes.round().astype(int))
        if len(self.subset_sizes) < MIN_SIZE_COUNT or largest < 1.5 * smallest:
            name, unit = ("X", "rows") if mean_rows == 1 else ("groups", "groups")
            raise ValueError(
                f"{name} has too few {unit} for a curve: with {group_count}, and min_size="
                f"{min_size}, the training sets would range from {smallest:.0f} to {largest} {unit}"
            )
        if self.effective_count < MIN_EFFECTIVE_GROUPS:
            raise ValueError(
                f"groups is too unbalanced: one group has {group_sizes.max()} of {len(codes)} rows"
            )

    def generate_splits(self, rng: np.random.Generator) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the training and validation rows for each repeat, fold and subset size."""
        from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

        can_stratify = np.bincount(self.strata).max() >= self.folds
        splitter = (RepeatedStratifiedKFold if can_stratify else RepeatedKFold)(
            n_splits=self.folds, n_repeats=self.repeats, random_state=int(rng.integers(2**32))
        )
        with warnings.catch_warnings(action="ignore"):  # a class may have fewer rows than folds
            splits = list(splitter.split(self.strata, self.strata))
        for train, _ in splits:
            ranks = np.full(len(self.strata), np.inf)  # infinite for a validation group
            ranks[self._interleave_classes(rng.permutation(train))] = np.arange(len(train))
            row_ranks = ranks[self.codes]
            validation_rows = np.flatnonzero(np.isinf(row_ranks))
            for size in self.subset_sizes:
                yield rng.permutation(np.flatnonzero(row_ranks < size)), validation_rows

    def _interleave_classes(self, groups: NDArray) -> NDArray:
        """Reorder `groups` so that every prefix has about the class proportions of the whole."""
        ranks = np.full(len(groups), np.inf)
        for label in np.unique(self.classes):
            indices = np.flatnonzero(self.strata[groups] == label)
            relative_ranks = np.linspace(0, 1, len(indices), endpoint=False)
            ranks[indices] = np.minimum(ranks[indices], relative_ranks)
            # Groups of mixed classes share one stratum, so the first with this class is promoted.
            has_label = np.isin(groups, self.codes[self.classes == label])
            ranks[np.flatnonzero(has_label)[:1]] = -1
        return groups[np.argsort(ranks, kind="stable")]


@preserve_global_rngs()
def measure_curve(
    refitter: Refitter, X: Any, y: Any, is_classifier: bool, folds: NestedFolds, seed: Any
) -> tuple[MeasuredCurve, int]:
    """Return the curve, and the size at which a double-descent peak is expected, or 0 for none."""
    size_count, row_count, rng = len(folds.subset_sizes), len(y), make_rng(seed)
    check_array_size(folds.repeats * size_count * row_count, repeats=folds.repeats, X=X.shape)
    splits = folds.generate_splits(np.random.default_rng(rng.integers(2**63)))
    datasets = ((take_rows(X, rows), take_rows(y, rows), X, rows, rest) for rows, rest in splits)
    score_fit = partial(_score_fit, is_classifier, np.asarray(y))
    fits = refitter.run_rounds(score_fit, datasets, folds.repeats * folds.folds * size_count, rng)

    losses = np.zeros((size_count, row_count))
    for index, (rows, row_losses, _) in enumerate(fits):
        losses[index % size_count, rows] += row_losses / folds.repeats
    deviations = [np.bincount(folds.codes, row - row.mean()) / row_count for row in losses]
    summaries = np.reshape([summary for *_, summary in fits], (-1, size_count, 3))
    sizes, train_errors, _ = summaries.mean(axis=0).T
    # The second term is the rounding error of labels with a large mean.
    resolution = 0.5 / row_count if is_classifier else 1e-20 * y.var() + 1e-28 * np.mean(y**2)
    curve = MeasuredCurve(
        sizes=sizes.round(),
        train=train_errors,
        validation=losses.mean(axis=1),
        covariance=np.cov(deviations) * len(folds.strata),
        resolution=resolution or 1e-20,
        sample_count=folds.effective_count,
        is_grouped=len(folds.strata) < row_count,
    )
    return curve, int(np.median(summaries[:, -1, 2]))


def _score_fit(is_classifier: bool, labels: NDArray, model: Any, *data: Any) -> tuple:
    """Fit `model`. Return the validation rows, their losses, and a summary of the fit.

    The summary holds the number of training rows, the training error, and the peak size or 0.
    """
    X_train, y_train, X, train, validation = data
    scored = train[: max(SCORED_TRAINING_ROWS, len(validation))]
    rows = np.append(validation, scored)
    try:
        model.fit(X_train, y_train)
        predictions = model.predict(take_rows(X, rows))
    except Exception as error:
        error.add_note(f"estimator was given {len(train)} rows; if too few, increase min_size")
        raise
    check: Any = check_categories if is_classifier else check_vector
    predictions = check("estimator.predict(X)", predictions, X=len(rows))
    losses = predictions != labels[rows] if is_classifier else (predictions - labels[rows]) ** 2
    train_error, weight_count = losses[len(validation) :].mean(), _count_weights(model, X)
    has_peak = weight_count >= len(train) and (
        _is_unregularized_classifier(model, take_rows(X, scored))
        if is_classifier
        else train_error < INTERPOLATION_TOLERANCE * labels.var()
    )
    summary = len(train), train_error, weight_count if has_peak else 0
    return validation, losses[: len(validation)], summary


def _get_final_estimator(model: Any) -> Any:
    """Return the estimator inside fitted pipelines, searches and target transformers."""
    for name in ("_final_estimator", "best_estimator_", "regressor_"):
        if hasattr(model, name):
            return _get_final_estimator(getattr(model, name))
    return model


def _count_weights(model: Any, X: Any) -> int:
    """Return the number of features that a fitted linear model uses, or 0 for a nonlinear one."""
    final = _get_final_estimator(model)
    if isinstance(weights := getattr(final, "coef_", None), np.ndarray):
        return int(np.any(np.atleast_2d(weights) != 0, axis=0).sum())
    # A model from outside scikit-learn may be linear in the columns without having `coef_`.
    return 0 if type(final).__module__.startswith("sklearn.") else int(np.prod(X.shape[1:]))


def _is_unregularized_classifier(model: Any, X_train: Any) -> bool:
    """Whether `model` is discriminant analysis without shrinkage, or interpolates ±1 targets."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV

    final = _get_final_estimator(model)
    if isinstance(final, RidgeClassifier | RidgeClassifierCV):
        return np.mean((abs(model.decision_function(X_train)) - 1) ** 2) < INTERPOLATION_TOLERANCE
    return isinstance(final, LinearDiscriminantAnalysis) and not final.shrinkage

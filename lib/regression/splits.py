"""The assignment of rows, or of whole groups of rows, to training sets."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.regression.tables import check_categories
from lib.validation import check_array_size, check_int, make_rng

MAX_ROUNDS = 10**6


class Splits:
    """`rounds` training sets of `train_size` rows, out of `row_count` rows.

    The rows are shuffled and cut into disjoint parts, and shuffled again when the parts run out.
    Fits from one shuffle are independent, so comparing them measures the whole variance.

    A `train_size` of None means half of the rows. A `row_count` of None means that every training
    set is drawn anew, which is equivalent to one shuffle of `rounds` × `train_size` rows.
    """

    def __init__(self, row_count: int | None, rounds: int, train_size: int | None, seed: Any):
        if row_count and train_size is None:
            train_size = max(row_count // 2, 1)
        self.rounds = check_int("rounds", rounds, 2, MAX_ROUNDS)
        self.train_size = check_int("train_size", train_size)
        self.row_count = row_count or self.rounds * self.train_size
        self.rng = make_rng(seed)
        if (part_count := self.row_count // self.train_size) < 2:
            raise ValueError(
                f"train_size is {train_size}, but can be at most {self.row_count // 2}, half of "
                f"the {row_count} rows: variance is measured between fits that share no row"
            )
        # Only the last shuffle may serve fewer than `part_count` fits.
        self.fits_per_shuffle = np.bincount(np.arange(self.rounds) // part_count)
        self.degrees_of_freedom = self.rounds - len(self.fits_per_shuffle)

    def draw_rows(self) -> NDArray[np.intp]:
        """Return row indices of shape (rounds, train_size), one shuffle after another."""
        rounds, size, counts = self.rounds, self.train_size, self.fits_per_shuffle
        check_array_size(rounds * size, rounds=rounds, train_size=size)
        if len(counts) == 1:  # a partial shuffle suffices
            return self.rng.choice(self.row_count, (rounds, size), replace=False)
        shuffles = self.rng.permuted(np.tile(np.arange(self.row_count), (len(counts), 1)), axis=1)
        return shuffles[:, : counts[0] * size].reshape(-1, size)[:rounds]


def encode_groups(groups: ArrayLike, row_count: int) -> NDArray[np.intp]:
    """Validate `groups`, and return the index of each row's group."""
    return np.unique(check_categories("groups", groups, X=row_count), return_inverse=True)[1]


def split_groups(
    groups: ArrayLike | None, row_count: int, rounds: int, train_size: int | None, seed: Any
) -> tuple[Splits, Iterable, int]:
    """Return the `Splits` of the groups, the row indices of each set, and their expected count.

    Every set has the same number of groups. Filling each to `train_size` rows would make the sets
    of one shuffle depend on each other. If `groups` is None, each row is a group.
    """
    if groups is None:
        splits = Splits(row_count, rounds, train_size, seed)
        return splits, splits.draw_rows(), splits.train_size
    codes = encode_groups(groups, row_count)
    sizes = np.bincount(codes)
    if (group_count := len(sizes)) < 2:
        raise ValueError("groups must have at least 2 distinct values; got 1")
    groups_per_fit = group_count // 2
    if train_size is not None:
        low, high = ceil(row_count / group_count), ceil(row_count / 2)
        name = f"train_size, for {row_count} rows in {group_count} groups,"
        requested_count = check_int(name, train_size, low, high) * group_count // row_count
        groups_per_fit = min(groups_per_fit, requested_count)
    splits = Splits(group_count, rounds, groups_per_fit, seed)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    row_sets = (np.concatenate([members[code] for code in part]) for part in splits.draw_rows())
    return splits, row_sets, round(groups_per_fit * row_count / group_count)

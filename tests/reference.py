"""scikit-learn's `GroupKFold`, with the order of version 1.9 for groups of equal size."""

import numpy as np
import sklearn
from packaging.version import Version
from sklearn.model_selection import GroupKFold

BEFORE_1_9 = Version(sklearn.__version__) < Version("1.9")


class StableGroupKFold(GroupKFold):
    def _iter_test_indices(self, X, y, groups):
        _, numbers, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
        loads, folds = np.zeros(self.n_splits), np.empty(len(sizes), int)
        for group in np.argsort(sizes, kind="stable")[::-1]:
            folds[group] = loads.argmin()
            loads[folds[group]] += sizes[group]
        return (np.flatnonzero(folds[numbers] == fold) for fold in range(self.n_splits))


def group_kfold(n_splits):
    return (StableGroupKFold if BEFORE_1_9 else GroupKFold)(n_splits)

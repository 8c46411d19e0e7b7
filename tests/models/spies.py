"""Estimators that tell what they were given."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps each batch's first feature. It predicts by the last, wrongly after `good_for` rows."""

    def __init__(self, cut=0.0, good_for=np.inf, fails=False):
        self.cut, self.good_for, self.fails = cut, good_for, fails

    def fit(self, X, y):
        raise AssertionError("It must be streamed.")

    def partial_fit(self, X, y, classes=None):
        if self.fails:
            raise RuntimeError("out of luck")
        if classes is not None:
            self.classes_, self.batches_ = classes, []
        self.batches_.append(np.asarray(X)[:, 0].copy())
        return self

    def predict(self, X):
        spoilt = sum(map(len, self.batches_)) > self.good_for
        return ((np.asarray(X)[:, -1] > self.cut) ^ spoilt) * 1


class InMemorySpy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.rows_, self.process_ = np.unique(y), np.asarray(X)[:, 0], os.getpid()
        return self

    def predict(self, X):
        return (np.asarray(X)[:, -1] > 0) * 1


class CountingStep(TransformerMixin, BaseEstimator):
    """Counts the rows that all its copies in this process learn from."""

    rows = []  # noqa: RUF012

    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y=None):
        raise AssertionError("It must be streamed.")

    def partial_fit(self, X, y=None):
        self.rows.append(len(X))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


class Travelling(Spy):
    """Notes each process that it arrives in. Given a path, it ends its worker once, midway."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def __setstate__(self, state):
        super().__setstate__(state)
        if hasattr(self, "batches_"):
            self.processes_ = [*getattr(self, "processes_", []), os.getpid()]

    def partial_fit(self, X, y, classes=None):
        midway = self.marker and len(getattr(self, "batches_", [])) == 3
        if midway and not Path(self.marker).exists():
            Path(self.marker).write_text(str(time.time()))
            os._exit(1)
        return super().partial_fit(X, y, classes)

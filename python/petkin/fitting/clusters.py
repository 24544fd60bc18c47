"""Groups of similar curves."""

import numpy as np

from petkin._types import Array, Floats


def k_means(points: Floats, count: int) -> Array:
    """Each point's cluster, of at most `count`. Nothing is random, and order does not matter."""
    size = np.linalg.norm(points, axis=1)
    labels = np.searchsorted(np.sort(size)[len(size) * np.arange(1, count) // count], size)
    for _ in range(4):
        centres = group_means(points, labels)
        labels = np.argmin((centres**2).sum(axis=1) - 2 * points @ centres.T, axis=1)
    return np.unique(labels, return_inverse=True)[1]


def group_means(values: Floats, labels: Array) -> Floats:
    """The mean row of each label that occurs."""
    members = labels == np.flatnonzero(np.bincount(labels))[:, None]
    return members / members.sum(axis=1, keepdims=True) @ values

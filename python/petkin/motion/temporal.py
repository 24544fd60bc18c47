"""A path through poses that are measured more or less well.

A subject mostly lies still and now and then moves a lot, so the step from one frame to the next
has a heavy-tailed prior (Student's t). Its scale is learnt from the scan. A well-counted frame
keeps its own pose; a nearly empty one leans on its neighbours.
"""

from dataclasses import dataclass

import numpy as np

from petkin._types import Floats
from petkin.frames import Frames
from petkin.motion.pose import levers, matrix_pose, pose_matrix

_DEGREES_OF_FREEDOM = 2.0
_ROUNDS = 15
#: No subject is taken to be stiller than this, in mm for each parameter and ordinary step.
_STILLEST = 0.01


@dataclass(frozen=True)
class Path:
    """Transforms, and the covariance of a small pose applied before each."""

    transforms: Floats
    covariance: Floats
    #: For each frame, the share of what is known of its pose that the frame itself gave.
    own_share: Floats


def smooth_path(transforms: Floats, precision: Floats, frames: Frames, moments: Floats) -> Path:
    """Weigh each frame's measured transform, by its (6, 6) precision, against its neighbours'."""
    centre, lever = moments[:3, 3], levers(moments)
    count = len(frames)
    precision = precision / np.outer(lever, lever) + 1e-6 * np.eye(6)
    steps = matrix_pose(np.linalg.inv(transforms[:-1]) @ transforms[1:], centre) * lever
    # A step's variance grows with the time that it spans.
    spread = np.diff(frames.mid) / 120
    difference = np.kron(np.diff(np.eye(count), axis=0), np.eye(6))
    data = np.zeros((count, 6, count, 6))
    data[np.arange(count), :, np.arange(count), :] = precision
    data = data.reshape(6 * count, -1)

    scale, variance = 1.0, spread.copy()
    for _ in range(_ROUNDS):
        weighted = difference.T / np.repeat(variance, 6)
        covariance = np.linalg.inv(data + weighted @ difference)
        change = -covariance @ weighted @ steps.ravel()
        squared = np.sum((steps + (difference @ change).reshape(-1, 6)) ** 2, axis=1)
        doubt = np.sum(difference @ covariance * difference, axis=1).reshape(-1, 6).sum(axis=1)
        measured = np.maximum(6 - doubt / variance, 0)
        prior = _DEGREES_OF_FREEDOM * scale * spread
        variance = (prior + squared) / (_DEGREES_OF_FREEDOM + measured)
        scale = max((measured.sum() + 1) / (np.sum(measured * spread / variance) + 1), _STILLEST**2)

    blocks = covariance.reshape(count, 6, count, 6)[np.arange(count), :, np.arange(count), :]
    return Path(
        transforms @ pose_matrix(change.reshape(-1, 6) / lever, centre),
        blocks / np.outer(lever, lever),
        np.einsum("kij,kji->k", blocks, precision) / 6,
    )

"""A path through poses that are measured more or less well.

A subject mostly lies still and now and then moves a lot, so the step from one frame to the next
has a heavy-tailed prior (Student's t). Its size, its growth with time and its favourite directions
are learnt from the scan. A well-counted frame keeps its own pose; a nearly empty one leans on its
neighbours.
"""

from dataclasses import dataclass

import numpy as np

from petkin._types import Floats
from petkin.frames import Frames
from petkin.motion.evidence import Evidence
from petkin.motion.pose import expected_error, levers, matrix_pose, pose_matrix

_DEGREES_OF_FREEDOM = 2.0
_ROUNDS = 12
# A step's log variance (mm2) is a line in the log of the time that it spans, counted in 2 minutes.
_USUAL_LINE = np.array([np.log(0.1**2), 1.0])
_LINE_PRECISION = np.diag([3.0**-2, 0.7**-2])
#: The weight, in steps, of the belief that all directions are alike.
_EVEN_STEPS = 3.0


@dataclass(frozen=True)
class Path:
    """Transforms, and the (6, 6) covariance of a small pose applied before each."""

    transforms: Floats
    covariance: Floats
    #: The error in mm to expect of each pose, had its neighbours not helped.
    own_error: Floats


def smooth_path(
    transforms: Floats, evidence: Evidence, frames: Frames, moments: Floats, reference: int
) -> Path:
    """Move each transform but that of `reference` to where evidence and prior agree."""
    centre, lever = moments[:3, 3], levers(moments)
    own_error = expected_error(evidence.own_precision, moments)
    if len(frames) == 1:
        return Path(transforms, np.zeros((1, 6, 6)), own_error)
    evidence = evidence.in_units(lever)
    steps = matrix_pose(np.linalg.inv(transforms[:-1]) @ transforms[1:], centre) * lever
    design = np.c_[np.ones(len(steps)), np.log(np.diff(frames.mid) / 120)]

    # Begin loosely, so that a real step is seen before the prior can smooth it away.
    line, shape = np.array([np.log(0.3**2), 1.0]), np.eye(6)
    variance = np.full(len(steps), 1.0)
    for _ in range(_ROUNDS):
        inverse_shape = np.linalg.inv(shape)
        stiffness = inverse_shape / variance[:, None, None]
        change, covariance, step_covariance = evidence.posterior(steps, stiffness, reference)
        moved = steps + np.diff(change, axis=0)
        # How many of a step's six numbers the images determine.
        measured = np.clip(6 - np.sum(stiffness * step_covariance, axis=(1, 2)), 0, 6)
        squared = np.sum(moved @ inverse_shape * moved, axis=1)
        second_moments = moved[:, :, None] * moved[:, None, :] + step_covariance

        line = _better_line(line, design, squared, measured)
        variance = _step_variance(np.exp(design @ line), squared, measured)
        directions = second_moments / np.sum(inverse_shape * second_moments, (1, 2), keepdims=True)
        shape = 6 * directions.sum(axis=0) + _EVEN_STEPS * np.eye(6)
        shape /= np.linalg.det(shape) ** (1 / 6)

    return Path(
        transforms @ pose_matrix(change / lever, centre),
        covariance / np.outer(lever, lever),
        own_error,
    )


def _step_variance(usual: Floats, squared: Floats, measured: Floats) -> Floats:
    return (_DEGREES_OF_FREEDOM * usual + squared) / (_DEGREES_OF_FREEDOM + measured)


def _better_line(line: Floats, design: Floats, squared: Floats, measured: Floats) -> Floats:
    """One step of Fisher scoring."""
    usual = np.exp(design @ line)
    half = _DEGREES_OF_FREEDOM / 2
    score = half * (1 - usual / _step_variance(usual, squared, measured))
    information = half * measured / (_DEGREES_OF_FREEDOM + measured)
    step = np.linalg.solve(
        design.T * information @ design + _LINE_PRECISION,
        design.T @ score - _LINE_PRECISION @ (line - _USUAL_LINE),
    )
    return line + step / max(1, np.abs(design @ step).max())

"""Groupwise image registration: each frame to what a kinetic model of the whole scan predicts."""

import numpy as np

from petkin._types import Floats
from petkin.basis import exponential_basis, interpolate_frames
from petkin.linear.pursuit import basis_pursuit
from petkin.motion.head import Head, Pyramid
from petkin.motion.pose import expected_error
from petkin.motion.rigid import align
from petkin.motion.temporal import Path, smooth_path
from petkin.resample import Image, smooth


def groupwise(pyramid: Pyramid, head: Head, transforms: Floats, mu=4.0, rounds=3) -> Path:
    threads, frames = pyramid.threads, pyramid.frames
    data, affine = pyramid.fine
    moving = Image(smooth(data, affine, 1.2 * pyramid.spacing, threads=threads), affine)
    for _ in range(rounds):
        aligned = head.aligned(moving, transforms, threads)
        curves = aligned[head.mask][::7]
        curves = curves[np.isfinite(curves).all(axis=1)]
        curve = np.nanmean(curves, axis=0)
        rates = np.geomspace(0.006, 0.6, 9)
        basis = np.vstack(
            [curve, exponential_basis(frames, *interpolate_frames(frames, curve), rates)]
        )
        weights = 1 / (np.maximum(curve, 0.02 * curve.max()) * frames.variance_factor)
        rest = curves - basis_pursuit(curves, basis, weights, 1e-2 * np.sqrt(curve**2 @ weights))
        weights /= np.nanmean(rest**2 * weights)
        predicted = basis_pursuit(aligned, basis, weights, mu, leave_out=True, threads=threads)
        found = align(
            head.masked(predicted), moving, transforms, head.centre, iterations=3, threads=threads
        )
        lost = (expected_error(found.precision, head.moments) > pyramid.spacing)[:, None, None]
        path = smooth_path(
            np.where(lost, transforms, found.transforms),
            np.where(lost, 0, found.precision),
            frames,
            head.moments,
        )
        transforms = path.transforms
    return path

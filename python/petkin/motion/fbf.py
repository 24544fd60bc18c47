"""Frame-by-frame registration: every frame to the reference frame, by mutual information."""

import numpy as np

from petkin._types import Floats
from petkin.motion.head import Head, Pyramid
from petkin.motion.pose import expected_error
from petkin.motion.rigid import align
from petkin.motion.temporal import Path, smooth_path
from petkin.resample import Image, smooth


def frame_by_frame(pyramid: Pyramid, head: Head, start: Floats, reference: int) -> Path:
    threads = pyramid.threads
    data, affine = pyramid.fine
    moving = Image(smooth(data, affine, 1.5 * pyramid.spacing, threads=threads), affine)
    fixed = head.masked(
        head.aligned(Image(moving.data[..., reference], affine), start[reference], 1)
    )
    found = align(fixed, moving, start, head.centre, cost="mutual information", threads=threads)
    # In noise alone the optimiser finds a false match, and finds it with some confidence.
    lost = expected_error(found.precision, head.moments) > pyramid.spacing
    transforms = np.where(lost[:, None, None], start, found.transforms)
    precision = np.where(lost[:, None, None], 0, found.precision)
    transforms[reference] = start[reference]
    others = np.delete(precision, reference, axis=0)
    precision[reference] = others[np.argmax(np.trace(others, axis1=1, axis2=2))]
    return smooth_path(transforms, precision, pyramid.frames, head.moments)

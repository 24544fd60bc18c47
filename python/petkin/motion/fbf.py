"""Frame-by-frame registration: every frame to the reference frame, by mutual information."""

import numpy as np

from petkin._types import Floats
from petkin.motion.evidence import Evidence
from petkin.motion.head import Head, Pyramid
from petkin.motion.pose import expected_error
from petkin.motion.rigid import align
from petkin.motion.temporal import Path, smooth_path
from petkin.resample import Image, smooth

#: The FWHM of smoothing, in spacings.
_SMOOTHING = 1.5


def frame_by_frame(pyramid: Pyramid, head: Head, start: Floats, reference: int) -> Path:
    data, affine = pyramid.fine
    fixed = head.aligned(Image(data[..., reference], affine), start[reference], pyramid.threads)
    transforms, precision = register_frames(fixed, pyramid.fine, start, head, pyramid)
    transforms[reference], precision[reference] = start[reference], 0
    evidence = Evidence.of_each_frame(precision)
    return smooth_path(transforms, evidence, pyramid.frames, head.moments, reference)


def register_frames(
    fixed: Floats, moving: Image, start: Floats, head: Head, pyramid: Pyramid
) -> tuple[Floats, Floats]:
    """Each frame's transform and its precision. `fixed` lies on the head's box."""
    fwhm, threads = _SMOOTHING * pyramid.spacing, pyramid.threads
    found = align(
        head.masked(smooth(fixed, head.affine, fwhm, threads=threads)),
        Image(smooth(*moving, fwhm, threads=threads), moving.affine),
        start,
        head.centre,
        cost="mutual information",
        threads=threads,
    )
    # In noise alone the optimiser finds a false match, and finds it with some confidence.
    lost = (expected_error(found.precision, head.moments) > pyramid.spacing)[:, None, None]
    return np.where(lost, start, found.transforms), np.where(lost, 0, found.precision)

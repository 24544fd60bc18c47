"""Estimating how a subject moved during a scan."""

import numpy as np

from petkin._types import Booleans, Progress
from petkin.blood import Blood
from petkin.motion.chain import chained_start
from petkin.motion.fbf import frame_by_frame
from petkin.motion.gir import groupwise
from petkin.motion.head import Head, Pyramid
from petkin.motion.reference import default_reference_frame
from petkin.motion.result import Motion, PoseStatus
from petkin.scan import Scan


def estimate_motion(
    scan: Scan,
    method: str = "gir",
    reference_frame: int | None = None,
    reference_region: Booleans | None = None,
    *,
    blood: Blood | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Motion:
    """Estimate the rigid motion of each frame."""
    if method == "cardiac":
        from petkin.cardiac import estimate_translations

        return estimate_translations(scan, reference_frame=reference_frame, threads=threads)
    pyramid = Pyramid.of(scan, threads)
    anchor = default_reference_frame(scan.frames, pyramid.activity)
    reference = anchor if reference_frame is None else reference_frame
    start = chained_start(pyramid, anchor)
    head = Head.find(pyramid, start)
    if method == "gir":
        path = groupwise(pyramid, head, start)
    else:
        path = frame_by_frame(pyramid, head, start, reference)
    to_reference = path.transforms[reference]
    return Motion(
        path.transforms @ np.linalg.inv(to_reference),
        np.sqrt(np.diagonal(path.covariance, axis1=1, axis2=2)),
        np.where(path.own_share < 0.1, PoseStatus.BORROWED, PoseStatus.MEASURED),
        to_reference @ head.moments @ to_reference.T,
        reference,
        method,
    )

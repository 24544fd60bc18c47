"""Groupwise image registration: each frame to what a kinetic model of the whole scan predicts.

The loop is that of Jiao et al.; `petkin.motion.joint` says how its registration step differs.
"""

import numpy as np

from petkin._types import Array, Booleans, Floats, Progress
from petkin.blood import Blood
from petkin.frames import Frames
from petkin.motion.evidence import Evidence
from petkin.motion.fbf import frame_by_frame, register_frames
from petkin.motion.head import Head, Pyramid
from petkin.motion.joint import joint_evidence
from petkin.motion.kinetics import Kinetics, arterial_basis, fast_curve, reference_basis
from petkin.motion.pose import rms_distance
from petkin.motion.temporal import Path, smooth_path
from petkin.resample import Image, resample, shrink

_MAX_ROUNDS = 15
#: Converged once frames move by less than this fraction of the spacing, on average.
_TOLERANCE = 0.005
#: The share of the head that must lie inside the field of view in every frame of the group.
_COMMON_SHARE = 0.55
_FEWEST_FRAMES = 4
_FEWEST_CURVES = 50


def groupwise(
    pyramid: Pyramid,
    head: Head,
    transforms: Floats,
    reference: int,
    region: Image | None = None,
    blood: Blood | None = None,
    progress: Progress | None = None,
) -> Path:
    """Improve `transforms`. `region` is the reference region's share of each voxel."""
    threads = pyramid.threads
    aligned = head.aligned(pyramid.fine, transforms, threads)
    group = _group(aligned, head.mask)
    if len(group) < _FEWEST_FRAMES:
        return frame_by_frame(pyramid, head, transforms, reference)
    frames = pyramid.frames[group]
    # A frame that is blank, or mostly out of view, is registered to the nearest of the group.
    others = np.setdiff1d(np.arange(len(transforms)), group)
    nearest = group[np.abs(group - others[:, None]).argmin(axis=1)]

    for round_ in range(_MAX_ROUNDS):
        members = aligned if len(others) == 0 else aligned.T[group].T
        curves, in_region = _sample(members, head, pyramid.spacing, region)
        if len(curves) < _FEWEST_CURVES:
            return frame_by_frame(pyramid, head, transforms, reference)
        kinetics = Kinetics.suited_to(curves, _basis(frames, curves, in_region, blood), frames)
        scales, shared = kinetics.shared_curves(curves)
        evidence = joint_evidence(members, head, scales, shared, pyramid.spacing, threads)

        start, precision = transforms.copy(), np.zeros((len(transforms), 6, 6))
        if len(others):
            moving = Image(pyramid.fine.data[..., others], pyramid.fine.affine)
            start[others], precision[others] = register_frames(
                aligned[..., nearest], moving, start[others], head, pyramid
            )
        evidence = Evidence.of_each_frame(precision).with_frames(group, evidence)
        path = smooth_path(start, evidence, pyramid.frames, head.moments, reference)

        moved = rms_distance(path.transforms, transforms, head.moments).mean()
        if moved < _TOLERANCE * pyramid.spacing:
            break
        if progress is not None:
            progress(1 - 0.7 ** (round_ + 1))
        transforms = path.transforms
        aligned = head.aligned(pyramid.fine, transforms, threads)
    return path


def _group(aligned: Floats, mask: Booleans) -> Array:
    """The frames that are fitted together."""
    seen = np.isfinite(aligned[::2, ::2, ::2][mask[::2, ::2, ::2]]).T
    seen &= (np.fmax.reduce(aligned, axis=(0, 1, 2)) > 0)[:, None]
    widest_first = np.argsort(-seen.sum(axis=1), kind="stable")
    common = np.logical_and.accumulate(seen[widest_first]).sum(axis=1)
    return np.sort(widest_first[common > _COMMON_SHARE * common[0]])


def _sample(
    aligned: Floats, head: Head, spacing: float, region: Image | None
) -> tuple[Floats, Floats]:
    """The curves of the head's coarse voxels, and the reference region's share of each."""
    complete = head.mask & np.isfinite(aligned).all(axis=3)
    inside = shrink(complete, head.affine, 2 * spacing, threads=1).data > 0.99
    coarse, affine = shrink(aligned, head.affine, 2 * spacing, threads=1)
    share = np.zeros(inside.shape, np.float32)
    if region is not None:
        to_region = np.linalg.inv(region.affine) @ affine
        share = resample(
            region.data, to_region, share.shape, interpolation="linear", outside=0, threads=1
        )
    return coarse[inside].astype(float), share[inside]


def _basis(frames: Frames, curves: Floats, in_region: Floats, blood: Blood | None) -> Floats:
    if blood is not None:
        return arterial_basis(frames, blood)
    # A region that has left the field of view is as good as none.
    if in_region.sum() < 1:
        return reference_basis(frames, fast_curve(curves, frames))
    return reference_basis(frames, np.average(curves, axis=0, weights=in_region))

"""A first, rough path, which follows a head however far it goes."""

import numpy as np

from petkin._types import Floats, Progress
from petkin.masks import foreground
from petkin.motion.head import Pyramid
from petkin.motion.pose import expected_error, position_moments
from petkin.motion.rigid import align
from petkin.resample import Image, frame_mean, resample, shrink
from petkin.scan import Volume

#: How much of the running template is forgotten with each well-counted frame.
_FORGETTING = 0.5


def chained_start(pyramid: Pyramid, first: int, progress: Progress | None = None) -> Floats:
    """Work outwards from frame `first`, registering each frame to the mean of those just before.

    Neighbours look alike whatever the tracer. A frame too empty to place takes the last pose.
    """
    data, affine = pyramid.coarse
    counts, spacing = pyramid.counts, pyramid.spacing
    head = foreground(Volume(data[..., first], affine), 0.4, threads=1)
    moments = position_moments(head if head.any() else ~head, affine)
    centre = moments[:3, 3]
    rough = shrink(data, affine, 4 * spacing, 5 * spacing, threads=pyramid.threads)

    transforms = np.tile(np.eye(4), (len(counts), 1, 1))
    for direction in (1, -1):
        template, weight = data[..., first] / pyramid.activity[first], counts[first]
        for frame in range(first + direction, len(counts) if direction > 0 else -1, direction):
            if progress is not None:
                progress((frame - first if direction > 0 else len(counts) - frame) / len(counts))
            start = transforms[[frame - direction]]
            # Far from the right place a rotation means nothing, so shift first.
            shifted = align(
                shrink(template, affine, 4 * spacing, 5 * spacing, threads=1),
                Image(rough.data[..., frame], rough.affine),
                start,
                centre,
                rotate=False,
                threads=1,
            )
            moving = Image(data[..., frame], affine)
            found = align(Image(template, affine), moving, shifted.transforms, centre, threads=1)
            if (
                pyramid.activity[frame] <= 0
                or expected_error(found.precision, moments) > 2 * spacing
            ):
                transforms[frame] = start[0]
                continue
            transforms[frame] = found.transforms[0]
            to_source = np.linalg.inv(affine) @ transforms[frame] @ affine
            aligned = resample(moving.data, to_source, interpolation="linear", threads=1)
            weight *= 1 - _FORGETTING * min(1, counts[frame] / np.median(counts))
            both = np.stack([template.T, aligned.T / pyramid.activity[frame]]).T
            template = frame_mean(both, np.array([weight, counts[frame]]), threads=1)
            weight += counts[frame]
    return transforms

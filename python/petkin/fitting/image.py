"""Fitting every voxel of a scan."""

from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from petkin._native import progress_between
from petkin._types import Progress
from petkin.curves import Curves
from petkin.fitting.curves import FitOptions, check_frames, to_settings
from petkin.fitting.result import Fit
from petkin.models import Model
from petkin.slabs import ScanSource, slabs


class ImageOptions(FitOptions, total=False):
    independent: bool
    prior_images: Mapping[str, tuple[ArrayLike, ArrayLike]] | None
    delay_map: ArrayLike | None
    progress: Progress | None


def fit_slabs(
    model,
    scan,
    mask=None,
    *,
    independent=False,
    prior_images=None,
    delay_map=None,
    progress=None,
    **options,
) -> Iterator[tuple[slice, Fit]]:
    yield slice(0, scan.data.shape[2]), fit_image(model, scan, mask, progress=progress, **options)


def fit_image(
    model,
    scan,
    mask=None,
    *,
    independent=False,
    prior_images=None,
    delay_map=None,
    progress=None,
    **options,
) -> Fit:
    curves = Curves(
        scan.data[:, :, slice(0, scan.data.shape[2])],
        None if mask is None else np.asarray(mask) != 0,
    )
    settings = to_settings(model.frames, **{"nan_is_missing": scan.nan_is_missing, **options})
    model = model.adapted_to(curves.thinned(20000), settings)
    return Fit(model, curves.layout(), model.solve(curves, settings, progress))

"""Fitting every voxel of a scan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from petkin._native import progress_between, thread_count
from petkin._types import Array, Booleans, Progress
from petkin.curves import Curves, Layout
from petkin.errors import InputError
from petkin.fitting.curves import FitOptions, check_frames, to_settings
from petkin.fitting.noise import learn_noise
from petkin.fitting.pooling import Pools
from petkin.fitting.result import Fit
from petkin.fitting.sharing import Sharing
from petkin.fitting.survey import Survey
from petkin.fitting.voxelwise import PriorImages, Voxelwise
from petkin.fitting.windows import Window, windows
from petkin.models import BayesianModel, Estimates, Model, Settings
from petkin.slabs import ScanSource


class ImageOptions(FitOptions, total=False):
    """The keywords of `fit_image`."""

    independent: bool
    prior_images: PriorImages | None
    delay_map: ArrayLike | None


def fit_image(
    model: Model,
    scan: ScanSource,
    mask: ArrayLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[ImageOptions],
) -> Fit:
    """Fit the voxels of a scan, which share what can be learnt of their noise and their priors.

    The keywords of `fit` hold here too. `weights` or ``noise="uniform"`` replace the learnt noise.

    Parameters
    ----------
    model : Model
    scan : Scan
        Or a file from `petkin.io.open_scan`, which is read a few slices at a time.
    mask : (x, y, z) array_like, optional
        The voxels to fit; by default all. The others get NaN and the status "outside mask".
    independent : bool
        Whether to fit each voxel under the model's own priors. By default a Bayesian model takes
        each voxel's priors from its cluster of similar curves and from its like neighbours.
    prior_images : mapping, optional
        For a parameter, an image of its prior's median and an image or a number for the SD.
    delay_map : (x, y, z) array_like, optional
        Each voxel's delay in seconds, in place of the model's. It is rounded to 0.2 s.
    """
    parts = [fit for _, fit in fit_slabs(model, scan, mask, progress=progress, **options)]
    return parts[0] if len(parts) == 1 else _stacked(parts)


def fit_slabs(
    model: Model,
    scan: ScanSource,
    mask: ArrayLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[ImageOptions],
) -> Iterator[tuple[slice, Fit]]:
    """As `fit_image`, a range of z at a time, so that no file or map need fit in memory.

    Every voxel gets the result that it would get in one piece.
    """
    check_frames(model, scan.data.shape[3])
    inside = _checked_mask(mask, scan.data.shape[:3])
    plan = _plan(model, scan, inside, **options)
    done = np.r_[0, np.count_nonzero(inside, axis=(0, 1)).cumsum()] if progress else np.zeros(1)
    for window in windows(scan, inside, plan.sharing.pooling.halo if plan.sharing else 0):
        span = done.take([window.core.start, window.core.stop], mode="clip") / max(done[-1], 1)
        yield window.core, plan.fit(window, progress_between(progress, *span))
    if progress is not None:
        progress(1.0)


@dataclass(frozen=True)
class Plan:
    """All that was learnt from the whole image before any voxel is fitted."""

    model: Model
    settings: Settings
    shape: tuple[int, ...]
    given: Voxelwise
    sharing: Sharing | None

    def fit(self, window: Window, progress: Progress | None) -> Fit:
        mask = window.mask[:, :, window.inner]
        count = np.count_nonzero(mask)
        curves = window.curves if count == mask.size else Curves(window.curves.data, mask)
        if self.sharing is None or not count:
            return Fit(self.model, curves.layout(), self._solve(window, curves, None, progress))

        # Where most voxels are fitted, whole maps take less memory than a list and the maps too.
        whole = 2 * count > mask.size and self.settings.sampler is None
        layout: Layout = (window.curves if whole else curves).layout()
        estimates, done = None, 0
        threads = self.settings.threads
        size = int(np.clip(count // 16, 12_000 * thread_count(threads), 2**18))
        for pools in self.sharing.pooling.batches(window, size, threads):
            step = progress_between(
                progress, done / count, (done := done + len(pools.place)) / count
            )
            part = self._solve(window, window.curves[pools.place], pools, step)
            estimates = estimates or part.blank(len(layout))
            estimates.put(layout.columns(pools.place), part)
        assert estimates is not None
        return Fit(self.model, layout, estimates)

    def _solve(
        self, window: Window, curves: Curves, pools: Pools | None, progress: Progress | None
    ) -> Estimates:
        model, settings, given = self.model, self.settings, self.given
        if given:
            given = given.at(window.voxels(curves))
        if settings.sampler is not None:
            streams = np.ravel_multi_index(window.voxels(curves), self.shape)
            settings = replace(settings, streams=streams)
        if self.sharing is not None and pools is not None:
            settings = replace(settings, priors=self.sharing.priors(pools, given), starts=0)
        elif given.priors and isinstance(model, BayesianModel):
            defaults = np.repeat(model.prior_normal(), len(curves), axis=1)
            settings = replace(settings, priors=given.override(model, defaults))
        return given.solve(model, curves, settings, progress)


def _plan(
    model: Model,
    scan: ScanSource,
    mask: Booleans,
    *,
    independent: bool = False,
    prior_images: PriorImages | None = None,
    delay_map: ArrayLike | None = None,
    **options: Unpack[FitOptions],
) -> Plan:
    options.setdefault("nan_is_missing", scan.nan_is_missing)
    settings = to_settings(model.frames, **options)
    given = Voxelwise.checked(model, mask.shape, delay_map, prior_images)
    survey = Survey.of(scan, mask, settings.noise)
    enough = len(survey.labels) > 0
    if enough and settings.noise.proportional.any():
        settings = replace(settings, noise=learn_noise(survey, model.frames, settings.noise))
    model = model.adapted_to(Curves(survey.curves), settings)
    sharing = None
    if enough and not independent and isinstance(model, BayesianModel):
        sharing = Sharing.learn(model, settings, scan, mask, survey, given)
    return Plan(model, settings, mask.shape, given, sharing)


def _checked_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> Booleans:
    if mask is None:
        return np.broadcast_to(True, shape)
    values = np.asarray(mask)
    if values.shape != shape:
        raise InputError(f"the mask has shape {values.shape}, but the scan {shape}")
    return values if values.dtype == bool else np.abs(values) > 0


def _stacked(parts: list[Fit]) -> Fit:
    """One fit from the fits of consecutive slabs, whose windows have z as their slowest axis."""
    starts = np.cumsum([0, *(np.prod(part.shape) for part in parts)])
    chosen: list[Array] = [
        start + np.ravel_multi_index(part.layout.indices(), part.shape, order="F")
        for start, part in zip(starts, parts, strict=False)
    ]
    shape = (*parts[0].shape[:2], sum(part.shape[2] for part in parts))
    filled = [part.estimates for part in parts if len(part.layout)] or [parts[0].estimates]
    names = filled[0].arrays()
    joined = {name: np.concatenate([getattr(e, name) for e in filled], axis=-1) for name in names}
    return Fit(parts[0].model, Layout(shape, "F", np.concatenate(chosen)), Estimates(**joined))

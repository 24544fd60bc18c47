"""The heart's position in every frame, the blood-pool frames included.

No one image resembles both the bolus in the right ventricle and the wall minutes later. But every
frame is a mix of the same three images, and frames that hold two of them tie those together. The
shifts of all frames are solved at once, with the three images eliminated in closed form.
"""

from dataclasses import dataclass

import numpy as np

from petkin._types import Array, Floats
from petkin.cardiac.components import Components, find_components, projection
from petkin.cardiac.grid import cube, details, positions, probe, translated, with_data
from petkin.cardiac.matching import match_in_turn
from petkin.cardiac.outline import mesh
from petkin.cardiac.path import most_likely_path
from petkin.cardiac.phases import Phases
from petkin.cardiac.shell import Shell
from petkin.motion.result import PoseStatus
from petkin.resample import smooth
from petkin.scan import Scan, Volume

#: Features finer than these steer the first match and the final steps.
COARSE_DETAIL, DETAIL = 24.0, 14.0  # mm
MAX_ITERATIONS = 10
TOLERANCE = 0.08  # mm
#: About this many voxels of the working grid share their noise.
VOXELS_PER_SAMPLE = 20
#: The part of a frame's signal that three components are not expected to explain.
MODEL_ERROR = 0.02
#: How far a voxel's washout may differ from the wall's, in units of `Components.washout`.
WASHOUT_SPREAD = 3.0


@dataclass(frozen=True)
class Translations:
    #: (frames, 3) in mm, and their (3 frames, 3 frames) covariance.
    shifts: Floats
    covariance: Floats
    status: Array


def first_shifts(
    work: Scan, phases: Phases, shell: Shell, late: Volume, *, threads: int | None = None
) -> Floats:
    """Match the frames from late to early against the wall, its cavity and their neighbours."""
    coarse = cube(work, shell.centre, 36, 5.5, 7, threads=threads)
    wall = cube(late, shell.centre, 36, 5.5, 5, threads=threads)
    points = positions(coarse)
    cavity = np.clip(shell.inside(points) / 12 + 0.5, 0, 1)
    cavity *= np.clip(((points - shell.origin) @ shell.axis - shell.base) / 40 + 0.75, 0, 1)
    shapes = [details(each, COARSE_DETAIL).data for each in (wall, with_data(wall, cavity))]
    order = np.r_[phases.late, np.arange(phases.late[0])[::-1]]
    coarse = details(coarse, COARSE_DETAIL, threads=threads)
    shifts, _ = match_in_turn(coarse, order, _window(coarse, shell, late), shapes, threads=threads)
    return shifts[np.argsort(order)]


def refine_shifts(
    work: Scan, shell: Shell, late: Volume, shifts: Floats, *, threads: int | None = None
) -> Translations:
    """Gauss-Newton steps on all the shifts together."""
    edges = details(work, DETAIL, threads=threads)
    window = _window(work, shell, late)
    for iteration in range(MAX_ITERATIONS):
        if iteration in (0, 2):
            aligned = with_data(work, translated(work, shifts, threads=threads))
            components = find_components(aligned, shell)
        frames = with_data(work, translated(edges, shifts, threads=threads))
        precision, pull, misfit = _evidence(frames, window, components)
        before, (shifts, covariance) = shifts, most_likely_path(shifts, precision, pull)
        if iteration >= 2 and np.linalg.norm(shifts - before, axis=1).mean() < TOLERANCE:
            break
    return Translations(shifts, covariance, _status(precision, misfit))


def _window(grid: Scan, shell: Shell, late: Volume) -> Floats:
    """Both ventricles and what touches them. Organs farther off need not move with the heart."""
    points = positions(grid)
    behind = shell.base - (points - shell.origin) @ shell.axis
    distance = np.linalg.norm(points - shell.centre, axis=-1)
    margin = np.minimum(np.minimum(shell.inside(points) + 55, 40 - behind), 85 - distance)
    # Nor need a hot liver, whose edge would otherwise outweigh the whole heart.
    heat = with_data(late, smooth(late.data**2, late.affine, 18, threads=1))
    usual = np.nanmedian(probe(heat, shell.points(*mesh(shell)), interpolation="linear", threads=1))
    excess = np.fmax(probe(heat, points, interpolation="linear", threads=1) / (1.5 * usual), 1)
    return np.asarray(np.clip(margin / 15, 0, 1) / excess, np.float32, order="F")


def _evidence(
    aligned: Scan, window: Floats, components: Components
) -> tuple[Floats, Floats, Floats]:
    """The precision and pull of a change to the shifts, and each frame's misfit over its noise."""
    peak = components.curves.max()
    values = aligned.data.reshape(-1, len(aligned.frames), order="F").T / np.float32(peak)
    weight = window.ravel(order="F").copy()
    missing = ~np.isfinite(values)
    seen = missing @ weight < np.median(missing @ weight) + 0.3 * weight.sum()
    values[missing] = 0
    known = ~missing[seen].any(axis=0)
    weight *= known
    products = ((values * weight) @ values.T / max(weight.sum(), 1)).astype(float)
    curves, precision, misfit = _learn(
        products, components.curves / peak, components.variance, seen
    )

    to_uptake = projection(curves, precision)[0]
    curves = np.c_[curves, components.washout / peak]
    stiffness = np.zeros(curves.shape[1])
    stiffness[-1] = 1 / (WASHOUT_SPREAD**2 * (to_uptake @ products @ to_uptake) + 1e-30)
    to_amounts = projection(curves, precision, stiffness)
    amounts = to_amounts.astype(np.float32) @ values
    residuals = values - curves.astype(np.float32) @ amounts
    # Where other kinetics rule, as in the liver, a voxel says less about position.
    squares = (precision.astype(np.float32) @ residuals**2).reshape(window.shape, order="F")
    surprise = smooth(squares, aligned.affine, 14, threads=1).ravel(order="F")
    weight /= np.maximum(surprise / len(precision), 1)

    amounts[:, ~known] = np.nan
    images = amounts.reshape(-1, *window.shape[::-1])
    slopes = np.stack([np.gradient(images, aligned.affine[0, 0], axis=a) for a in (3, 2, 1)], 1)
    slopes = slopes.reshape(-1, len(weight))
    slopes[:, ~np.isfinite(slopes.sum(axis=0))] = 0
    weighted = slopes * (weight / VOXELS_PER_SAMPLE)

    # Frame k's slope is the mix `curves[k]` of the components' slopes.
    mix = np.kron(curves, np.eye(3))
    unexplained = precision[:, None] * (np.eye(len(precision)) - curves @ to_amounts)
    hessian = (mix @ (weighted @ slopes.T) @ mix.T) * np.kron(unexplained, np.ones((3, 3)))
    pull = -np.sum(
        mix * np.repeat(precision[:, None] * (residuals @ weighted.T), 3, axis=0), axis=1
    )
    return hessian, pull, misfit


def _learn(
    products: Floats, curves: Floats, variance: Floats, seen: Array
) -> tuple[Floats, Floats, Floats]:
    """Sharpen the curves and weigh the frames, from the mean products of each pair of frames.

    The curves take a single step from their regions' own. Left free, they would absorb slow motion.
    """
    precision = seen / variance
    for step in range(3):
        to_amounts = projection(curves, precision)
        if step == 1:
            curves = products @ to_amounts.T @ np.linalg.pinv(to_amounts @ products @ to_amounts.T)
            to_amounts = projection(curves, precision)
        rest = np.eye(len(curves)) - curves @ to_amounts
        residual = np.diag(rest @ products @ rest.T) / np.maximum(np.diag(rest), 0.3)
        expected = variance * np.median(residual / variance) + MODEL_ERROR**2 * np.diag(products)
        expected += 1e-6 * products.max() + 1e-30
        precision = seen / np.maximum(expected, residual / 2)
    return curves, precision, np.where(seen, residual / (expected + 0.03 * np.diag(products)), 0)


def _status(precision: Floats, misfit: Floats) -> Array:
    # Below this, a frame's own counts leave it more than 3 mm uncertain.
    faint = np.diag(precision).reshape(-1, 3).mean(axis=1) < 3 / 3.0**2
    return np.select(
        [misfit > 5, faint], [PoseStatus.POOR_MATCH, PoseStatus.BORROWED], PoseStatus.MEASURED
    )

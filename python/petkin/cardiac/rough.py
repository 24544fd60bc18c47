"""A first outline of the ventricle, from the late frames and before any motion is known."""

import numpy as np

from petkin._types import Floats
from petkin.cardiac.errors import HeartNotFoundError
from petkin.cardiac.grid import cube, positions, probe
from petkin.cardiac.matching import match_in_turn
from petkin.cardiac.outline import Pins, fit_shell, support
from petkin.cardiac.phases import Phases
from petkin.cardiac.search import find_cups
from petkin.cardiac.shell import Shell
from petkin.resample import smooth
from petkin.scan import Scan, Volume

#: How far the ventricle's centre may be from that of the heart's blood.
REACH = 100.0  # mm


def rough_shell(
    scan: Scan, phases: Phases, pins: Pins, *, threads: int | None = None
) -> tuple[Shell, Volume]:
    """The ventricle and the mean of the late frames, both placed as in the first of those."""
    middle = phases.centre if pins.centre is None else pins.centre
    first = phases.late[0]
    late = Scan(scan.data[..., first:], scan.affine, scan.frames[first:])
    late = cube(late, middle, 60, 4.5, threads=threads)
    points = positions(late)
    distance = np.linalg.norm(points - middle, axis=-1)
    window = np.clip((REACH + 5 - distance) / 40, 0, 1)
    _, aligned = match_in_turn(late, range(len(late.frames)), window, threads=threads)
    counts = np.sqrt(late.frames.duration / late.frames.variance_factor)
    mean = aligned @ (counts / counts.sum()).astype(np.float32)
    wall = Volume(smooth(mean, late.affine, 6, threads=threads), late.affine)

    centres = points[distance < (REACH if pins.centre is None else 12)]
    credit = np.ones(len(centres))
    if pins.centre is None:
        centres, credit = _in_blood(centres, phases.pool)
    shells = find_cups(wall, centres, credit, pins.axis, threads=threads)
    if not shells:
        raise HeartNotFoundError("no wall of muscle surrounds the blood of the first pass")
    loose = Pins(axis=pins.axis)
    shells = [fit_shell(shell, wall, None, loose, (6, 5, 4)) for shell in shells]
    return max(shells, key=lambda shell: support(shell, wall)), wall


def _in_blood(points: Floats, pool: Volume) -> tuple[Floats, Floats]:
    """The points that the bolus passes, and how surely."""
    blood = probe(pool, points, interpolation="linear", threads=1)
    kept = blood > 0.25
    return points[kept], np.minimum(blood[kept] / 0.5, 1)

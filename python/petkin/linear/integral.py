"""The running integral of a curve of frame averages, and equations in it. Time is in minutes."""

import numpy as np

from petkin._native import core
from petkin._types import Floats
from petkin.errors import InputError
from petkin.frames import Frames

#: Seconds. A straight rise from the injection stands in for no more of a curve than this.
LATEST_START = 180.0


def running_integral(frames: Frames, curve: Floats) -> Floats:
    """The integral from the injection, averaged over each frame. A line bridges any gap."""
    later, own, bend = np.array(core.running_integral(frames))
    return np.cumsum(later * curve) + (own - later) * curve - bend * np.diff(curve, prepend=0)


def solve_washout(frames: Frames, drive: Floats, rate: Floats, area: Floats, first: int) -> Floats:
    """The curves with ``curve = drive - rate * integral`` from frame `first` on, and NaN before.

    `area` is what the earlier frames add to the integral.
    """
    later, own, bend = core.running_integral(frames)
    curves = np.full(drive.shape, np.nan, np.float32)
    last = (drive[..., first] - rate * area) / (1 + rate * own[first])
    for k in range(first, len(frames)):
        last = (drive[..., k] - rate * (area + bend[k] * last)) / (1 + rate * (own[k] - bend[k]))
        curves[..., k], area = last, area + later[k] * last
    return curves


def require_early_start(frames: Frames, name: str) -> None:
    if frames.start[0] > LATEST_START:
        raise InputError(
            f"{name} integrates the tissue curves from the injection, but the first frame starts "
            f"{frames.start[0]:g} s after it; the latest is {LATEST_START:g} s"
        )

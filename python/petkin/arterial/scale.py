"""Catches blood and tissue that are in different units, which a fit would absorb into K1."""

import numpy as np
from numpy.typing import ArrayLike

from petkin.arterial.recording import Curve
from petkin.blood import Blood
from petkin.errors import InputError
from petkin.frames import Frames

MAX_UPTAKE = 6.0  # per minute: more than the blood flow of any organ could deliver
MIN_UPTAKE = 0.002  # per minute: less than the blood in the tissue's vessels alone would give
RATIO_RANGE = (0.01, 200.0)  # of tissue to whole blood, over the scan


class ScaleError(InputError):
    """Blood and tissue cannot both be in the unit that they were taken to be in."""


def check_scale(blood: Blood, frames: Frames, tissue: ArrayLike) -> None:
    """Refuse a tissue curve that this blood cannot have produced.

    `tissue` is a high-count curve with one value a frame, such as the mean of all regions.
    """
    values = np.asarray(tissue, dtype=float)
    measured = np.isfinite(values)
    if not (values[measured] > 0).any():
        return
    frames, values = frames[measured], values[measured]
    curve = Curve(blood.time, np.maximum(blood.whole_blood, blood.plasma))
    level = curve.mean(frames.start, frames.end)
    if level @ frames.duration <= 0:
        raise InputError("the blood has no activity during the scan")
    ratio = (values @ frames.duration) / (level @ frames.duration)

    # Before the blood's peak, a delay of seconds would change the uptake severalfold.
    delivered = level + curve.area(frames.mid) / 60
    settled = (frames.mid >= min(curve.peak_time + 30, frames.mid[-1])) & (delivered > 0)
    uptake = np.max(values[settled] / delivered[settled], initial=0.0)
    sees_uptake = frames.mid[0] < curve.peak_time + 120 < 600

    too_high = ratio > RATIO_RANGE[1] or uptake > MAX_UPTAKE
    if too_high or ratio < RATIO_RANGE[0] or (sees_uptake and uptake < MIN_UPTAKE):
        raise ScaleError(
            f"the tissue has {ratio:.3g} times the activity of the blood, which is not "
            f"physiological: the blood's values are too {'low' if too_high else 'high'} for the "
            "tissue's, so one of their units is wrong"
        )

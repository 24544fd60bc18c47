"""Catches blood and tissue that are in different units, which a fit would absorb into K1."""

import numpy as np
from numpy.typing import ArrayLike

from petkin.arterial.recording import Curve
from petkin.blood import Blood
from petkin.errors import InputError
from petkin.frames import Frames

# Each pair is an uptake per minute, and a ratio of tissue to whole blood over the scan.
#: Above either: more than any organ's blood flow could deliver, or than any tissue holds.
CEILING = (6.0, 200.0)
#: Below either: less than the blood in the tissue's vessels alone would give.
FLOOR = (0.002, 0.01)
#: Some tissue passes one of these, but none both.
HIGH, LOW = (2.0, 30.0), (0.006, 0.06)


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

    found = np.array([uptake, ratio])
    too_high = (found > CEILING).any() or (found > HIGH).all()
    too_low = (found < FLOOR).any() or (found < LOW).all() if sees_uptake else ratio < FLOOR[1]
    if too_high or too_low:
        raise ScaleError(
            f"the tissue has {ratio:.3g} times the activity of the blood, which is not "
            f"physiological: the blood's values are too {'low' if too_high else 'high'} for the "
            "tissue's, so one of their units is wrong"
        )

"""The scanner's own decay factors tell when each frame really began."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from petkin._types import Floats
from petkin.errors import InputError
from petkin.frames import Frames
from petkin.io.fields import numbers_field

logger = logging.getLogger(__name__)

#: Real sidecars are off by half a minute. Beyond this many seconds the timing is wrong.
_SERIOUS = 120


def checked_reference(
    fields: dict[str, Any], frames: Frames, reference: float, retimed: bool, source: Path
) -> float:
    """The time that decay is corrected to, on the clock of `frames`, if the factors agree with it.

    Timing that the user gave (`retimed`) is believed, and then the factors give the reference.
    """
    implied = _implied_starts(fields, frames)
    if implied is None or frames.half_life is None:
        return reference
    stated = frames.start - reference
    shift = np.abs(implied - stated)
    wrong = shift > frames.half_life * np.log2(1.01)
    serious = wrong & (shift > _SERIOUS)
    if retimed:
        return float(frames.start[0] - implied[0]) if serious[0] else reference
    frame = np.argmax(serious)
    problem = (
        f"by its decay factors, frame {frame} starts {implied[frame]:.0f} s after the time that "
        f"decay is corrected to, but by its frame times {stated[frame]:g} s"
    )
    if serious.any():
        raise InputError(f"{problem}; give the timing with --frames or --injection-start")
    if wrong[0]:
        logger.warning("%s: %s; the frame times are used", source, problem)
    return reference


def _implied_starts(fields: dict[str, Any], frames: Frames) -> Floats | None:
    if frames.half_life is None:
        return None
    rate = np.log(2) / frames.half_life
    during_frame = rate * frames.duration / -np.expm1(-rate * frames.duration)
    for name in ("DecayFactor", "DecayCorrectionFactor"):
        factors = numbers_field(fields, name)
        if factors is None or len(factors) != len(frames) or factors.min() <= 0:
            continue
        # Placeholders, and factors for the decay during each frame alone, say nothing.
        only_during = len(frames) > 1 and np.allclose(factors, during_frame, rtol=0.01)
        if (factors != 1).any() and not only_during:
            return np.log(factors / during_frame) / rate
    return None

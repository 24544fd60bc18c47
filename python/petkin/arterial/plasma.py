"""Plasma between its own samples, from the more often measured whole blood."""

import numpy as np

from petkin.arterial.merge import is_running, level_ratio
from petkin.arterial.recording import Curve


def plasma_ratio(plasma: Curve, whole_blood: Curve, drawn: Curve) -> Curve:
    """Plasma over whole blood.

    It is taken within each sample in which both were counted (`drawn` is their whole blood), and
    where there are none, against the whole-blood curve.
    """
    if not plasma or not whole_blood:
        return Curve.pooled([])
    drawn = drawn[drawn.values > 0.01 * max(whole_blood.values.max(), 0.0)]
    paired = plasma[np.isin(plasma.time, drawn.time) & (plasma.values > 0)]
    if paired:
        return Curve(paired.time, paired.values / drawn(paired.time))
    if ratio := level_ratio(plasma, whole_blood):
        return ratio
    level = whole_blood(plasma.time)
    usable = (level > 0.01 * max(whole_blood.values.max(), 0.0)) & (plasma.values > 0)
    return Curve(plasma.time[usable], plasma.values[usable] / level[usable])


def complete_plasma(plasma: Curve, whole_blood: Curve, ratio: Curve) -> Curve:
    """Add whole blood times the ratio wherever plasma was not itself followed closely."""
    if not whole_blood or not ratio:
        return plasma or whole_blood
    missing = ~np.isin(whole_blood.time, plasma.time) & ~is_running(plasma, whole_blood.time)
    if missing.sum() > len(plasma):
        # A manual sample on the steep first pass is not timed like the autosampler beside it.
        plasma = plasma[~is_running(whole_blood, plasma.time)]
        missing = ~np.isin(whole_blood.time, plasma.time)
    added = whole_blood[missing]
    return Curve.pooled([plasma, Curve(added.time, added.values * ratio(added.time))])


def complete_whole_blood(plasma: Curve, whole_blood: Curve, ratio: Curve) -> Curve:
    """Add plasma over the ratio where whole blood is the less often measured."""
    return complete_plasma(whole_blood, plasma, Curve(ratio.time, 1 / ratio.values))

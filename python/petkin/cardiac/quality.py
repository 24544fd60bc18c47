"""Whether a correction helped: the measure of Saillant et al., and their statistics over a cohort.

Motion makes curves depart from the kinetic model, which widens the posterior of K1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petkin._types import Floats
from petkin.cardiac.perfusion import Perfusion, over_regions
from petkin.errors import InputError

#: The mean shift in mm at which each group begins: the middle of the gap or overlap between the
#: ranges that Saillant et al. found for their groups.
MOTION_GROUPS = {"none": 0.0, "light": 0.8, "moderate": 1.75, "severe": 4.5}
#: A log Bayes factor.
CLEAR_EVIDENCE = 2.0


def relative_change(before: Floats, after: Floats) -> Floats:
    """Equation 11 of Saillant et al. It is negative where the correction helped."""
    return (after - before) / np.where(before > 0, before, np.nan)


def helps(original: Perfusion, corrected: Perfusion) -> bool:
    """Whether the correction lowers sigma or CV of K1 over the whole myocardium.

    Motion can lower K1, and sigma with it, so sigma alone would turn down some good corrections.
    """
    before, after = ([fitted.sigma[0], fitted.cv[0]] for fitted in (original, corrected))
    return bool((after < np.nan_to_num(before, nan=np.inf)).any())


def fits_much_better(original: Perfusion, corrected: Perfusion) -> bool:
    """Whether the model's evidence rises by `CLEAR_EVIDENCE` in the average sector."""
    before, after = original.sectors.free_energy, corrected.sectors.free_energy
    if before is None or after is None:
        return False
    return bool(over_regions(after - before)[0] > CLEAR_EVIDENCE)


def motion_group(mean_shift: float) -> str:
    return [name for name, start in MOTION_GROUPS.items() if mean_shift >= start][-1]


@dataclass(frozen=True)
class Agreement:
    """Second minus first, over the scans that have both."""

    scans: int
    mean_difference: float
    #: Bland and Altman's limits: the mean difference less and plus 1.96 SD.
    low: float
    high: float
    #: Of the paired, two-sided t-test.
    t: float
    p: float


def agreement(first: ArrayLike, second: ArrayLike) -> Agreement:
    """The paired t-test and limits of agreement of two measurements of each scan."""
    from scipy.special import stdtr

    if np.shape(first) != np.shape(second):
        raise InputError(f"{np.size(first)} values cannot be paired with {np.size(second)}")
    differences = np.asarray(second, float) - np.asarray(first, float)
    differences = differences[np.isfinite(differences)]
    count = len(differences)
    mean = differences.mean() if count else np.nan
    sd = differences.std(ddof=1) if count > 1 else np.nan
    t = mean / sd * np.sqrt(count) if sd > 0 else np.nan
    return Agreement(
        count, mean, mean - 1.96 * sd, mean + 1.96 * sd, t, 2 * stdtr(count - 1, -abs(t))
    )

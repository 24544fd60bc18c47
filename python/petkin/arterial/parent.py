"""The share of plasma activity that is still the parent tracer, as a smooth function of time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petkin._types import Floats
from petkin.arterial.recording import Curve, Recording
from petkin.errors import InputError

# Each falls from 1 to 0. Its arguments are time in units of a fitted scale, and a fitted shape.
_FALLS: dict[str, Callable[[Floats, float], Floats]] = {
    "hill": lambda x, shape: 1 / (1 + x**shape),
    "sigmoid": lambda x, shape: (1 + x**2) ** (-shape / 4),
    "exponential": lambda x, _: np.exp(-x),
}
PARENT_MODELS = ("auto", *_FALLS, "interpolation")

EARLY = 60.0  # seconds, within which a measurement says where the curve starts
RISE = 0.03  # more than measurement noise explains


@dataclass(frozen=True)
class ParentFraction:
    """Call it with times in seconds.

    `parameters` are the first value, the plateau, the time scale in seconds and the shape.
    """

    samples: Curve
    model: str
    parameters: tuple[float, ...] = ()

    def __call__(self, time: ArrayLike) -> Floats:
        time = np.maximum(np.asarray(time, dtype=float), 0.0)
        if self.model in _FALLS:
            first, plateau, scale, shape = self.parameters
            return plateau + (first - plateau) * _FALLS[self.model](time / scale, shape)
        return _anchored(self.samples)(time)


def fit_parent_fraction(
    time: ArrayLike, fraction: ArrayLike, model: str = "auto"
) -> ParentFraction:
    """Fit one of `PARENT_MODELS` to measured fractions.

    ``"auto"`` takes the model with the lowest AIC. It interpolates instead if the fraction rises,
    if there are fewer than five samples, or if even the best model misses their shape.
    """
    if model not in PARENT_MODELS:
        raise InputError(f"{model!r} is not a parent model; choose {', '.join(PARENT_MODELS)}")
    samples = Recording(time, parent_fraction=fraction).parent_fraction
    # Blood holds no tracer at the injection, so a 0 or a 1 there is only a convention.
    samples = samples[samples.time > 0]
    interpolated = ParentFraction(samples, "interpolation")
    if model in _FALLS:
        if len(samples) < 3:
            raise InputError(f"the {model} model needs 3 parent fractions, not {len(samples)}")
        return _fit(samples, model)
    already_smooth = len(samples) > 50 or len(set(samples.values)) == 1
    if model == "interpolation" or len(samples) < 5 or already_smooth or _rises(samples):
        return interpolated
    best = min((_fit(samples, name) for name in _FALLS), key=_aic)
    return interpolated if _misses_shape(best) else best


def _rises(samples: Curve) -> bool:
    """As when the lungs take up the parent first, or a drug displaces it."""
    later = samples.values[1:]
    from_the_start = samples.values[0] < 0.9 and (later > samples.values[0] + RISE).any()
    return bool(from_the_start or (later > np.minimum.accumulate(later) + 3 * RISE).any())


def _anchored(samples: Curve) -> Curve:
    """The samples, starting from 1 unless they show that the curve starts elsewhere."""
    starts_low = len(samples) > 1 and samples.values[1] >= samples.values[0]
    if samples and (samples.time[0] <= EARLY or starts_low):
        return samples
    return Curve.pooled([Curve(np.zeros(1), np.ones(1)), samples])


def _residuals(fraction: ParentFraction) -> Floats:
    """Scaled for counting noise, so that a low tail matters as it does to the input function."""
    samples = _anchored(fraction.samples)
    return (fraction(samples.time) - samples.values) / np.sqrt(np.maximum(samples.values, 0.02))


def _fit(samples: Curve, model: str) -> ParentFraction:
    from scipy.optimize import least_squares

    def fraction(x: Floats) -> ParentFraction:
        return ParentFraction(samples, model, (x[0], x[1], np.exp(x[2]), x[3]))

    log_span = np.log(samples.time[-1])
    halfway = samples.time[np.argmin(np.abs(samples.values - (1 + samples.values.min()) / 2))]
    solution = least_squares(
        lambda x: _residuals(fraction(x)),
        [0.98, np.clip(samples.values.min() / 2, 0.01, 0.9), np.log(halfway), 1.5],
        bounds=([0, 0, min(np.log(halfway), log_span - 7) - 1, 0.1], [1, 1, log_span + 5, 12]),
    )
    return fraction(solution.x)


def _aic(fraction: ParentFraction) -> float:
    residuals = _residuals(fraction)
    parameters = 3 if fraction.model == "exponential" else 4
    return len(residuals) * np.log(residuals @ residuals + 1e-12) + 2 * parameters


def _misses_shape(fraction: ParentFraction) -> bool:
    """Residuals that run in waves (Durbin-Watson) are the model's fault rather than noise."""
    residuals = _residuals(fraction)
    in_waves = np.sum(np.diff(residuals) ** 2) < 1.2 * np.sum(residuals**2)
    return bool(in_waves and np.abs(residuals).max() > 0.005)

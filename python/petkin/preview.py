"""The little of an image's fit that a report shows, kept as the slabs go by."""

from dataclasses import dataclass

import numpy as np

from petkin._types import Array, Floats
from petkin.fitting import Fit, FitOptions, Status, fit
from petkin.models import Model
from petkin.recipe import main_outcome
from petkin.slabs import ScanSource

MAX_VOXELS = 3_000_000
EXAMPLES = 7


@dataclass(frozen=True)
class Example:
    """One voxel, with its fit as it is in the maps."""

    position: tuple[int, ...]
    curve: Floats
    fit: Fit


class Preview:
    """Thinned maps of one model, and voxels from the whole range of its main outcome."""

    model: Model

    def __init__(self, scan: ScanSource, delay_map: Array | None, options: FitOptions) -> None:
        self._scan, self._delay_map, self._options = scan, delay_map, options
        self._step = int(np.ceil(np.cbrt(np.prod(scan.data.shape[:3]) / MAX_VOXELS)))
        self._parts: dict[str, list[Array]] = {}
        self._examples: list[Example] = []
        self.affine = scan.affine @ np.diag([self._step] * 3 + [1])
        self.counts = np.zeros(len(Status), int)
        self.has_delay_map = delay_map is not None

    def add(self, slab: slice, part: Fit, probability: Floats | None) -> None:
        self.model, found, step = part.model, part.estimates, self._step
        self.counts += np.bincount(found.status, minlength=len(Status))
        thinned = np.s_[::step, ::step, -slab.start % step :: step]

        def keep(name: str, volume: Array) -> None:
            self._parts.setdefault(name, []).append(volume[thinned].copy("K"))

        main = self.model.quantities.index(main_outcome(self.model))
        for row, name in enumerate(self.model.quantities):
            if name not in self.model.fixed:
                keep(name, part.layout.scatter(found.estimate[row]))
        keep("sd", part.layout.scatter(found.sd[main]))
        keep("status", part.status)
        if probability is not None:
            keep("probability", probability)
        self._add_examples(slab, part, part.layout.scatter(found.estimate[main]))

    def __contains__(self, name: str) -> bool:
        return name in self._parts

    def __getitem__(self, name: str) -> Array:
        """A quantity's map, the "sd" of the main outcome, the "status" or the "probability"."""
        parts = self._parts[name]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def examples(self) -> list[Example]:
        name = main_outcome(self.model)
        ranked = sorted(self._examples, key=lambda each: float(each.fit.estimate[name][0]))
        places = np.linspace(0, len(ranked) - 1, min(len(ranked), EXAMPLES))
        return [ranked[round(place)] for place in places]

    def fit_alone(self, curve: Floats, position: tuple[int, ...] | None = None) -> Fit:
        """The fit of one curve without shared priors, which unlike the maps has a band."""
        model = self.model
        if self._delay_map is not None and hasattr(model, "with_delay"):
            delays = self._delay_map if position is None else self._delay_map[position]
            model = model.with_delay(float(np.nanmedian(delays)))
        return fit(model, curve[None], **self._options)

    def _add_examples(self, slab: slice, part: Fit, outcome: Floats) -> None:
        numbered = np.flatnonzero(np.isfinite(outcome))
        numbered = numbered[:: 1 + len(numbered) // 10_000]
        if not len(numbered):
            return
        ranked = numbered[np.argsort(outcome.flat[numbered])]
        shares = [0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995]
        chosen = dict.fromkeys(ranked[int(share * len(ranked))] for share in shares)
        x, y, z = np.unravel_index(list(chosen), outcome.shape)
        fits, curves = part[x, y, z], self._scan.data[:, :, slab][x, y, z]
        for index, position in enumerate(zip(x, y, z + slab.start, strict=True)):
            example = Example(tuple(map(int, position)), curves[index], fits[index : index + 1])
            self._examples.append(example)

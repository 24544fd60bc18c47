"""The regions that a study analyses, made from those of an atlas."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from petkin._types import Floats
from petkin.errors import InputError
from petkin.io.tables import listed
from petkin.study.config import Regions


def members(regions: Regions, names: Sequence[str]) -> dict[str, list[int]]:
    """Which of the atlas's `names` make up each region: those defined, or else each on its own."""
    found = {} if regions.define else {name: [index] for index, name in enumerate(names)}
    for region, patterns in regions.define.items():
        found[region] = sorted({i for each in patterns for i in _matching(region, each, names)})
    reference = regions.reference
    if reference is not None and reference not in found:
        if reference not in names:
            known = listed([*regions.define, *names])
            raise InputError(f"regions.reference: there is no region {reference} among {known}")
        found[reference] = [names.index(reference)]
    return found


def pooled(
    parts: Mapping[str, list[int]], curves: Floats, volumes: Floats | None
) -> tuple[Floats, Floats]:
    """Each region's curve and volume. Its parts are weighted by their volumes."""
    sizes = np.full(len(curves), np.nan) if volumes is None else volumes
    result = []
    for region, rows in parts.items():
        if len(rows) > 1 and np.isnan(sizes[rows]).any():
            raise InputError(
                f"regions.define.{region}: its parts are weighted by volume, "
                "but no _morph.tsv gives all their volumes"
            )
        filled = [row for row in rows if sizes[row] > 0]
        weighted = len(rows) > 1 and filled
        result.append(np.average(curves[filled], 0, sizes[filled]) if weighted else curves[rows[0]])
    return np.array(result), np.array([sizes[rows].sum() for rows in parts.values()])


def _matching(region: str, pattern: str, names: Sequence[str]) -> list[int]:
    found = [i for i, name in enumerate(names) if name == pattern or fnmatchcase(name, pattern)]
    if not found:
        raise InputError(f"regions.define.{region}: {pattern} is none of {listed(list(names))}")
    return found

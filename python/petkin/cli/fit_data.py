"""What `petkin fit` is to fit: a table's regions or an image's voxels, in the chosen frames."""

import argparse
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from petkin import io
from petkin._types import Array, Booleans, Floats
from petkin.cli import inputs
from petkin.errors import InputError
from petkin.frames import Frames
from petkin.models import Noise
from petkin.screening import high_count_curve
from petkin.slabs import ScanSource, Sliceable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    path: Path
    #: With the chosen frames only, as everything else here.
    acquisition: io.Acquisition
    #: Which of the file's frames were chosen.
    kept: Booleans
    weights: Floats | None
    high_count: Floats

    @property
    def frames(self) -> Frames:
        return self.acquisition.frames


@dataclass(frozen=True)
class Regions(Data):
    names: list[str]
    curves: Floats
    #: The whole file, with the columns that serve as inputs.
    table: io.Curves


@dataclass(frozen=True)
class Voxels(Data):
    scan: ScanSource
    mask: Booleans


def read_regions(args: argparse.Namespace) -> Regions:
    table = inputs.read_tacs(args.input, args)
    with io.naming(args.input):
        sources = [name for name in (*(args.reference or ()), args.idif) if name is not None]
        serving = {table.index(name) for name in sources if not is_file(name, table)}
        chosen = [index for index in range(len(table.names)) if index not in serving]
        if not chosen:
            raise InputError("it has no region to fit beside the model's input")
        empty = np.isnan(table.values).all(axis=0)
        kept = _kept_frames(args, table.frames, empty)
        if empty.any():
            logger.warning("%s: frames without any value are left out", args.input)
        # From all regions, so that the delay does not depend on which are asked for.
        high_count = high_count_curve(table.values[chosen][:, kept])
        chosen = list(dict.fromkeys(map(table.index, args.regions))) if args.regions else chosen
        weights = _weights(args, table.frames, kept, table.weights)
    names, curves = [table.names[index] for index in chosen], table.values[chosen][:, kept]
    acquisition = _in_frames(table.acquisition, kept)
    return Regions(args.input, acquisition, kept, weights, high_count, names, curves, table)


def read_voxels(args: argparse.Namespace) -> Voxels:
    from petkin.masks import automatic_mask
    from petkin.regions import mean_curve

    file = inputs.open_scan(args.input, args)
    with io.naming(args.input):
        kept = _kept_frames(args, file.frames)
        weights = _weights(args, file.frames, kept, None)
        acquisition = _in_frames(file.acquisition, kept)
        missing = file.nan_is_missing or args.nan_is_missing
        data = file.data if kept.all() else _SomeFrames(file.data, kept)
        scan = _ScanView(data, file.affine, acquisition.frames, file.units, missing)
        if args.mask is not None:
            mask = io.load_mask(args.mask, scan)
        elif not (mask := automatic_mask(scan, threads=args.threads)).any():
            raise InputError("the image has no activity")
        return Voxels(args.input, acquisition, kept, weights, mean_curve(scan, mask), scan, mask)


def is_file(source: str, table: io.Curves | None) -> bool:
    """Whether an option names a file. A column of that name comes first."""
    if table is None:
        return True
    return source not in table.names and len(source) < 1000 and Path(source).is_file()


def _kept_frames(args: argparse.Namespace, frames: Frames, empty: Booleans | bool = False) -> Array:
    if (last := max(args.skip_frames, default=0)) >= len(frames):
        raise InputError(f"there is no frame {last}; its frames are 0 to {len(frames) - 1}")
    kept = ~(np.isin(np.arange(len(frames)), args.skip_frames) | empty)
    if args.end is not None:
        kept &= frames.end <= args.end + 1  # Converters round times to whole seconds.
    if not kept.any():
        raise InputError("no frame is left to fit")
    return kept


def _weights(
    args: argparse.Namespace, frames: Frames, kept: Booleans, column: Floats | None
) -> Floats | None:
    weights = None if args.noise else column
    if args.weights is not None:
        table = io.read_table(args.weights)
        weights = table.numbers("weights", "weight", *table.columns[: len(table.columns) == 1])
    if weights is not None:
        with io.naming(args.weights or args.input):
            Noise.weighted(frames, weights)
        return weights[kept]
    return np.ones(kept.sum()) if args.noise == "uniform" else None


def _in_frames(acquisition: io.Acquisition, kept: Booleans) -> io.Acquisition:
    return replace(acquisition, frames=acquisition.frames[kept], gain=acquisition.gain[kept])


@dataclass(frozen=True)
class _ScanView:
    data: Sliceable
    affine: Floats
    frames: Frames
    units: str | None
    nan_is_missing: bool


@dataclass(frozen=True)
class _SomeFrames:
    whole: Sliceable
    kept: Booleans

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.whole.shape[:3], int(self.kept.sum()))

    def __getitem__(self, index: tuple[slice, slice, slice], /) -> Array:
        frames, slab = np.flatnonzero(self.kept), self.whole[index]
        if np.ptp(frames) < len(frames):
            return slab[..., frames[0] : frames[-1] + 1]
        return slab.T[frames].T

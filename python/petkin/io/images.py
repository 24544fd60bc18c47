"""Scans and volumes from any of the image formats that petkin reads."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from petkin._types import Floats
from petkin.errors import InputError
from petkin.frames import MAX_FRAMES
from petkin.io.acquisition import Overrides, interpret
from petkin.io.faults import naming
from petkin.io.nifti import NiftiFile
from petkin.io.sidecars import read_pet_sidecar
from petkin.scan import Scan, Volume

MAX_VOXELS = 2_000_000_000


class ScanFile:
    """A scan whose header and sidecar have been checked, and whose voxels are still on disk."""

    def __init__(self, path: Path, overrides: Overrides) -> None:
        self.path = path
        self._image = _open(path)
        self.acquisition = interpret(read_pet_sidecar(path), overrides, path)
        self.shape = self._image.shape
        self.affine = self._image.affine
        self.frames = self.acquisition.frames
        self.units = self.acquisition.units
        self.nan_is_missing = self.acquisition.nan_is_missing
        if self.shape[3] != len(self.frames):
            raise InputError(
                f"the image has {self.shape[3]} frames, but its timing has {len(self.frames)}; "
                "correct the sidecar, or give the timing with --frames"
            )

    def read(self) -> Scan:
        """The whole scan as float32, decay corrected to the injection."""
        with naming(self.path):
            data = _voxels(self._image, np.float32)
            if (self.acquisition.gain != 1).any():
                with np.errstate(over="ignore", invalid="ignore"):
                    data *= self.acquisition.gain.astype(np.float32)
            return Scan(
                data, self.affine, self.frames, units=self.units, nan_is_missing=self.nan_is_missing
            )


def open_scan(path: str | PathLike[str], **overrides: Unpack[Overrides]) -> ScanFile:
    """Check a scan's header and timing without reading its voxels."""
    with naming(path):
        return ScanFile(Path(path), overrides)


def load(path: str | PathLike[str], **overrides: Unpack[Overrides]) -> Scan:
    """Read a dynamic scan from NIfTI, ECAT or a folder of DICOM files.

    Times are moved to count from the injection, and the data are decay corrected to it. The
    keywords `frames`, `injection_start`, `units`, `half_life` and `decay_corrected` stand in for
    the sidecar's fields.
    """
    return open_scan(path, **overrides).read()


def load_volume(path: str | PathLike[str]) -> Volume:
    """Read a 3D image, such as an MR or a map, as floats."""
    with naming(path):
        image = _open(Path(path))
        if image.shape[3] != 1:
            raise InputError(f"a single volume is needed, but this has {image.shape[3]}")
        # Labels above 16 million would merge in float32.
        exact = np.float32 if np.can_cast(image.dtype, np.float32) else np.float64
        return Volume(_voxels(image, exact)[..., 0], image.affine)


def _open(path: Path) -> NiftiFile:
    image = NiftiFile(path)
    if math.prod(image.shape[:3]) > MAX_VOXELS or image.shape[3] > MAX_FRAMES:
        raise InputError(
            f"its header describes {'x'.join(map(str, image.shape))} values; "
            f"petkin takes up to {MAX_VOXELS:,} voxels and {MAX_FRAMES:,} frames"
        )
    image.check_length()
    return image


def _voxels(image: NiftiFile, dtype: type[np.floating[Any]]) -> Floats:
    try:
        voxels = np.empty(math.prod(image.shape), dtype)
    except MemoryError as error:
        raise InputError(f"the image does not fit in memory ({error})") from error
    image.read_into(voxels)
    return voxels.reshape(image.shape, order="F")

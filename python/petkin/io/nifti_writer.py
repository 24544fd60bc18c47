"""Writes NIfTI a slab at a time, so that an image need never be whole in memory."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, igzip_threaded

from petkin._types import Array, Floats

_PIECE = 1 << 18


class NiftiWriter:
    """Stores float32, or the smallest integer type that holds `dtype` and every viewer opens."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], affine: Floats, threads: int
    ) -> None:
        whole = (kind for kind in (np.uint8, np.int16) if np.can_cast(dtype, kind))
        self._dtype = np.dtype(np.float32 if dtype.kind == "f" else next(whole, np.int32))
        self.values_left = math.prod(shape)
        self._open = ExitStack()
        stream: Any = self._open.enter_context(path.open("wb"))
        if path.suffix == ".gz" and threads > 1:
            stream = igzip_threaded.open(stream, "wb", compresslevel=1, threads=threads)
        elif path.suffix == ".gz":
            stream = igzip.IGzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0)
        self._stream = self._open.enter_context(stream)
        _header(shape, self._dtype, affine).write_to(self._stream)

    def write(self, data: Array) -> None:
        """Append the next slices of a volume, or the next frames of a series."""
        for volume in data.T if data.ndim == 4 else [data.T]:
            step = max(1, _PIECE // volume[0].size)
            for start in range(0, len(volume), step):
                with np.errstate(over="ignore"):
                    piece = np.ascontiguousarray(volume[start : start + step], self._dtype)
                self._stream.write(piece.data.cast("B"))
        self.values_left -= data.size

    def close(self) -> None:
        self._open.close()


def _header(shape: tuple[int, ...], dtype: np.dtype[Any], affine: Floats) -> nib.Nifti1Header:
    header = nib.Nifti1Header() if max(shape) < 2**15 else nib.Nifti2Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(1, 0)
    return header

"""NIfTI-1 and NIfTI-2: nibabel for the header, and the voxels streamed through isal."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from isal import igzip, igzip_threaded

from petkin._types import Array, Floats
from petkin.errors import InputError
from petkin.io.faults import decoding

logger = logging.getLogger(__name__)

_GZIP_MAGIC = b"\x1f\x8b"
_PIECE = 1 << 20
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the header's code: metres, microns


class NiftiFile:
    """The header of a file that is long enough for it, and its voxels on request."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.compressed = file.read(2) == _GZIP_MAGIC
        with self._stream() as stream:
            block = stream.read(nib.Nifti2Header.sizeof_hdr)
        with decoding("the NIfTI header is damaged"), np.errstate(all="ignore"):
            header = _header(block)
            self.shape = _four_axes(header.get_data_shape())
            self.dtype = header.get_data_dtype()
            self.offset = max(header.get_data_offset(), header.single_vox_offset)
            slope, intercept = header.get_slope_inter()
            self.slope, self.intercept = slope or 1.0, intercept or 0.0
            self.affine: Floats = header.get_best_affine()
            self.affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
        if self.dtype.kind not in "iuf":
            raise InputError(f"its voxels are {header.get_value_label('datatype')}, not numbers")

    def check_length(self) -> None:
        """Refuse a header that claims more than the file holds, before anything is allocated."""
        claimed = self.offset + math.prod(self.shape) * self.dtype.itemsize
        held = self.path.stat().st_size
        if self.compressed:
            with self.path.open("rb") as file:
                file.seek(-4, 2)
                recorded = int.from_bytes(file.read(4), "little")
            # Deflate packs at most 1032 to 1. A gzip file ends with the length of its last member
            # only, so a mismatch is not yet proof.
            if recorded == claimed % 2**32 and claimed <= 1032 * held:
                return
            with self._stream() as stream:
                held = _skip_to_end(stream)
        if held < claimed:
            raise InputError(
                f"the file is cut short: its header describes {claimed:,} bytes, "
                f"but it holds {held:,}"
            )

    def read_into(self, voxels: Floats) -> None:
        """Fill a flat array with the scaled voxels, in the file's order."""
        with self._stream() as stream:
            stream.seek(self.offset)
            for start in range(0, voxels.size, _PIECE):
                self._fill(stream, voxels[start : start + _PIECE])
            if self.compressed:
                _skip_to_end(stream)  # where the checksum is

    def _fill(self, stream: BinaryIO, voxels: Floats) -> None:
        stored = voxels if voxels.dtype == self.dtype else np.empty(voxels.size, self.dtype)
        if stream.readinto(stored.view(np.uint8)) < stored.nbytes:  # type: ignore[attr-defined]
            raise InputError("the file is cut short")
        with np.errstate(over="ignore", invalid="ignore"):
            if self.intercept:
                voxels[:] = stored * np.float64(self.slope) + self.intercept
            elif self.slope != 1:
                np.multiply(stored, self.slope, out=voxels, dtype=voxels.dtype, casting="unsafe")
            elif stored is not voxels:
                voxels[:] = stored

    @contextmanager
    def _stream(self) -> Iterator[BinaryIO]:
        opened = igzip.open(self.path, "rb") if self.compressed else self.path.open("rb")
        with opened as stream, decoding("the file is damaged or cut short"):
            yield cast(BinaryIO, stream)


@contextmanager
def nifti_writer(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], affine: Floats, threads: int = 1
) -> Iterator[BinaryIO]:
    """A stream that has had the header, and takes the voxels with the first axis fastest."""
    header = nib.Nifti1Header() if max(shape) < 2**15 else nib.Nifti2Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm", "sec")
    header.set_slope_inter(1, 0)
    with path.open("wb") as file:
        stream: Any = file
        if path.suffix == ".gz" and threads > 1:
            stream = igzip_threaded.open(file, "wb", compresslevel=1, threads=threads)
        elif path.suffix == ".gz":
            stream = igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
        with stream:
            header.write_to(stream)
            yield stream


def write_nifti(path: Path, data: Array, affine: Floats, threads: int = 1) -> None:
    """Write float32, or an integer type that every viewer opens, a slice at a time."""
    dtype = stored_type(data.dtype)
    with nifti_writer(path, data.shape, dtype, affine, threads) as stream:
        for volume in data.T if data.ndim == 4 else [data.T]:
            step = max(1, _PIECE // volume[0].size)
            for start in range(0, len(volume), step):
                stream.write(as_bytes(volume[start : start + step], dtype))


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "f":
        return np.dtype(np.float32)
    return next(
        np.dtype(kind)
        for kind in (np.uint8, np.int16, np.int32)
        if np.can_cast(dtype, kind) or kind is np.int32
    )


def as_bytes(values: Array, dtype: np.dtype[Any]) -> memoryview:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype).data.cast("B")


def _header(block: bytes) -> nib.Nifti1Header:
    if block[344:348] == b"n+1\0":
        header = nib.Nifti1Header(block[: nib.Nifti1Header.sizeof_hdr], check=False)
    elif block[4:8] == b"n+2\0":
        header = nib.Nifti2Header(block, check=False)
    else:
        raise InputError("this is not a NIfTI image")
    header.check_fix(logger=_DebugLog(), error_level=40)
    return header


class _DebugLog:
    """Takes the repairs that nibabel would otherwise print."""

    def log(self, level: int, message: str) -> None:
        logger.debug(message)


def _four_axes(shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    x, y, z = (*shape, 1, 1, 1)[:3]
    if min(shape, default=0) < 1 or sum(size > 1 for size in shape[3:]) > 1:
        raise InputError(f"an image has three axes and its frames, but this has shape {shape}")
    return x, y, z, math.prod(shape[3:])


def _skip_to_end(stream: BinaryIO) -> int:
    return sum(map(len, iter(lambda: stream.read(_PIECE), b"")))

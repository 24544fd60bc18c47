"""Writes NIfTI a slab at a time, so that an image need never be whole in memory."""

import math
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from petkin._types import Array, Floats
from petkin.io import nifti_header

_PIECE = 1 << 17
# The frame of RFC 1952 is written here because isal's threaded writer hangs on a full disk.
_GZIP_HEADER = bytes([0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF])
_LAST_BLOCK = bytes([3, 0])


class NiftiWriter:
    """Stores float32, or the smallest integer type that holds `dtype` and every viewer opens."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], affine: Floats, threads: int
    ) -> None:
        whole = (kind for kind in (np.uint8, np.int16) if np.can_cast(dtype, kind))
        self._dtype = np.dtype(np.float32 if dtype.kind == "f" else next(whole, np.int32))
        self.values_left = math.prod(shape)
        self._file = path.open("wb")
        self._threads = threads
        self._compressed = path.suffix == ".gz"
        self._checksum = self._length = 0
        self._file.write(_GZIP_HEADER * self._compressed)
        self._store(*self._packed(memoryview(nifti_header.compose(shape, self._dtype, affine))))

    def write(self, data: Array) -> None:
        """Append the next slices of a volume, or the next frames of a series."""
        step = max(1, _PIECE // (data.shape[0] * data.shape[1]))
        with ThreadPoolExecutor(self._threads) as pool:
            apply = pool.map if self._threads > 1 else map
            for volume in data.T if data.ndim == 4 else [data.T]:
                pieces = [volume[start : start + step] for start in range(0, len(volume), step)]
                for piece in apply(self._converted, pieces):
                    self._store(*piece)
        self.values_left -= data.size

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:
            if self._compressed:
                self._file.write(_LAST_BLOCK + struct.pack("<II", self._checksum, self._length))

    def _converted(self, values: Array) -> tuple[memoryview, bytes | memoryview]:
        with np.errstate(over="ignore"):
            return self._packed(np.ascontiguousarray(values, self._dtype).data.cast("B"))

    def _packed(self, raw: memoryview) -> tuple[memoryview, bytes | memoryview]:
        """Pieces are deflated apart, so on any thread, and join up into one gzip member."""
        if not self._compressed:
            return raw, raw
        deflate = isal_zlib.compressobj(1, wbits=-15)
        return raw, deflate.compress(raw) + deflate.flush(isal_zlib.Z_SYNC_FLUSH)

    def _store(self, raw: memoryview, packed: bytes | memoryview) -> None:
        self._file.write(packed)
        self._checksum = isal_zlib.crc32(raw, self._checksum)
        self._length = (self._length + len(raw)) % 2**32

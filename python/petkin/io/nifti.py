"""The headers of NIfTI and of FreeSurfer's MGH, read by nibabel. Their timing is never used."""

import logging
import math
import re
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader

from petkin.errors import InputError
from petkin.io.block import BlockImage, opened
from petkin.io.faults import decoding

logger = logging.getLogger(__name__)

_HEADERS = {
    b"n+1\0": nib.Nifti1Header,
    b"n+2\0": nib.Nifti2Header,
    b"ni1\0": nib.nifti1.Nifti1PairHeader,
    b"ni2\0": nib.nifti2.Nifti2PairHeader,
}
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the header's code: metres, microns


class NiftiFile(BlockImage):
    """NIfTI-1 or NIfTI-2, as one file or as a ``.hdr`` and ``.img`` pair."""

    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        with opened(_of_pair(path, "img", "hdr")) as stream:
            block = stream.read(nib.Nifti2Header.sizeof_hdr)
        with decoding("the NIfTI header is damaged"), np.errstate(all="ignore"):
            header = _header(block)
            self.shape = _four_axes(header.get_data_shape())
            self.dtype = header.get_data_dtype()
            self.offset = max(header.get_data_offset(), header.is_single * header.single_vox_offset)
            slope, intercept = header.get_slope_inter()
            self.slope, self.intercept = slope or 1.0, intercept or 0.0
            self.oriented = bool(header["sform_code"] or header["qform_code"])
            self.affine = header.get_best_affine()
            self.affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
        if self.dtype.kind not in "iuf":
            raise InputError(f"its voxels are {header.get_value_label('datatype')}, not numbers")
        super().__init__(path if header.is_single else _of_pair(path, "hdr", "img"), scratch)


class MghFile(BlockImage):
    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        super().__init__(path, scratch)
        with opened(path) as stream:
            block = stream.read(MGHHeader.template_dtype.itemsize)
        with decoding("this is not an MGH image"), np.errstate(all="ignore"):
            header = MGHHeader(block, check=False)
            if header["version"] != 1:
                raise InputError("this is not an MGH image")
            self.shape = _four_axes(tuple(map(int, header.get_data_shape())))
            self.dtype = header.get_data_dtype()
            self.offset = header.get_data_offset()
            self.affine = header.get_affine().astype(float)


def _of_pair(path: Path, given: str, wanted: str) -> Path:
    return path.with_name(re.sub(rf"\.{given}(?=(\.gz)?$)", f".{wanted}", path.name))


def _header(block: bytes) -> nib.Nifti1Header:
    kind: Any = _HEADERS.get(block[344:348]) or _HEADERS.get(block[4:8])
    if kind is None:
        raise InputError("this is not a NIfTI image")
    header = kind(block[: kind.sizeof_hdr], check=False)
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

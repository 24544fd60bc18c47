"""Reads NIfTI-1 and NIfTI-2, as one file or a pair. The header's timing is never used."""

import math
import re
from pathlib import Path

import numpy as np

from petkin.errors import InputError
from petkin.io import nifti_header
from petkin.io.block import BlockImage, four_axes, opened


class NiftiFile(BlockImage):
    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        with opened(_of_pair(path, "img", "hdr")) as stream:
            header = nifti_header.parse(stream.read(nifti_header.LONGEST))
        is_single = b"+" in header["magic"].item()
        super().__init__(path if is_single else _of_pair(path, "hdr", "img"), scratch)

        axes, *sizes = header["dim"].tolist()
        offset, slope, intercept = (
            header[name].item() for name in ("vox_offset", "scl_slope", "scl_inter")
        )
        if slope and math.isfinite(slope):
            self.slope, self.intercept = slope, intercept
        if not (1 <= axes <= 7 and 0 <= offset < math.inf and math.isfinite(self.intercept)):
            raise InputError("the NIfTI header is damaged")
        self.offset = max(int(offset), (header.itemsize + 4) * is_single)
        self.shape = four_axes(tuple(sizes[:axes]))
        self.dtype = nifti_header.voxel_type(header)
        self.oriented = nifti_header.is_oriented(header)
        with np.errstate(all="ignore"):
            self.affine = nifti_header.affine_of(header, self.shape)


def _of_pair(path: Path, given: str, wanted: str) -> Path:
    return path.with_name(re.sub(rf"\.{given}(?=(\.gz)?$)", f".{wanted}", path.name))

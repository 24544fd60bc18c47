"""Reads FreeSurfer's ``.mgz``, in which many label images come."""

from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader

from petkin.errors import InputError
from petkin.io.block import BlockImage, four_axes, opened
from petkin.io.faults import decoding


class MghFile(BlockImage):
    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        super().__init__(path, scratch)
        with opened(path) as stream:
            block = stream.read(MGHHeader.template_dtype.itemsize)
        with decoding("this is not an MGH image"), np.errstate(all="ignore"):
            header = MGHHeader(block, check=False)
            if header["version"] != 1:
                raise InputError("this is not an MGH image")
            self.shape = four_axes(tuple(map(int, header.get_data_shape())))
            self.dtype = header.get_data_dtype()
            self.offset = header.get_data_offset()
            self.affine = header.get_affine().astype(float)

"""The fields of NIfTI-1 and NIfTI-2 headers that petkin uses.

nibabel would do this, and the tests hold it to nibabel's answers. But importing nibabel can take
as long as unpacking a brain scan, and every command would pay for it.
"""

from typing import Any

import numpy as np

from petkin._types import Array, Floats
from petkin.errors import InputError

# Name: (offset, type) in NIfTI-1 and in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": [(0, "i4"), (0, "i4")],
    "magic": [(344, "S4"), (4, "S8")],
    "dim": [(40, "8i2"), (16, "8i8")],
    "datatype": [(70, "i2"), (12, "i2")],
    "bitpix": [(72, "i2"), (14, "i2")],
    "pixdim": [(76, "8f4"), (104, "8f8")],
    "vox_offset": [(108, "f4"), (168, "i8")],
    "scl_slope": [(112, "f4"), (176, "f8")],
    "scl_inter": [(116, "f4"), (184, "f8")],
    "xyzt_units": [(123, "u1"), (500, "i4")],
    "qform_code": [(252, "i2"), (344, "i4")],
    "sform_code": [(254, "i2"), (348, "i4")],
    "quatern": [(256, "3f4"), (352, "3f8")],
    "qoffset": [(268, "3f4"), (376, "3f8")],
    "srow": [(280, "(3,4)f4"), (400, "(3,4)f8")],
}
_LAYOUTS = [
    np.dtype(
        {
            "names": list(_FIELDS),
            "offsets": [places[version][0] for places in _FIELDS.values()],
            "formats": [places[version][1] for places in _FIELDS.values()],
            "itemsize": size,
        }
    )
    for version, size in enumerate([348, 540])
]
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8"}
_TYPES |= {256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the header's code: metres, microns
_MILLIMETRES_AND_SECONDS = 2 | 8
_SCANNER_SPACE = 1

LONGEST = _LAYOUTS[1].itemsize


def parse(block: bytes) -> Array:
    """The header at the start of `block`, in either version and byte order."""
    for layout in (*_LAYOUTS, *(each.newbyteorder() for each in _LAYOUTS)):
        if len(block) >= layout.itemsize:
            header = np.ndarray((), layout, block)
            magic = header["magic"].item()[:3]
            if header["sizeof_hdr"] == layout.itemsize and magic in (
                b"n+1",
                b"ni1",
                b"n+2",
                b"ni2",
            ):
                return header
    raise InputError("this is not a NIfTI image")


def voxel_type(header: Array) -> np.dtype[Any]:
    code = int(header["datatype"])
    if code not in _TYPES:
        raise InputError(f"its voxels are not real numbers of up to 64 bits (NIfTI type {code})")
    return np.dtype(header["datatype"].dtype.byteorder + _TYPES[code])


def is_oriented(header: Array) -> bool:
    return bool(header["sform_code"] > 0 or header["qform_code"] > 0)


def affine_of(header: Array, shape: tuple[int, ...]) -> Floats:
    """In mm: the sform, or else the qform, or else centred with x reversed as in Analyze."""
    affine = np.eye(4)
    spacing = np.abs(header["pixdim"][1:4], dtype=float)
    spacing[spacing == 0] = 1
    if header["sform_code"] > 0:
        affine[:3] = header["srow"]
    elif header["qform_code"] > 0:
        spacing[2] *= -1 if header["pixdim"][0] < 0 else 1
        affine[:3, :3] = _rotation(header["quatern"].astype(float)) * spacing
        affine[:3, 3] = header["qoffset"]
    else:
        affine[:3, :3] = np.diag(spacing * [-1, 1, 1])
        affine[:3, 3] = affine[:3, :3] @ np.subtract(1, shape[:3]) / 2
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine


def compose(shape: tuple[int, ...], dtype: np.dtype[Any], affine: Floats) -> bytes:
    """All that comes before the voxels in a ``.nii`` file."""
    is_large = max(shape) >= 2**15
    block = bytearray(_LAYOUTS[is_large].itemsize + 4)
    header = np.ndarray((), _LAYOUTS[is_large], block)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    handedness = np.sign(np.linalg.det(affine[:3, :3]))
    fields: dict[str, Any] = {
        "sizeof_hdr": header.itemsize,
        "magic": b"n+2\0\r\n\x1a\n" if is_large else b"n+1",
        "dim": [len(shape), *shape, *[1] * 7][:8],
        "datatype": next(code for code, name in _TYPES.items() if dtype == name),
        "bitpix": 8 * dtype.itemsize,
        "pixdim": [handedness, *spacing, 1, 1, 1, 1],
        "vox_offset": len(block),
        "scl_slope": 1,
        "xyzt_units": _MILLIMETRES_AND_SECONDS,
        "qform_code": _SCANNER_SPACE,
        "sform_code": _SCANNER_SPACE,
        "quatern": _quaternion(affine[:3, :3] / spacing * [1, 1, handedness]),
        "qoffset": affine[:3, 3],
        "srow": affine[:3],
    }
    for name, value in fields.items():
        header[name] = value
    return bytes(block)


def _rotation(vector: Floats) -> Floats:
    """Of the unit quaternion with this vector part."""
    rest = 1 - vector @ vector
    # The square root would turn the rounding of a half turn into a visible angle.
    scalar, vector = (np.sqrt(rest), vector) if rest > 4e-7 else (0, vector / np.sqrt(1 - rest))
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * scalar * cross + 2 * cross @ cross


def _quaternion(matrix: Floats) -> Floats:
    """The vector part for the nearest rotation: an eigenvector, by Bar-Itzhack's method."""
    twist = (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(matrix)
    gains = np.block([[matrix + matrix.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    best = np.linalg.eigh(gains).eigenvectors[:, -1]
    return best[:3] * np.copysign(1, best[3])

"""Small files for the tests of the readers, written without petkin's own writers."""

import json

import nibabel as nib
import numpy as np
from nibabel import ecat

START = [0, 30, 60, 120, 300]
DURATION = [30, 30, 60, 180, 300]
C11 = 1221.66
SIDECAR = {
    "FrameTimesStart": START,
    "FrameDuration": DURATION,
    "Units": "Bq/mL",
    "TracerRadionuclide": "C11",
}
AFFINE = np.array([[2.0, 0, 0, -7], [0, 2, 0, -5], [0, 0, 3, 4], [0, 0, 0, 1]])


def activity(shape=(8, 6, 7, 5)):
    return np.random.default_rng(0).normal(500, 400, shape).astype(np.float32)


def write_json(path, fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(fields))
    return path


def write_volume(path, data, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data, affine, dtype=data.dtype), path)
    return path


def write_scan(folder, data=None, name="sub-01_pet.nii.gz", affine=AFFINE, **fields):
    write_json(folder / f"{name.partition('.')[0]}.json", SIDECAR | fields)
    return write_volume(folder / name, activity() if data is None else data, affine)


def reoriented(data, affine, axes, flips):
    """The same image in the world, stored with its axes in another order and direction."""
    orientation = np.column_stack([axes, [-1 if flip else 1 for flip in flips]])
    image = nib.Nifti1Image(data, affine, dtype=data.dtype).as_reoriented(orientation)
    return np.asarray(image.dataobj), image.affine


def write_ecat(path, stored, scales, order=range(5), corrections=2947, **main):
    """ECAT 7 with 16-bit frames of SIDECAR's timing, which lie in the file in `order`."""
    header = ecat.EcatHeader(endianness=">")
    defaults = {
        "magic_number": b"MATRIX72v",
        "file_type": 7,
        "num_frames": len(order),
        "isotope_name": b"C-11",
        "isotope_halflife": C11,
        "data_units": b"Bq/cc",
        "ecat_calibration_factor": 1,
        "patient_orientation": 8,
        "scan_start_time": 1_000_000_000,
    }
    for name, value in (defaults | main).items():
        header[name] = value
    directory, matrices = np.zeros((32, 4), ">i4"), b""
    directory[0] = 31 - len(order), 2, 0, len(order)
    for row, frame in enumerate(order, 1):
        sub = np.zeros((), ecat.subhdr_dtype.newbyteorder(">"))
        sub["data_type"], sub["scale_factor"] = 6, scales[frame]
        for axis, size, centimetres in zip("xyz", stored.shape, (0.2, 0.2, 0.3), strict=False):
            sub[f"{axis}_dimension"], sub[f"{axis}_pixel_size"] = size, centimetres
        sub["frame_start_time"], sub["frame_duration"] = 1000 * START[frame], 1000 * DURATION[frame]
        sub["corrections_applied"] = corrections
        values = stored[..., frame].astype(">i2").tobytes("F")
        block = 3 + len(matrices) // 512
        matrices += sub.tobytes().ljust(512, b"\0") + values + bytes(-len(values) % 512)
        directory[row] = 0x01010000 + row, block, 2 + len(matrices) // 512, 1
    path.write_bytes(header.binaryblock.ljust(512, b"\0") + directory.tobytes() + matrices)
    return path

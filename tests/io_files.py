"""Small files for the tests of the readers, written without petkin's own writers."""

import json

import nibabel as nib
import numpy as np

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

from datetime import datetime, timedelta

import numpy as np
import pytest
from io_files import C11, DURATION, START, activity
from nibabel.affines import apply_affine
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, FileMetaDataset, uid

import petkin
from petkin import InputError, io

STORED = activity().astype(np.int16)
SLOPES = np.array([1, 2, 0.5, 3, 4])
SCAN_START = datetime(2020, 1, 1, 10)


def write_series(folder, decay="START", injection=0, number=1, wait=0):
    """Voxel (i, j, k) lies at (2i, 2j, 3k) in DICOM's LPS. The files are named out of order."""
    folder.mkdir(exist_ok=True)
    x, y, slices, frames = STORED.shape
    nuclide, drug = Dataset(), Dataset()
    nuclide.CodeMeaning = "^11^Carbon"
    drug.RadionuclideCodeSequence, drug.RadionuclideHalfLife = [nuclide], C11
    drug.RadionuclideTotalDose = 4e8
    drug.RadiopharmaceuticalStartTime = f"{SCAN_START + timedelta(seconds=injection):%H%M%S}"
    for index, (frame, z) in enumerate(np.ndindex(frames, slices)):
        elements = {
            "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
            "SOPInstanceUID": f"1.2.3.{number}.{index + 1}",
            "StudyInstanceUID": "1.2.3",
            "SeriesInstanceUID": f"1.2.3.{number}",
            "SeriesNumber": number,
            "Modality": "PT",
            "Manufacturer": "SIEMENS",
            "ImageType": ["ORIGINAL", "PRIMARY"],
            "SeriesType": ["DYNAMIC", "IMAGE"],
            **dict.fromkeys(["StudyDate", "SeriesDate", "AcquisitionDate"], "20200101"),
            **dict.fromkeys(["StudyTime", "SeriesTime"], "100000"),
            "AcquisitionTime": f"{SCAN_START + timedelta(seconds=wait + START[frame]):%H%M%S}",
            "ActualFrameDuration": 1000 * DURATION[frame],
            "FrameReferenceTime": 1000 * (wait + START[frame]) + 500 * DURATION[frame],
            **dict.fromkeys(["InstanceNumber", "ImageIndex"], index + 1),
            "NumberOfSlices": slices,
            "NumberOfTimeSlices": frames,
            "ImagePositionPatient": [0, 0, 3 * z],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [2, 2],
            "SliceThickness": 3,
            "Rows": y,
            "Columns": x,
            "PhotometricInterpretation": "MONOCHROME2",
            **dict.fromkeys(["SamplesPerPixel", "PixelRepresentation"], 1),
            **dict.fromkeys(["BitsAllocated", "BitsStored"], 16),
            "HighBit": 15,
            "RescaleSlope": SLOPES[frame],
            "RescaleIntercept": 0,
            "Units": "BQML",
            "DecayCorrection": decay,
            "RadiopharmaceuticalInformationSequence": [drug],
            "PixelData": STORED[:, :, z, frame].tobytes("F"),
        }
        file = Dataset()
        file.update(elements)
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.save_as(folder / f"{number}-{index * 11 % 35}.dcm", enforce_file_format=True)
    return folder


def as_written(scan):
    to_written = np.diag([-1 / 2, -1 / 2, 1 / 3, 1]) @ scan.affine
    indices = np.moveaxis(np.indices(STORED.shape[:3]), 0, -1)
    own = apply_affine(np.linalg.inv(to_written), indices).round().astype(int)
    return scan.data[tuple(np.moveaxis(own, -1, 0))]


def test_a_series_keeps_its_values_places_and_times(tmp_path):
    scan = petkin.load(write_series(tmp_path / "series"))
    assert_allclose(as_written(scan), STORED * SLOPES, rtol=1e-6)
    assert_array_equal([scan.frames.start, scan.frames.duration], [START, DURATION])
    assert (scan.units, scan.frames.half_life) == ("Bq/mL", C11)


@pytest.mark.parametrize("decay", ["START", "ADMIN", "NONE"])
def test_a_late_series_is_brought_to_the_injection(tmp_path, decay):
    file = io.open_scan(write_series(tmp_path / "series", decay, injection=-1800))
    assert_array_equal(file.frames.start, np.add(START, 1800))
    assert file.acquisition.injection_start == 0
    gain = {"START": 2 ** (1800 / C11), "ADMIN": 1, "NONE": file.frames.decay_factor}[decay]
    assert_allclose(as_written(file.read()), STORED * SLOPES * gain, rtol=1e-5)


def test_what_is_not_one_whole_series(tmp_path):
    folder = tmp_path / "series"
    folder.mkdir()
    with pytest.raises(InputError, match="series: this is not a whole DICOM series"):
        petkin.load(folder)
    write_series(folder)
    with pytest.raises(InputError, match="give the folder"):
        petkin.load(folder / "1-0.dcm")
    (folder / "1-3.dcm").unlink()
    with pytest.raises(InputError, match="series: "):
        petkin.load(folder)
    write_series(write_series(folder), number=2)
    with pytest.raises(InputError, match="holds 2 series"):
        petkin.load(folder)


def test_a_reconstruction_that_starts_after_its_series(tmp_path):
    scan = petkin.load(write_series(tmp_path / "series", wait=3000))
    assert_array_equal(scan.frames.start, np.add(START, 3000))
    assert_allclose(as_written(scan), STORED * SLOPES, rtol=1e-6)

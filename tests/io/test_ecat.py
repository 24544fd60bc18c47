from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from io_files import C11, DURATION, START, activity, write_ecat, write_json
from numpy.testing import assert_allclose, assert_array_equal

import petkin
from petkin import InputError, io

STORED = activity().astype(np.int16)
SCALES = np.array([1, 2, 0.5, 3, 4])


def test_frames_come_in_order_of_time_with_their_own_scale_and_sign(tmp_path):
    scan = petkin.load(write_ecat(tmp_path / "a.v", STORED, SCALES, order=[3, 0, 4, 2, 1]))
    assert_array_equal(scan.data, STORED * SCALES)
    assert_array_equal([scan.frames.start, scan.frames.duration], [START, DURATION])
    assert (scan.units, scan.frames.half_life) == ("Bq/mL", pytest.approx(C11))


@pytest.mark.parametrize("orientation", [0, 3, 8])
def test_it_lies_where_nibabel_puts_it(tmp_path, orientation):
    path = write_ecat(tmp_path / "a.v", abs(STORED), SCALES, patient_orientation=orientation)
    scan, peer = petkin.load(path), nib.ecat.load(path)
    assert_array_equal(scan.data, peer.get_fdata())
    assert_array_equal(scan.affine, peer.affine)


@pytest.mark.parametrize(("flag", "scale", "expected"), [(0, 1, 2e7), (1, 1, 1), (1, 1e-7, 2)])
def test_calibration_is_applied_once(tmp_path, flag, scale, expected):
    header = {"ecat_calibration_factor": 2e7, "calibration_unitS": flag}
    path = write_ecat(tmp_path / "a.v", STORED, SCALES * scale, **header)
    assert_allclose(petkin.load(path).data, STORED * SCALES * expected, rtol=1e-6)


def test_decay_is_corrected_if_the_scanner_did_not(tmp_path):
    scan = petkin.load(write_ecat(tmp_path / "a.v", STORED, SCALES, corrections=3))
    assert_allclose(scan.data, STORED * SCALES * scan.frames.decay_factor, rtol=1e-6)


def test_the_time_of_the_dose_sets_the_clock_unless_a_sidecar_does(tmp_path):
    path = write_ecat(tmp_path / "a.v", STORED, SCALES, dose_start_time=1_000_000_000 - 600)
    file = io.open_scan(path)
    assert (file.frames.start[0], file.acquisition.injection_start) == (600, 0)
    assert_allclose(file.read().data, STORED * SCALES * 2 ** (600 / C11), rtol=1e-6)
    write_json(tmp_path / "a.json", {"FrameTimesStart": START, "FrameDuration": DURATION})
    assert_array_equal(petkin.load(path).data, STORED * SCALES)


def test_a_scanners_own_file():
    scan = petkin.load(Path(nib.__file__).parent / "tests" / "data" / "tinypet.v")
    assert (scan.frames.start[0], scan.frames.duration[0]) == (1500.016, 300)
    assert 1000 < scan.data.max() < 32767


def test_a_cut_file_and_a_circular_directory(tmp_path):
    path = write_ecat(tmp_path / "a.v", STORED, SCALES)
    sound = path.read_bytes()
    path.write_bytes(sound[:-600])
    with pytest.raises(InputError, match=r"a\.v: the file is cut short"):
        petkin.load(path)
    circle = np.zeros((32, 4), ">i4")
    circle[0] = 31, 3, 0, 0
    path.write_bytes(sound[:512] + 2 * circle.tobytes())
    with pytest.raises(InputError, match="does not end"):
        petkin.load(path)

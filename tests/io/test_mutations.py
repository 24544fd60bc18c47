"""Whatever happens to a file, a reader gives a result, or petkin's own error that names it."""

import json
import os

import nibabel as nib
import numpy as np
import pytest
from io_files import AFFINE, SIDECAR, activity, write_ecat, write_json, write_scan, write_volume

import petkin
from petkin import InputError, io

# nibabel leaves the closing of an MGH file to the garbage collector.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

ROUNDS = int(os.environ.get("PETKIN_MUTATIONS", "150"))
SCAN = petkin.Scan(activity(), AFFINE, petkin.Frames(range(5), [1] * 5))
LABELS = (activity()[..., 0] // 300).astype(np.int16)
SPLICES = [
    *(b"\0", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff\xff\x7f\x7f", b"\0\0\x80\x7f", b"\x80\0"),
    *(b'"', b"\n", b"\t", b",", b";", b" ", b"-", b"%", b"[", b"#", b"1e308", b"nan", b"9" * 30),
]
ODD_VALUES = [
    0,
    -1,
    1e-300,
    1e29,
    10**400,
    True,
    "",
    "12:00:00",
    "ADMIN",
    [],
    [[1], 2],
    {},
    [1e29] * 5,
]


def mutants(sound, reach):
    random = np.random.default_rng(0)
    for _ in range(ROUNDS):
        data = bytearray(sound)
        for _ in range(random.integers(1, 4)):
            place = random.integers(min(reach, len(data)) + 1)
            splice = SPLICES[random.integers(len(SPLICES))]
            match random.integers(10):
                case 0:
                    del data[place:]
                case 1:
                    del data[place : place + random.integers(1, 12)]
                case 2:
                    data[place:place] = splice
                case 3 | 4 | 5:
                    data[place : place + 1] = random.bytes(1)
                case _:
                    data[place : place + len(splice)] = splice
        yield data


def is_refused(read, path):
    try:
        read(path)
    except InputError as error:
        assert str(path.parent) in str(error)
        return True
    return False


def text(name, content):
    def write(folder):
        (folder / name).write_text(content)
        return folder / name

    return write


def mgh(folder):
    nib.save(nib.MGHImage(LABELS, AFFINE), folder / "a.mgh")
    return folder / "a.mgh"


def nifti2(folder):
    nib.save(nib.Nifti2Image(activity()[..., 0], AFFINE), folder / "a.nii")
    return folder / "a.nii"


TACS = "start[seconds]\tend[kBq/cc]\ta\tweights\n0\t30\t1.5\t0\n30\t60\t2.5\t1\n60\t90\t4\t1\n"
LONG = "region,frame_start,frame_end,TAC\na,0,30,1\na,30,60,2\nb,0,30,3\nb,30,60,4\n"
BLOOD = (
    "time\tplasma_radioactivity\twhole_blood_radioactivity\tmetabolite_parent_fraction\n"
    "0\t0\t0\t1\n20\t90\t80\tn/a\n60\t30\t25\t0.9\n200\t12\t10\t0.7\n400\t9\t8\t0.5\n600\t8\t7\t0.4\n"
)


def load_blood(path):
    acquisition = io.read_acquisition(path, frames="10x60")
    return io.load_blood([path], acquisition, np.full(10, 10.0))


@pytest.mark.parametrize(
    ("write", "read", "reach"),
    [
        (lambda folder: write_scan(folder, name="a.nii"), petkin.load, 352),
        (write_scan, petkin.load, 400),
        (lambda folder: write_ecat(folder / "a.v", activity(), [1] * 5), petkin.load, 1120),
        (lambda f: write_volume(f / "a.nii", LABELS), lambda p: io.load_labels(p, SCAN), 352),
        (mgh, lambda path: io.load_mask(path, SCAN), 90),
        (nifti2, lambda path: io.load_map(path, SCAN), 540),
        (text("a.tsv", TACS), io.read_tacs, 999),
        (text("a.csv", TACS.replace("\t", ";").replace(".", ",")), io.read_tacs, 999),
        (text("a.csv", LONG), io.read_tacs, 999),
        (text("a.tsv", "index\tname\n1\ta\n2\tb\n"), io.read_label_names, 999),
        (text("a.json", json.dumps(SIDECAR)), io.read_acquisition, 999),
        (text("a_blood.tsv", BLOOD), load_blood, 999),
    ],
)
def test_mutated_bytes(tmp_path, write, read, reach):
    path = write(tmp_path)
    assert not is_refused(read, path)
    refusals = 0
    for data in mutants(path.read_bytes(), reach):
        path.write_bytes(data)
        refusals += is_refused(read, path)
    assert refusals > ROUNDS / 10


@pytest.mark.parametrize(
    "name",
    [
        *SIDECAR,
        *("InjectionStart", "TimeZero", "ImageDecayCorrected", "ImageDecayCorrectionTime"),
        *("DecayCorrection", "DecayFactor", "RadionuclideHalfLife", "SoftwareName"),
    ],
)
@pytest.mark.parametrize("corrected", [True, False])
def test_any_value_in_any_field(tmp_path, name, corrected):
    path = write_scan(tmp_path)
    others = {"ImageDecayCorrected": corrected, "DecayFactor": [1.01, 1.03, 1.05, 1.13, 1.29]}
    for value in ODD_VALUES:
        write_json(tmp_path / "sub-01_pet.json", SIDECAR | others | {name: value})
        assert is_refused(petkin.load, path) or np.isfinite(petkin.load(path).data).all()

import gzip
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK
from io_files import AFFINE, DURATION, START, activity, write_scan
from numpy.testing import assert_array_equal

import petkin
from petkin import InputError, io

FRAMES = petkin.Frames(START, DURATION)
SCAN = petkin.Scan(activity(), AFFINE, FRAMES)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("threads", [1, 2])
def test_other_libraries_read_the_images(tmp_path, threads):
    volume = activity()[..., 0]
    with io.Outputs(tmp_path, inputs=["in.nii"], settings={"a": np.nan}, threads=threads) as out:
        out.scan("scan.nii.gz", SCAN, None)
        out.image("mask.nii", volume > 500, AFFINE)
        for z in (slice(0, 3), slice(3, 7)):
            out.slab("maps/K1.nii.gz", volume[:, :, z].astype(float), z, SCAN, Units="1/min")
    expected = {"scan.nii.gz": activity(), "mask.nii": volume > 500, "maps/K1.nii.gz": volume}
    for name, data in expected.items():
        assert_array_equal(nib.load(tmp_path / name).get_fdata(), data)
        assert_array_equal(nib.load(tmp_path / name).affine, AFFINE)
        assert_array_equal(
            SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / name)).T, data
        )
    assert gzip.decompress((tmp_path / "scan.nii.gz").read_bytes())[352:] == activity().tobytes("F")
    sidecar = json.loads((tmp_path / "maps/K1.json").read_text())
    assert (sidecar["Units"], sidecar["Sources"]) == ("1/min", ["in.nii"])
    assert (sidecar["Settings"], sidecar["SoftwareVersion"]) == ({"a": None}, petkin.__version__)
    assert {tmp_path / name for name in out.names} == set(tmp_path.rglob("*.*"))


def test_region_names_stay_text_and_come_back(tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "'=d", 'e\t"f"', "007", "weights", "frame_end"]
    with io.Outputs(tmp_path) as out:
        path = out.curves("a.tsv", dict.fromkeys(names, -np.arange(5.0)), FRAMES, None, None)
    assert not [name for name in pd.read_csv(path, sep="\t") if name[0] in "=+-@"]
    curves = io.read_tacs(path)
    assert curves.names == [*names[:-2], "region weights", "region frame_end"]
    assert_array_equal(curves.values, [-np.arange(5.0)] * len(names))


@pytest.mark.parametrize("name", ["sub-01_pet.nii.gz", "sub-01_pet.tsv", "link.nii.gz"])
def test_an_input_and_its_sidecar_are_never_overwritten(tmp_path, name):
    path = write_scan(tmp_path)
    (tmp_path / "link.nii.gz").symlink_to(path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input"), io.Outputs(tmp_path, inputs=[path]) as out:
        out.text(name, "lost")
    assert contents(tmp_path) == before


def test_a_failed_run_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="do not add up"), io.Outputs(tmp_path / "a/b") as out:
        out.slab("K1.nii.gz", np.ones((8, 6, 3)), slice(0, 3), SCAN)
    assert not list(tmp_path.iterdir())


RUN = """
import os, resource, sys
import numpy as np
import petkin
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
data = np.random.default_rng(0).random((128, 128, 64, 4), np.float32)
scan = petkin.Scan(data, np.eye(4), petkin.Frames(range(4), [1] * 4))
with petkin.io.Outputs(sys.argv[1], threads=int(sys.argv[3])) as out:
    out.text("a.txt", "new")
    out.scan("b.nii.gz", scan, None)
    if sys.argv[2] == "killed":
        os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(("fate", "threads"), [("killed", "1"), ("full", "1"), ("full", "2")])
def test_earlier_results_survive_a_kill_or_a_full_disk(tmp_path, fate, threads):
    with io.Outputs(tmp_path) as out:
        out.text("a.txt", "old")
        out.scan("b.nii.gz", SCAN, None)
    before = contents(tmp_path)
    command = [sys.executable, "-c", RUN, tmp_path, fate, threads]
    run = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)
    assert contents(tmp_path) == before
    if fate == "full":
        assert run.stderr.endswith("b.nii.gz: File too large\n")
        assert len(list(tmp_path.iterdir())) == len(before)
    else:
        assert run.returncode == -9

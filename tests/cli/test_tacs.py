import json

import numpy as np
import pandas as pd
import pytest
from io_files import C11, START, activity, write_scan, write_volume
from numpy.testing import assert_allclose, assert_array_equal

from petkin.cli.main import main

LABELS = np.random.default_rng(1).integers(0, 4, (8, 6, 7), np.uint8)
MEANS = np.array([activity()[label == LABELS].mean(axis=0, dtype=float) for label in (1, 2, 3)]).T


@pytest.fixture
def tacs(tmp_path):
    labels = write_volume(tmp_path / "dseg.nii.gz", LABELS)
    (tmp_path / "dseg.tsv").write_text("index\tname\n1\t<script>x</script>\n2\t=A1\n9\tabsent\n")

    def run(*words):
        return main(["tacs", *map(str, words), "--labels", str(labels), "-o", str(tmp_path / "o")])

    return run


def test_curves_sidecar_and_report(tmp_path, tacs):
    assert tacs(write_scan(tmp_path)) == 0
    table = pd.read_csv(tmp_path / "o/sub-01_tacs.tsv", sep="\t")
    assert list(table) == ["frame_start", "frame_end", "<script>x</script>", "'=A1", "3"]
    assert_allclose(table.iloc[:, 2:], MEANS)
    sidecar = json.loads((tmp_path / "o/sub-01_tacs.json").read_text())
    assert (sidecar["Units"], sidecar["RadionuclideHalfLife"]) == ("Bq/mL", C11)
    assert sidecar["Regions"]["3"]["Millilitres"] == pytest.approx(0.012 * (LABELS == 3).sum())
    page = (tmp_path / "o/sub-01_desc-tacs_report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page


def test_runs_keep_their_break_and_get_one_decay_reference(tmp_path, tacs):
    first = write_scan(tmp_path, name="sub-01_run-1_pet.nii")
    own_clock = {"InjectionStart": -C11, "ImageDecayCorrectionTime": 0}
    second = write_scan(tmp_path, activity() / 2, "sub-01_run-2_pet.nii", **own_clock)
    assert tacs(second, first, "--no-report") == 0
    table = pd.read_csv(tmp_path / "o/sub-01_tacs.tsv", sep="\t")
    assert_array_equal(table["frame_start"], [*START, *np.add(START, C11)])
    assert_allclose(table.iloc[:, 2:], np.vstack([MEANS, MEANS]))


DAMAGES = {
    "cut": lambda sound: sound[:-100],
    "flipped": lambda sound: sound[:3000] + bytes([sound[3000] ^ 1]) + sound[3001:],
    "no image": lambda _: b"<html>",
}


@pytest.mark.parametrize("command", ["tacs", "fit", "moco"])
@pytest.mark.parametrize("fault", [*DAMAGES, "frames"])
def test_a_bad_image_ends_with_status_2_and_no_output(tmp_path, capsys, command, fault):
    path = write_scan(tmp_path, activity()[..., : 4 if fault == "frames" else 5])
    path.write_bytes(DAMAGES.get(fault, bytes)(path.read_bytes()))
    mask = write_volume(tmp_path / "mask.nii", LABELS // 3)
    options = {"tacs": ["--labels", mask], "fit": ["--model", "SRTM", "--reference", mask]}
    before = set(tmp_path.iterdir())
    words = [command, path, *options.get(command, []), "-o", tmp_path / "o"]
    assert main(list(map(str, words))) == 2
    assert capsys.readouterr().err.startswith(f"petkin: error: {path}: ")
    assert set(tmp_path.iterdir()) == before

import numpy as np
import pandas as pd
import pytest

from petkin import InputError
from petkin.cli.main import main
from petkin.occupancy import lassen


def pairs(occupancies, noise=0.0, shared=0.0, specific=(1, 9), regions=10):
    random = np.random.default_rng(1)
    rows = []
    for subject, occupancy in enumerate(occupancies):
        for scan, left in (("drug", 1 - occupancy), ("baseline", 1)):
            vt = (2 + left * np.linspace(*specific, regions)) * random.lognormal(0, shared)
            vt = vt * random.normal(1, noise, regions)
            rows += [(str(subject), scan, f"r{index}", value) for index, value in enumerate(vt)]
    return pd.DataFrame(rows, columns=["subject", "scan", "region", "VT"])


def covered(table, name, truth):
    return ((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])).mean()


def test_exact_values_give_occupancy_and_vnd():
    result = lassen(pairs([0.4, 0.95, 1.0])).occupancy
    np.testing.assert_allclose(result["occupancy"], [0.4, 0.95, 1], atol=1e-6)
    np.testing.assert_allclose(result["VND"], 2, rtol=1e-5)


def test_noise_in_the_baseline_does_not_pass_for_occupancy():
    table = pairs([0] * 150, noise=0.08, specific=(1, 3), regions=20)
    result = lassen(table, scan_error=0).occupancy
    assert abs(result["occupancy"].median()) < 0.06  # 3.5 standard errors. Least squares gives 0.2.
    assert 0.9 <= covered(result, "occupancy", 0) <= 0.99


def test_intervals_allow_for_the_error_that_a_scan_shares():
    table = pairs([0.6] * 150, noise=0.03, shared=0.09)
    result = lassen(table).occupancy
    assert 0.9 <= covered(result, "occupancy", 0.6) <= 0.99
    assert covered(result, "VND", 2) >= 0.9
    assert covered(lassen(table[:1000], scan_error=0).occupancy, "occupancy", 0.6) < 0.8


def test_regions_that_all_bind_alike_give_no_slope():
    result = lassen(pairs([0.5] * 20, noise=0.05, specific=(1, 1.01))).occupancy
    assert result["status"].str.startswith("not identified").mean() >= 0.8


def test_other_baselines_give_a_slope_where_a_noisy_drug_scan_hides_it():
    table = pairs([0.9] * 100, noise=0.01, specific=(0, 0.7), regions=12)
    noise = np.random.default_rng(0).normal(0, 0.2, len(table))
    table["VT"] += noise * (table["scan"] == "drug")
    together = lassen(table, scan_error=0).occupancy
    alone = pd.concat(lassen(one, scan_error=0).occupancy for _, one in table.groupby("subject"))
    assert (
        (together["status"] == "identified").mean() > 0.6 > (alone["status"] == "identified").mean()
    )
    assert covered(together, "occupancy", 0.9) >= 0.88


def test_what_is_not_grey_matter_is_left_out_unless_chosen():
    table = pairs([0.5]).replace({"r0": "Left-Lateral-Ventricle", "r1": "Left-VentralDC"})
    assert set(table["region"]) - set(lassen(table).points["region"]) == {"Left-Lateral-Ventricle"}
    assert len(lassen(table, regions=set(table["region"])).points) == 10


def test_a_wild_region_is_set_aside():
    table = pairs([0.5], noise=0.02)
    table.loc[3, "VT"] = 60
    fit = lassen(table)
    assert list(fit.points.query("not used")["region"]) == ["r3"]
    assert fit.occupancy["occupancy"][0] == pytest.approx(0.5, abs=0.05)


def test_the_baseline_is_never_guessed_from_the_order():
    table = pairs([0.5]).replace({"baseline": "b", "drug": "a"})
    with pytest.raises(InputError, match="no pair"):
        lassen(table)
    assert lassen(table, baseline=["b"]).occupancy["occupancy"][0] == pytest.approx(0.5)


def test_the_command_adds_an_ec50_when_there_are_concentrations(tmp_path):
    doses = np.geomspace(5, 500, 6)
    table = pairs(doses / (doses + 50), noise=0.01)
    table["concentration"] = doses[table["subject"].astype(int)] * (table["scan"] == "drug")
    table.to_csv(tmp_path / "vt.csv", index=False)
    words = ["--model", "lassen", "-o", str(tmp_path)]
    assert main(["occupancy", str(tmp_path / "vt.csv"), *words]) == 0
    occupancy = pd.read_table(tmp_path / "lassen.tsv")["occupancy"]
    np.testing.assert_allclose(occupancy, doses / (doses + 50), atol=0.04)
    assert pd.read_table(tmp_path / "ec50.tsv")["EC50"][0] == pytest.approx(50, rel=0.08)

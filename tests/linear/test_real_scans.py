"""The comparisons that bench/published.py prints. Differences are in per cent."""

import runpy
from pathlib import Path

BENCH = runpy.run_path(Path(__file__).parents[2] / "bench" / "published.py")


def test_volumes_agree_with_kinfitr(real_data):
    # Each model's fits with and without a fixed blood volume are judged together.
    fits = [(label.split(",")[0], shares) for label, shares in BENCH["beside_kinfitr"](real_data)]
    table = BENCH["summarise"](fits)
    assert set(table.index) == {"1TCM", "2TCM", "Logan", "MA1"}
    assert table["fits"].min() > 200
    assert table["median"].max() < 1
    assert table["95th"].max() < 3


def test_binding_agrees_with_the_authors_of_ds001420(real_data):
    table = BENCH["summarise"](BENCH["beside_authors"](real_data))
    assert table["fits"].min() == 303
    alike = ["SRTM", "BasisSRTM against SRTM", "SRTM2", "MRTM2", "LoganRef", "FRTM against SRTM"]
    assert table["median"][alike].max() < 0.5
    assert table["median"]["MRTM1 against SRTM"] < 1

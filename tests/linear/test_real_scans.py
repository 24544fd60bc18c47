"""The comparisons that bench/published.py prints. Differences are in per cent."""

import runpy
from pathlib import Path

BENCH = runpy.run_path(Path(__file__).parents[2] / "bench" / "published.py")


def test_volumes_agree_with_kinfitr(real_data):
    table = BENCH["summarise"](BENCH["beside_kinfitr"](real_data))
    assert len(table) == 8
    assert table["fits"].min() > 100
    assert table["median"].max() < 1
    assert table["95th"].max() < 3


def test_binding_agrees_with_the_authors_of_ds001420(real_data):
    table = BENCH["summarise"](BENCH["beside_authors"](real_data))
    assert table["fits"].min() == 303
    alike = ["SRTM", "BasisSRTM against SRTM", "SRTM2", "MRTM2", "LoganRef", "FRTM against SRTM"]
    assert table["median"][alike].max() < 0.5
    assert table["median"]["MRTM1 against SRTM"] < 1

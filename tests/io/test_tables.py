import csv
import io as stdio

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_files import DURATION, SIDECAR, START, write_json
from numpy.testing import assert_allclose, assert_array_equal

from petkin import InputError, io
from petkin.io import tables

NAMES = ["Left Putamen", "3rd-Ventricle", 'a, "b"; c', "17", "Größe (L)"]
VALUES = np.random.default_rng(0).normal(500, 900, (5, 5)) * np.logspace(-7, 2, 5)[:, None]
END = np.add(START, DURATION)


@pytest.fixture
def read(tmp_path):
    def read(text, **overrides):
        (tmp_path / "a.tsv").write_text(text, encoding="utf-8")
        return io.read_tacs(tmp_path / "a.tsv", **overrides)

    return read


@settings(max_examples=150)
@given(
    marks=st.sampled_from(["\t.", "\t,", ",.", ",,", ";,", ";.", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    titles=st.sampled_from([[], [["Study 7, scan 2"], []], [["Subject", "12"], ["# a; note"]]]),
    spelling=st.sampled_from([str, str.upper, lambda name: name.replace("_", " ").title()]),
    margins=st.tuples(st.integers(0, 1), st.integers(0, 2)),
    empty_row=st.integers(0, 6),
    order=st.permutations(range(5)),
)
def test_the_dialect_changes_nothing(
    tmp_path_factory, marks, encoding, ending, quoting, titles, spelling, margins, empty_row, order
):
    numbers = np.vstack([START, END, VALUES]).T[order].tolist()
    rows = [[repr(number).replace(".", marks[1]) for number in row] for row in numbers]
    rows.insert(0, [spelling("frame_start"), spelling("frame_end"), *NAMES])
    rows.insert(empty_row, [""] * 7)
    text = stdio.StringIO()
    writer = csv.writer(text, delimiter=marks[0], lineterminator=ending, quoting=quoting)
    writer.writerows(titles + [[""] * margins[0] + row + [""] * margins[1] for row in rows])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    curves = io.read_tacs(path)
    assert curves.names == NAMES
    assert_array_equal(curves.values, VALUES)
    assert_array_equal([curves.frames.start, curves.frames.end], [START, END])


@pytest.mark.parametrize(
    "text",
    [
        "start[seconds]\tend[kBq/cc]\tFC\n0\t30\t1.5\n30\t90\t1234.5\n",
        "start[minutes]\tend[kBq/cc]\tFC\t\n0\t0.5\t1.5\t\n0.5\t1.5\t1234.5\t\n",
        "FrameTimesStart  FrameTimesEnd  FC\n  0  30  1.5\n 30  90  1.2345E+03\n",
        "start,end,FC\nmin,min,kBq/mL\n0,0.5,1.5\n0.5,1.5,1234.5\n",
        ',frame_start,frame_dur,frame_mid,FC\n0,0,30,15,1.5\n1,30,60,60,"1,234.5"\n',
        "frame_start;frame_end;FC;remark\n0;0;0;\n0;30;1,5;moved\n30;90;1.234,5;\n",
        "sep=;\nframe_start;frame_end;FC\n0;30;1,5\n30;90;1\N{NO-BREAK SPACE}234,5\n",
        "# frame_start frame_end FC\n0 30 1.5\n30 90 1234.5\n",
        "start [min],end,FC\nmin,-,-\n0,0.5,1.5\n0.5,1.5,1234.5\n",
        "sub,region,frame_start,frame_end,TAC\n1,FC,0,30,1.5\n1,FC,30,90,1234.5\n",
    ],
)
def test_other_tools_layouts(read, text):
    curves = read(text)
    assert (curves.names, curves["fc"].tolist()) == (["FC"], [1.5, 1234.5])
    assert curves.frames.end.tolist() == [30, 90]
    assert curves.units == ("kBq/mL" if "kBq" in text else None)


def test_weights_are_no_region_and_empty_cells_are_nan(read):
    curves = read("frame_start,frame_end,a,b,Weights\n0,30,n/a,,0\n30,60,2,inf,0.5\n")
    assert_array_equal(curves.values, [[np.nan, 2], [np.nan, np.inf]])
    assert (curves.names, curves.weights.tolist()) == (["a", "b"], [0, 0.5])


def test_timing_from_a_sidecar_or_an_option(read, tmp_path):
    assert read("a\n1\n2\n", frames="2x10").frames.end.tolist() == [10, 20]
    write_json(tmp_path / "a.json", SIDECAR)
    assert_array_equal(read("a\n1\n2\n3\n4\n5\n").frames.end, END)
    with pytest.raises(InputError, match="2 rows, but its timing has 5"):
        read("a\n1\n2\n")


def test_percentages(tmp_path):
    (tmp_path / "a.csv").write_text("parent;polar [%]\n95%;5%\n50,5%;49,5%\n")
    table = io.read_table(tmp_path / "a.csv")
    assert (table.numbers("parent").tolist(), table.numbers("polar")[1]) == ([0.95, 0.505], 49.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("frame_start,frame_end,a\n", "no rows"),
        ("0,30,1\n30,60,2\n", "no header"),
        ("time,a\n15,1\n45,2\n", "no 'frame_start' column"),
        ("frame_start,frame_end,a,a\n0,30,1,2\n", "two columns are named 'a'"),
        ("frame_start,frame_end,a\n0,30,1\n\n30,60,#DIV/0!\n", "line 4: a is '#DIV/0!'"),
        (
            "frame_start\tframe_end\ta\n0\t30\t1,234\n",
            "line 2: a is .1,234., which could have a decimal",
        ),
        ("frame_start,frame_end,a\n0,30,1\n#REF!,60,2\n", "line 3: frame_start is '#REF!'"),
        ("frame_start;frame_end;a\n0;30;1,5\n30;60;2.5\n", "line 3: .*other numbers is ','"),
        ("frame_start,frame_end,a\n0,30,1,5\n30,60,2,5\n", "line 2: .*more cells"),
        ("frame_start,frame_end,a,b\n0,30,1,5\n30,60,2", "line 3: .*fewer cells"),
        ("frame_start,frame_end,a\n0,0.5,1\n0.5,5,2\n", "look like minutes"),
        ("frame_start,frame_end,a [Bq/mL],b [kBq/mL]\n0,30,1,2\n", "different units"),
        ("frame_start,frame_end,a,weights\n0,30,1,-1\n", "line 2: the weight -1"),
        ("region,frame_start,frame_end,TAC\na,0,30,1\na,0,30,2\n", "several scans"),
    ],
)
def test_ambiguous_or_broken_tables(read, text, cause):
    with pytest.raises(InputError, match=rf"a\.tsv:.*{cause}"):
        read(text)


def test_real_tables_read_as_pandas_reads_them(real_data):
    for path in sorted(real_data.rglob("*_tacs.tsv"))[::9]:
        curves, peer = io.read_tacs(path), pd.read_csv(path, sep="\t")
        assert len(curves.names) == peer.shape[1] - 2 - ("weights" in peer)
        assert_allclose(curves.values, peer[curves.names].T * curves.acquisition.gain, rtol=1e-9)


def test_a_first_row_whose_only_number_is_missing_is_data(tmp_path):
    path = tmp_path / "doses.tsv"
    path.write_text("subject\tscan\tconcentration\na\tbase\tn/a\na\tdose\t12\n")
    table = tables.read_table(path)
    assert list(table.columns) == ["subject", "scan", "concentration"]
    assert len(table) == 2

import numpy as np
import pytest

from millsight.errors import UnusableFileError
from millsight.readers import LogOptions, read_cut, read_log
from millsight.readers.cuts import read_short_cuts
from millsight.readers.sources import list_source

SIGNAL = np.random.default_rng(0).normal(size=(40, 7)).round(3)


def text(rows, header=""):
    return header + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("header", ["", "Cut 1\n", "0,1,2,3,4,5,6\n"])
def test_seven_unnamed_channels_are_phm2010s(write, header):
    cut = read_cut(write(text(SIGNAL, header)))
    assert (cut.channels[0], cut.channels[-1], cut.counts) == ("force_x", "ae_rms", {"rows": 40})
    assert cut.values.flags.c_contiguous
    np.testing.assert_array_equal(cut.values, SIGNAL.T.astype(np.float32), strict=True)


def test_time_index_and_text_are_not_channels(write):
    rows = [[i, i / 50, "ok", *row[:2], ""] for i, row in enumerate(SIGNAL)]
    file = write(text(rows, ",Time (s),Status,Force X,AE,Remark\n,s,,N,V,\n"))
    assert read_cut(file).channels == ["force_x", "ae"]
    assert read_cut(file, columns=["Ae", "FORCE_X"]).values[:, 0].tolist() == pytest.approx(SIGNAL[0, 1::-1])
    with pytest.raises(UnusableFileError, match="no column 'torque'"):
        read_cut(file, columns=["torque"])


@pytest.mark.parametrize("row", [0, 1, 2, 30])
@pytest.mark.parametrize("cell", ["#DIV/0!", "NAN", "", "9.9E+37", "overload", "1,2"])
def test_a_bad_cell_costs_only_its_row(write, row, cell):
    rows = SIGNAL.tolist()
    rows[row][0] = cell
    cut = read_cut(write(text(rows)))
    assert cut.counts == {"rows": 40, "rows_unreadable": 1}
    np.testing.assert_array_equal(cut.values, np.delete(SIGNAL, row, axis=0).T.astype(np.float32))


@pytest.mark.parametrize(
    ("cell", "cause"), [(0, "force_y is dead"), ("NAN", "force_y has no number"), (1e20, "reaches")]
)
def test_broken_sensors(write, cell, cause):
    with pytest.raises(UnusableFileError, match=cause):
        read_cut(write(text([row[0], cell, *row[2:]] for row in SIGNAL)))


def test_numbers_that_cannot_be_read_cost_no_channel_and_no_row_in_silence(write):
    with pytest.raises(UnusableFileError, match=r"has no number in .* of 40 rows"):
        read_cut(write(text([f"({-x})" if x < 0 else x for x in row] for row in SIGNAL)))


def test_of_the_nasa_runs_only_the_two_corrupt_ones_are_rejected(real_data):
    options = LogOptions(columns=("current_dc",), rate_hz=250)
    for read in (read_cut, lambda file: list(read_log(file, options))):
        rejected = []
        for file in list_source(str(real_data / "nasa-milling/signals")):
            try:
                read(file)
            except UnusableFileError:
                rejected.append(file.name)
        assert rejected == ["case02/run01.csv.gz", "case12/run01.csv.gz"]


def test_short_cuts_read_together_are_what_each_is_alone(write):
    """Files are spoiled at random, so that both clean and spoiled neighbours meet in one call of the parser."""
    rng, together = np.random.default_rng(0), 0
    spoilings = [
        lambda content: content.rstrip(),
        lambda content: content[:-3],
        lambda content: content + "\n\n",
        lambda content: content.replace("\n", "\r\n"),
        lambda content: content.replace("\n", "\r"),
        lambda content: content.replace("\n", ",\n"),
        lambda content: content.replace("\n", ",1\n", 1),
        lambda content: content.replace(",", " "),
        lambda content: content.replace(",", ";").replace(".", ","),
        lambda content: content + "1,2,,4,5,6,7\n",
        lambda content: content + "1,2,nan,4,5,6,7\n",
        lambda content: content + "1,2,1e20,4,5,6,7\n",
        lambda content: content + "1,2\n",
        lambda content: content + content,
        lambda content: "\ufeffA title\n" + content,
        lambda content: "",
    ]
    for _ in range(60):
        header, options = rng.choice(["", "t,b,c,d,e,f,g\n"]), {"exclude": ["c", "force_y"][: rng.integers(3)]}
        contents = [text(rng.normal(size=(rng.integers(15, 40), 7)).round(3), header) for _ in range(4)]
        spoiled = [rng.choice(spoilings)(each) if rng.random() < 0.3 else each for each in contents]
        files = {f"{number}.csv": write(content, f"{number}.csv") for number, content in enumerate(spoiled)}
        for name, cut in read_short_cuts(list(files.values()), **options).items():
            alone, together = read_cut(files[name], **options), together + 1
            assert (cut.channels, cut.counts, cut.values.flags.c_contiguous) == (alone.channels, alone.counts, True)
            np.testing.assert_array_equal(cut.values, alone.values, strict=True)
    assert together > 100

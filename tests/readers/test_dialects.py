"""Every way of saving a file gives what its clean twin gives, through every reader."""

import gzip
import io
import lzma
import random
import re
import unicodedata

import polars as pl
import pyarrow as pa
import pytest

from millsight.errors import MillsightError, UnusableFileError
from millsight.readers import (
    LogOptions,
    describe,
    header,
    limits,
    log_span,
    read_cut,
    read_log,
    read_state_labels,
    read_table,
    read_wear_labels,
)

LOG = "machine,time,power_kw\n" + "".join(f"Fräse,2024-03-04T10:00:{i:02}Z,{i * 0.375 - 1}\n" for i in range(30))
CUT = "force,sound\n" + "".join(f"{i * 1.25},{-i / 8}\n" for i in range(30))
WEAR = "file,tool,cut,wear_um\na/1.csv,007,1,12.5\na/2.csv,007,2,\na/3.csv,007,3,40.25\n"
STATES = "file,start_s,end_s,state\na.csv,0.5,2,air_cutting\na.csv,2,7.25,cutting\n"


TABLE = "tool,cut,force_max\n007,1,2.5\n007,2,-1250.75\n008,1,\n"


def log(file):
    return [(x.machine, x.unit, x.time_ns.tolist(), x.values.tolist(), x.counts) for x in read_log(file, LogOptions())]


def cut(file):
    found = read_cut(file)
    return dict(zip(found.channels, found.values.tolist(), strict=True)), found.counts


READERS = {
    "log": (LOG, log),
    "cut": (CUT, cut),
    "table": (
        TABLE,
        lambda file: read_table(file).select(pl.col("^tool$"), pl.col("^cut$"), pl.col("^force_max$")).rows(),
    ),
    "wear": (WEAR, lambda file: read_wear_labels(file).rows()),
    "states": (STATES, lambda file: read_state_labels(file, timezone=None).rows()),
}


def by_row(change):
    return lambda text: "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


def header_of(text):
    return text.partition("\n")[0].split(",")


def decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


def saved(writer):
    def save(text):
        stream = io.BytesIO()
        getattr(pl.read_csv(text.encode(), schema_overrides={"tool": pl.String} if "tool" in text else None), writer)(
            stream
        )
        return stream.getvalue()

    return save


quoted = by_row(lambda cells: [f'"{cell}"' for cell in cells])
FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: decimal_commas(text.replace(",", ";")),
    "quoted decimal commas": lambda text: decimal_commas(quoted(text)),
    "quotes": quoted,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-be"),
    "windows code page": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n", 2),
    "trailing separators": by_row(lambda cells: [*cells, "", ""]),
    "padding": by_row(lambda cells: [f"  {cell} " for cell in cells]),
    "preamble": lambda text: "Export, hall 2\nInterval,1\nDate,2024-01-01\n\n" + text,
    "preamble in another dialect": lambda text: "Export, hall 2\n" + decimal_commas(text.replace(",", ";")),
    "units row": lambda text: text.replace("\n", "\n" + ",".join("-" * len(header_of(text))) + "\n", 1),
    "excel's separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "typographic minus": lambda text: text.replace(",-", ",−"),
    "upper-case header": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "repeated header": lambda text: text + text.partition("\n")[0] + "\n",
    "reordered columns": by_row(reversed),
    "repeated columns": by_row(lambda cells: [*cells, cells[-1]]),
    "notes with inch marks": by_row(
        lambda cells: [*cells, '1/2" mill; new' if re.search(r"\d", str(cells)) else "note"]
    ),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: pa.compress(text.encode(), "zstd", asbytes=True),
    "parquet": saved("write_parquet"),
    "xlsx": saved("write_excel"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", READERS)
def test_a_form_reads_as_its_clean_twin(write, kind, form):
    text, read = READERS[kind]
    assert read(write(FORMS[form](text), "odd.csv")) == read(write(text))


def test_the_clean_twins_hold_what_was_written(write):
    ((machine, unit, times, values, counts),) = log(write(LOG))
    assert (machine, unit, counts) == ("Fräse", "W", {"rows": 30})
    assert (times[1], values[:3]) == (1709546401 * 10**9, [-1000, -625, -250])
    assert cut(write(CUT))[0]["sound"][:3] == [0, -0.125, -0.25]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234,5", "987,25"], [1234.5, 987.25]),
        (["1,234.5", "987.25"], [1234.5, 987.25]),
        (["1 234,5", "1,250"], [1234.5, 1.25]),
        (["1'234.5", "−2"], [1234.5, -2]),
        (["1.234", "7,5"], [1234, 7.5]),
        (["1,234", "2,500"], [1.234, 2.5]),
    ],
)
def test_thousands_marks(write, cells, numbers):
    assert read_table(write("tool;x\n" + "".join(f"a;{cell}\n" for cell in cells)))["x"].to_list() == numbers


@pytest.mark.parametrize("text", ['x,y\n"1,234",1\n987,2\n', "x;y\n1.234;1\n987;2\n"])
def test_a_mark_that_could_be_either_is_refused(write, text):
    with pytest.raises(UnusableFileError, match="decimal or a thousands mark"):
        read_cut(write(text))


def test_one_stray_comma_does_not_make_points_thousands(write):
    text = "x\ty\n" + "".join(f"{x}\t{i}\n" for i, x in enumerate(["0.5", "1.234", "1,5", "2.25", "3.5", "4.5"]))
    assert cut(write(text))[0]["x"] == pytest.approx([0.5, 1.234, 2.25, 3.5, 4.5])


def test_numbers_separated_by_spaces(write):
    assert cut(write(re.sub(r"(?m),|^(?=.)", "   ", CUT))) == cut(write(CUT))
    with pytest.raises(UnusableFileError, match="inside their names"):
        cut(write(CUT.replace(",", " ").replace("force", "force (N)")))


def test_a_totals_row_is_not_a_tool(write):
    assert read_table(write(TABLE + "Total,4,-1248.25\n")).equals(read_table(write(TABLE)))


def test_a_column_of_odd_numbers_is_not_taken_for_text(write):
    with pytest.raises(UnusableFileError, match=r"'\(2.5\)', which is not a number"):
        read_table(write("tool,cut,x\na,1,(2.5)\na,2,(3.5)\na,3,4\n"))


def test_tables_keep_identifiers_as_text(write):
    file = write("Tool,Cut,Force X (N),Note\n01,1,2.5,ok\n02,2,NAN,\n")
    assert header(file) == ["tool", "cut", "force_x_n", "note"]
    assert read_table(file).rows() == [("01", 1.0, 2.5, "ok"), ("02", 2.0, None, None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"time,power_w\n", "no data rows"),
        (b"time,power_w\n0,1,5\n1,2,5\n2,3,5\n", "more cells"),
        (b"1" * (limits.LINE_BYTES + 9), "line longer"),
        (b"1," * 5000 + b"1\n", "4,096 columns"),
        (gzip.compress(LOG.encode())[:-20], "damaged or cut short"),
        (pa.compress(LOG.encode(), "zstd", asbytes=True)[:-20], "damaged or cut short"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (LOG.replace("Fräse,2024-03-04T10:00:20", '"Fräse,2024-03-04T10:00:20').encode(), "never closed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_give_the_cause(write, content, cause):
    with pytest.raises(UnusableFileError, match=cause):
        log(write(content))


def test_expansion_is_limited(write, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR_BYTES", 10_000)
    with pytest.raises(UnusableFileError, match="expands"):
        read_cut(write(gzip.compress(b"1,2\n" * 500_000)))


def test_storage_errors_pass_through(write, tmp_path):
    file = write(LOG)
    (tmp_path / file.name).unlink()
    with pytest.raises(FileNotFoundError):
        log(file)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", READERS)
def test_damaged_files_are_read_or_refused(write, kind, rounds=120):
    text, read = READERS[kind]
    chance = random.Random(0)
    saves = [FORMS[form](text) for form in FORMS]
    for _ in range(rounds):
        save = chance.choice(saves)
        content = bytearray(save.encode() if isinstance(save, str) else save)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(content) + 1)
            junk = chance.choice([b"", b'"', b",", b"\n", b"\0", b"9e99", b"-", chance.randbytes(3)])
            content[at : at + chance.choice([0, 1, 1, 9, 999])] = junk
        file = write(bytes(content))
        describe(file, LogOptions())
        log_span(file, LogOptions())
        try:
            read(file)
        except MillsightError as error:
            assert str(error)

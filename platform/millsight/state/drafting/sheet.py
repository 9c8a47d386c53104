"""A label sheet: the rows of a labels file with their confidence, in memory and as CSV.

A row on a machine's clock has a ``machine`` and no ``file``; any other has a ``file``, and times from its start.
A row of ``no_data`` is time that a person has left out.
"""

import polars as pl

from millsight.config.settings import SourceSettings
from millsight.readers.numbers import to_numbers
from millsight.readers.sources import source_file
from millsight.readers.tables import read_text_table
from millsight.state.answers.timeline import as_time
from millsight.state.signals.labels import read_labels

MILLISECOND = 1_000_000
SCHEMA = pl.Schema(
    {
        "machine": pl.String,
        "file": pl.String,
        "start_ns": pl.Int64,
        "end_ns": pl.Int64,
        "state": pl.String,
        "confidence": pl.Float64,
        "drafted": pl.Boolean,
    }
)
FORMS = {"machine": ("machine", "start", "end"), "file": ("file", "start_s", "end_s")}


def tidy(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows in order, with the columns of ``SCHEMA``, and rounded as the CSV would round them."""
    times = (pl.col("start_ns", "end_ns") + MILLISECOND // 2) // MILLISECOND * MILLISECOND
    rows = rows.select(SCHEMA.names()).cast(SCHEMA).with_columns(times, pl.col("confidence").round(3))
    return rows.filter(pl.col("end_ns") > pl.col("start_ns")).sort("file", "machine", "start_ns")


def read(url: str, settings: SourceSettings) -> pl.DataFrame:
    """The sheet of any labels file that ``preprocess`` accepts. Confidences are null where it gives none."""
    rows, (layout, text) = read_labels(url, settings, keep_left_out=True), read_text_table(source_file(url))
    confidence = pl.Series([None] * len(rows), dtype=pl.Float64)
    if "confidence" in text and len(text) == len(rows):  # no row was dropped, so the two line up
        confidence = to_numbers(text["confidence"], decimal=layout.decimal, separator=layout.separator)
    for form in FORMS:  # names that differ only in case are one name
        names = rows[form].drop_nulls().unique().sort()
        spelling = {name.casefold(): name for name in names}
        rows = rows.with_columns(pl.col(form).replace({name: spelling[name.casefold()] for name in names}))
    return tidy(rows.with_columns(confidence=confidence.fill_nan(None).clip(0, 1)))


def track_of(machine: str, file: str | None) -> tuple[str, str]:
    """The form and name of a track, as ``Tracks`` tells them apart."""
    return ("file", file.casefold()) if file else ("machine", machine.casefold())


class Tracks:
    """Finds the rows of one machine or file in a tidy sheet. Each comes with its ``index`` there."""

    def __init__(self, rows: pl.DataFrame) -> None:
        rows = rows.with_row_index()
        self._none = rows.clear()
        self._rows = {
            track_of(machine, file): own
            for (machine, file), own in rows.partition_by("machine", "file", as_dict=True).items()
        }

    def of(self, form: str, name: str) -> pl.DataFrame:
        return self._rows.get((form, name.casefold()), self._none)


def overlapping(track: pl.DataFrame, start_ns: int, end_ns: int) -> slice:
    """Where the rows that reach into a span lie among one track's."""
    return slice(track["end_ns"].search_sorted(start_ns, "right"), track["start_ns"].search_sorted(end_ns, "left"))


def columns(forms: set[str]) -> list[str]:
    """The header of a file that labels by ``machine``, by ``file`` or by both."""
    return [*(name for form in FORMS if form in forms for name in FORMS[form]), "state", "confidence", "labelled_by"]


def forms_of(rows: pl.DataFrame) -> set[str]:
    return {form for form in FORMS if rows[form].count()}


def name_cell(name: pl.Expr) -> pl.Expr:
    """A name as a CSV cell. A leading tab, which the reader strips, stops a spreadsheet taking it for a formula."""
    text = name.str.replace(r"^([=+\-@])", "\t$1")
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(text.str.contains('[,;"\t\r\n]')).then(quoted).otherwise(text)


def lines(rows: pl.DataFrame, header: list[str]) -> pl.Series:
    """Each row as a line of CSV, with its line end. The review page writes the very same text."""
    on_clock = pl.col("machine").is_not_null()
    cells = {
        "machine": name_cell(pl.col("machine")),
        "file": name_cell(pl.col("file")),
        "state": pl.col("state"),
        "confidence": _thousandths((pl.col("confidence") * 1000).round().cast(pl.Int64)),
        "labelled_by": pl.when("drafted").then(pl.lit("model")).otherwise(pl.lit("user")),
    }
    for edge in ("start", "end"):
        cells[edge] = pl.when(on_clock).then(as_time(f"{edge}_ns").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
        cells[f"{edge}_s"] = pl.when(~on_clock).then(_thousandths(pl.col(f"{edge}_ns") // MILLISECOND))
    return rows.select(pl.concat_str([cells[name].fill_null("") for name in header], separator=",") + "\n").to_series()


def to_csv(rows: pl.DataFrame, header: list[str] | None = None) -> bytes:
    header = header or columns(forms_of(rows))
    return f"{','.join(header)}\n{lines(rows, header).str.join().item()}".encode()


def _thousandths(count: pl.Expr) -> pl.Expr:
    return (count // 1000).cast(pl.String) + "." + (count % 1000).cast(pl.String).str.zfill(3)

"""A dataset's page: how much there is to learn from, and what it looks like."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from natsort import natsorted
from plotly import graph_objects as go

from millsight.artifacts import parts
from millsight.artifacts.artifact import Artifact
from millsight.report import scalograms
from millsight.report.accuracy import CLASS, GROUP
from millsight.report.blocks import Bar, Legend, Page, Section, Table, Tile
from millsight.report.charts import chart, text
from millsight.report.wording import count, fixed, label, number, words
from millsight.vocabulary import classes_of

MOST_LISTED, MOST_DRAWN = 2000, 8


def page(stored: Artifact) -> Page:
    manifest, counts = stored.manifest, stored.manifest.counts
    is_state, group = manifest.task == "state", GROUP[manifest.task]
    classes = classes_of(manifest.task, manifest.settings)
    unit, samples_a_unit = ("minutes", 60 * manifest.settings["rate_hz"]) if is_state else ("cuts", 1)
    labelled: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(classes)))
    for part in stored.parts("samples"):
        labelled[str(part.group)] += np.array(part.classes) / samples_a_unit
    totals = np.sum(list(labelled.values()), axis=0)
    with_labels = sum(bool(own.any()) for own in labelled.values())

    finding = "Nothing in it is labelled, so no model can be trained on it."
    if with_labels:
        rarest = int(np.argmin(np.where(totals > 0, totals, np.inf)))
        finding = (
            f"It has {number(totals.sum(), unit)} with labels, from {count(with_labels, group)}. "
            f"The rarest {CLASS[manifest.task]} is {words(classes[rarest])}, with {number(totals[rarest], unit)}."
        )
    dropped = counts.get("files_rejected", 0)
    return Page(
        title="Dataset of machine states" if is_state else "Dataset of tool wear",
        scope=count(len(labelled), group),
        finding=finding,
        tiles=[
            Tile(number(counts["files"]), "Files read", f"{dropped:,} left out" if dropped else "none left out"),
            Tile(number(counts.get("rows")), "Rows read"),
            Tile(number(len(labelled)), f"{group.capitalize()}s", f"{with_labels:,} with labels"),
            Tile(number(totals.sum()), f"Labelled {unit}"),
        ],
        sections=[
            _labels(labelled, classes, group, unit) if with_labels else Section(""),
            _examples(stored) if is_state else _measured_wear(stored),
        ],
    )


def _labels(labelled: dict[str, np.ndarray], classes: Sequence[str], group: str, unit: str) -> Section:
    names, most = natsorted(labelled)[:MOST_LISTED], max(own.sum() for own in labelled.values())
    columns: dict[str, Sequence[str | Bar]] = {
        group.capitalize(): names,
        "": [Bar(dict(zip(classes, labelled[name] / most, strict=True))) for name in names],
    }
    for code, kind in enumerate(classes):
        columns[label(kind)] = [fixed(labelled[name][code], int(unit == "minutes")) for name in names]
    return Section(f"Labelled {unit}", [Legend(list(classes)), Table(columns, 2)])


def _examples(stored: Artifact) -> Section:
    """Example scalograms, read from only the first part that holds each state."""
    stored_parts = stored.parts("scalograms")
    firsts = (
        next((part for part in stored_parts if part.classes[code]), None)
        for code in range(len(classes_of("state", stored.manifest.settings)))
    )
    needed = {part.name: part for part in firsts if part}
    if not needed:
        return Section("")
    rows = pl.concat(parts.read(stored, part, ["state", "log_magnitude"]) for part in needed.values())
    return scalograms.section(rows, scales=stored.manifest.settings["scales"])


def _measured_wear(stored: Artifact) -> Section:
    labelled = [part for part in stored.parts("samples") if any(part.classes)]
    traces = [
        go.Scatter(x=own["cut"].to_numpy(), y=own["wear_um"].to_numpy(), name=text(str(part.group)))
        for part in labelled[:MOST_DRAWN]
        if len(own := parts.read(stored, part, ["cut", "wear_um"]).drop_nulls())
    ]
    caption = f"The first {MOST_DRAWN} tools with labels." * (len(labelled) > MOST_DRAWN)
    curves = chart(traces, caption, showlegend=True, xaxis={"title": "Cut"}, yaxis={"title": "Wear, µm"})
    return Section("Measured wear", [curves] if traces else [])

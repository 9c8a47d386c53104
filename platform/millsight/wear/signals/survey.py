"""A first look at a source: whether it holds raw cuts or tables of statistics, and how to read them."""

import statistics
from dataclasses import replace
from functools import partial
from typing import Any

from millsight.config.settings import PreprocessSettings
from millsight.errors import MillsightError, UnusableFileError, UsageError
from millsight.readers import header, names, read_cut
from millsight.readers.sources import SourceFile, source_file
from millsight.readers.wear import WearColumns, WearTable
from millsight.tasks.work import Probe, Survey
from millsight.wear.signals.cuts import CutReader, WearTransform, columns_named, statistic_names
from millsight.wear.signals.features import window_length
from millsight.wear.signals.labels import is_wear_table
from millsight.wear.signals.tables import TableReader, statistics_in

PROBED_CUTS = 5
_HOPELESS = 200
"""A source whose first files are this many unusable ones is given up."""

type Glance = dict[str, Any]


def survey(files: list[SourceFile], settings: PreprocessSettings, fixed: WearTransform | None, probe: Probe) -> Survey:
    """Most of the first few usable files decide between raw cuts and statistics, and give channels and window."""
    every, files = files, [file for file in files if not is_wear_table(file.name)]
    if not files and (fixed or not every):
        return Survey([], TableReader(()))
    columns = columns_named(settings, fixed)
    glance = partial(
        _glance,
        named=columns,
        columns=settings.columns,
        conditions=settings.conditions,
        needed=fixed.names if fixed else (),
        is_alone=len(files) == 1,
    )
    usable = _first_usable(files, probe, glance)
    notes = _check_names(settings, [name for each in usable for name in each["header"]], is_scoring=bool(fixed))
    tables = [each for each in usable if "names" in each]
    if 2 * len(tables) < len(usable):
        if settings.conditions:
            raise UsageError("--conditions names columns of a table of statistics, and this source holds raw cuts.")
        reader = _cut_reader([each for each in usable if "channels" in each], settings, fixed)
        return Survey(files, replace(reader, exclude=settings.exclude), notes)
    if fixed:
        return Survey(files, TableReader(fixed.names, fixed.conditions, columns), notes)
    widest = max(tables, key=lambda table: len(table["names"]))
    notes += [f"These columns are mostly blank and were left out: {names.listed(widest['blank'])}"] * bool(
        widest["blank"]
    )
    if widest["wear"] and not settings.wear_column and widest["wear"] not in (["wear_um"], ["wear_mm"]):
        notes.append(f"Taken as measured wear, and not as inputs: {names.listed(widest['wear'])}.")
    if not widest["has_tools"]:
        notes.append("There is no column of tools, so each table is one tool. --tool-column names one.")
    signals = widest["names"][: len(widest["names"]) - widest["conditions"]]
    conditions = dict.fromkeys(
        name for each in tables for name in each["names"][len(each["names"]) - each["conditions"] :]
    )
    return Survey(files, TableReader((*signals, *conditions), len(conditions), columns), notes)


def _check_names(settings: PreprocessSettings, columns: list[str], *, is_scoring: bool) -> list[str]:
    """A named column must be in the source or the labels. A plant's `exclude` may be meant for its other sources."""
    if is_scoring:
        return []
    columns = [*columns, *(header(source_file(settings.labels)) if settings.labels else [])]
    named = {
        "tool": [settings.tool_column or ""],
        "cut": [settings.cut_column or ""],
        "wear": list(settings.wear_column),
    }
    for option, wanted in named.items():
        if absent := [name for name in wanted if name and not names.present([name], columns)]:
            raise UsageError(f"--{option}-column names {absent[0]!r}, and the columns are {names.listed(columns)}.")
    unknown = [name for name in settings.exclude if not names.present([name], columns)]
    return [f"There is no column to exclude named {names.listed(unknown)}."] * bool(unknown)


def _cut_reader(usable: list[Glance], settings: PreprocessSettings, fixed: WearTransform | None) -> CutReader:
    found = statistics.mode(tuple(each["channels"]) for each in usable)
    window = settings.window or window_length(statistics.median(each["rows"] for each in usable))
    if fixed is None:
        return CutReader(settings.columns, found, window)
    channels = fixed.channels or tuple(dict.fromkeys(name.rpartition("_")[0] for name in fixed.names))
    if not set(fixed.names) <= set(statistic_names(channels)):
        raise MillsightError(f"The model needs a table of statistics with the columns {names.listed(fixed.names)}.")
    window = fixed.window or window
    if settings.columns is None or set(channels) <= set(found):
        if not any(set(channels) <= set(each["channels"]) for each in usable):
            raise MillsightError(
                f"The model needs the channels {', '.join(channels)}, and {usable[0]['file']} has "
                f"{', '.join(usable[0]['channels'])}. Name the matching ones, in the model's order, with --columns."
            )
        return CutReader(channels, channels, window)
    if len(settings.columns) != len(channels):
        raise UsageError(f"--columns must name one column for each of the model's channels: {', '.join(channels)}.")
    return CutReader(settings.columns, channels, window)


def _first_usable(files: list[SourceFile], probe: Probe, glance: partial[Glance]) -> list[Glance]:
    usable, causes = [], []
    for file in files:
        (seen,) = probe([file], glance)
        if "reason" in seen:
            causes.append(f"{file.name}: {seen['reason']}")
        else:
            usable.append(seen | {"file": file.name})
        if len(usable) == PROBED_CUTS or len(causes) == _HOPELESS:
            break
    if not usable:
        raise MillsightError(f"No cut can be used. {causes[0]}" if causes else "The source holds labels and no cuts.")
    return usable


def _glance(
    file: SourceFile,
    *,
    named: WearColumns,
    columns: tuple[str, ...] | None,
    conditions: tuple[str, ...],
    needed: tuple[str, ...],
    is_alone: bool,
) -> Glance:
    """What one file is: a table (``names``), a raw cut (``channels``) or unusable (``reason``).

    ``needed`` are a model's statistics, when scoring.
    """
    try:
        found = header(file)
        keys = named.keys_in(found)
        is_table = len(keys) == 2 and bool(named.cut or keys["cut"] == "cut")
        if needed and (is_table or 2 * len(set(needed) & set(found)) > len(needed)):
            return {"header": found, "names": needed}
        if keys or is_alone or named.wear:
            table = WearTable.read(file, named)
            if is_table or _has_many_cuts(table, is_alone=is_alone and not needed):
                return {"header": found} | statistics_in(table, columns, conditions)
        cut = read_cut(file, columns=columns, exclude=named.exclude)
    except UnusableFileError as error:
        return {"reason": str(error)}
    return {"header": found, "channels": cut.channels, "rows": cut.values.shape[1]}


def _has_many_cuts(table: WearTable, *, is_alone: bool) -> bool:
    """A raw cut may repeat its tool's name, its number or its wear in every row, but has only one of each."""
    telling = [name for name in ("cut", *table.wear_columns) if name in table.cells]
    telling += ["tool"] * ("tool" in table.cells and (is_alone or bool(telling)))
    return any(is_alone or table.cells[name].n_unique() > 1 for name in telling)

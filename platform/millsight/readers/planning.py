"""Decide how a log will be read: its clock, its quantity and its machines."""

import re
from collections import Counter
from dataclasses import replace

import polars as pl

from millsight.errors import UnusableFileError
from millsight.readers import cells, faults, names, selecting
from millsight.readers.clock import Clock, find_clock
from millsight.readers.layout import Layout
from millsight.readers.machines import machine_of
from millsight.readers.options import LogOptions
from millsight.readers.plan import Plan
from millsight.readers.probing import ends_then_whole, find_date_order
from millsight.readers.quantities import Quantity, find_quantity, machines_side_by_side
from millsight.readers.sources import SourceFile
from millsight.readers.tags import TagColumns, choose_tags, tag_columns
from millsight.readers.titles import machine_in

_NOTHING = Quantity({}, "", "")
_SERIES_NAME = re.compile(r"(?:\w+_)?(?:id|channel|phase|meter|device|asset|sensor|tag)")


def plan_log(file: SourceFile, layout: Layout, options: LogOptions) -> Plan:
    return completed(plan_values(file, layout, options), options)


def completed(plan: Plan, options: LogOptions) -> Plan:
    """The second half of planning: add the machine and the order of dates to the result of ``plan_values``."""
    file, layout, clock, machine = plan.file, plan.layout, plan.clock, machine_column(plan.layout, options)
    if clock is None and options.rate_hz is None:
        raise UnusableFileError(
            "it has no time column; name it with --time-column, or give its samples a second with --rate"
        )
    if clock:
        keys = machine, plan.tags and plan.tags.column, *plan.where, *clock.wanted
        _check_one_series(layout, [at for at in keys if isinstance(at, int)])
    order = options.date_order or (clock and find_date_order(file, layout, clock, ends_then_whole(file, layout)))
    return replace(plan, date_order=order or None, machine=_machine_of(plan) if machine is None else machine)


def plan_values(file: SourceFile, layout: Layout, options: LogOptions) -> Plan:
    """The first half of planning: find the clock, and which columns and rows hold the readings."""
    if not layout.rows:
        raise UnusableFileError("it has no data rows")
    layout = selecting.without_columns(layout, options.exclude)
    clock, where = find_clock(layout, options.time_column), selecting.conditions(layout, options.where)
    plan = Plan(file, layout, clock, None, _NOTHING, "", where)
    if options.wide:
        taken = _taken(layout, plan.clock, options)
        wide = machines_side_by_side(layout, taken=taken, columns=options.columns, unit=options.unit)
        first, read = next(iter(wide.values())), {at for each in wide.values() for at in each.scales}
        others = [name for at, name in enumerate(layout.names) if name and at not in {*read, *taken}]
        notes = (f"these columns were not taken for machines: {names.listed(others, most=5)}",) * bool(others)
        return replace(plan, wide=wide, quantity=replace(first, column="each machine's column", notes=notes))
    columns = tag_columns(layout)
    if (
        columns
        and columns.value not in _taken(layout, clock, options)
        and not (options.columns and names.positions(options.columns, layout.names) != [columns.value])
    ):
        title = (layout.titles or layout.names)[columns.tag]
        tags = choose_tags(_distinct_tags(plan, columns, options), columns, title, given_unit=options.unit)
        notes = (f"its other tags were not read: {names.listed(tags.passed_over, most=5)}",) * bool(tags.passed_over)
        return replace(
            plan, tags=tags, quantity=Quantity({columns.value: 1}, tags.unit, layout.names[columns.value], notes)
        )
    quantity = log_quantity(layout, plan.clock, options)
    if quantity.unit == "W" and faults.is_kilowatts(layout, quantity.scales):
        detail = f"the volts and amperes beside {quantity.column} show that it is in kW, and so it was read"
        return replace(
            plan, quantity=replace(quantity, scales=dict.fromkeys(quantity.scales, 1e3)), faults={"wrong_unit": detail}
        )
    return replace(plan, quantity=quantity)


def _distinct_tags(plan: Plan, columns: TagColumns, options: LogOptions) -> pl.DataFrame:
    """A file that is sorted by tag shows only one of them in its head, so all of it is looked at."""
    layout, found = plan.layout, [pl.DataFrame(schema={"tag": pl.String, "unit": pl.String})]
    unit = pl.lit(None) if columns.unit is None else pl.col(layout.names[columns.unit])
    wanted = dict.fromkeys((at for at in (columns.tag, columns.unit, *plan.where) if at is not None), pl.String)
    with_value = {**wanted, columns.value: pl.Float64}  # a block with a column of numbers parses faster
    for frame in cells.frames(plan.file, layout, with_value, Counter()):
        frame = plan.selected(frame.drop(layout.names[columns.value]).unique(), Counter())
        found.append(frame.select(tag=pl.col(layout.names[columns.tag]), unit=unit).cast(pl.String).drop_nulls("tag"))
    tags, excluded = pl.concat(found).unique(), set(map(names.normalise, options.exclude))
    tags = tags.filter([not {names.normalise(tag), names.normalise(machine_in(tag))} & excluded for tag in tags["tag"]])
    if tags.is_empty():
        raise UnusableFileError("--where and --exclude leave none of its rows")
    return tags


def _machine_of(plan: Plan) -> str:
    """The machine of a log with no machine column. Tags name their machines, but a folder names that of a lone tag."""
    if plan.wide or (plan.tags and len(plan.tags.machines) > 1 and all(plan.tags.machines.values())):
        return ""
    if plan.tags and len(plan.tags.machines) > 1:
        raise UnusableFileError(
            f"only some of its tags name a machine: {names.listed(list(plan.tags.machines))}; see --where"
        )
    tag, by_tag = next(iter(plan.tags.machines.items())) if plan.tags else ("", "")
    if by_tag in ("", tag):  # then it names a sensor, or only the quantity
        return machine_of(plan.file)
    return by_tag if tag.startswith("sensor.") else machine_of(plan.file, or_by_name=False) or by_tag


def _taken(layout: Layout, clock: Clock | None, options: LogOptions) -> list[int]:
    """The columns that cannot be the reading."""
    others = machine_column(layout, options), selecting.quality_column(layout), *(clock.wanted if clock else ())
    return [at for at, name in enumerate(layout.names) if name in names.MACHINE or at in others]


def log_quantity(layout: Layout, clock: Clock | None, options: LogOptions) -> Quantity:
    taken = _taken(layout, clock, options)
    quantity = find_quantity(layout, taken=taken, columns=options.columns, unit=options.unit)
    if set(taken) & set(quantity.scales):
        raise UnusableFileError(f"--columns names {quantity.column}, where it should name only the power or current")
    return quantity


def machine_column(layout: Layout, options: LogOptions) -> int | None:
    if options.machine_column:
        return names.positions([options.machine_column], layout.names, option="--machine-column")[0]
    return next((layout.names.index(name) for name in names.MACHINE if name in layout.names), None)


def _check_one_series(layout: Layout, key: list[int]) -> None:
    """Refuse a log that interleaves devices or phases under some other column, rather than average them."""
    rows = [row for row in layout.rows if len(row) > max(key)]
    times = [tuple(row[at] for at in key) for row in rows]
    if len(set(times)) > 0.75 * len(times):
        return
    for at, name in enumerate(layout.names):
        if name and at not in key and (layout.holds_text(at) or _SERIES_NAME.fullmatch(name)):
            labels = ["".join(row[at : at + 1]) for row in rows]
            is_told_apart = len(set(zip(times, labels, strict=True))) >= 1.5 * len(set(times))
            if is_told_apart and 2 * len(set(labels)) <= len(labels):
                raise UnusableFileError(
                    f"it has several rows for each time, told apart by {name}; if those are machines, add "
                    f"--machine-column {name}, and otherwise choose one with --where"
                )

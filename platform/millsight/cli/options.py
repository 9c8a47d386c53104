"""The commands' arguments and options. Each is the Python call's parameter of the same name."""

from typing import Annotated, Any

from typer import Argument, Option

from millsight.api.meanings import MEANINGS


def _option(name: str, metavar: str) -> Any:
    return Option(help=MEANINGS[name], metavar=metavar, show_default=False)


Source = Annotated[str | None, Argument(metavar="SOURCE", help=MEANINGS["source"])]
Dataset = Annotated[str | None, Argument(metavar="DATASET", help=MEANINGS["dataset"])]
Model = Annotated[str | None, Argument(metavar="MODEL", help=MEANINGS["model"])]
ScoringModel = Annotated[str | None, Argument(metavar="MODEL", help=MEANINGS["score.model"])]
Out = Annotated[str | None, Argument(metavar="OUT", help=MEANINGS["out"])]
Results = Annotated[str | None, Argument(metavar="RESULTS", help=MEANINGS["results"])]
Config = Annotated[str | None, _option("config", "FILE")]

Labels = Annotated[str | None, _option("labels", "FILE")]
StatusColumn = Annotated[str | None, _option("status_column", "NAME")]
StateMap = Annotated[list[str] | None, _option("state_map", "CODE=STATE,...")]
MachineColumn = Annotated[str | None, _option("machine_column", "NAME")]
TimeColumn = Annotated[str | None, _option("time_column", "NAME")]
Wide = Annotated[bool | None, Option("--wide", help=MEANINGS["wide"])]
Where = Annotated[list[str] | None, _option("where", "COLUMN=VALUE")]
Exclude = Annotated[list[str] | None, _option("exclude", "A,B")]
Energy = Annotated[str | None, _option("energy", "FORM")]
OnChange = Annotated[
    bool | None, Option("--on-change/--evenly-sampled", help=MEANINGS["on_change"], show_default=False)
]
ToolColumn = Annotated[str | None, _option("tool_column", "NAME")]
CutColumn = Annotated[str | None, _option("cut_column", "NAME")]
WearColumn = Annotated[list[str] | None, _option("wear_column", "NAME")]
Conditions = Annotated[list[str] | None, _option("conditions", "A,B")]
Measurements = Annotated[str | None, _option("measurements", "FILE")]
ToolChanges = Annotated[str | None, _option("tool_changes", "FILE")]
Columns = Annotated[list[str] | None, _option("columns", "A,B")]
Rate = Annotated[float | None, _option("rate", "HZ")]
Timezone = Annotated[str | None, _option("timezone", "ZONE")]
DateOrder = Annotated[str | None, _option("date_order", "ORDER")]
Unit = Annotated[str | None, _option("unit", "UNIT")]
Origin = Annotated[str | None, _option("origin", "ORIGIN")]
Window = Annotated[int | None, _option("window", "N")]
GridHz = Annotated[float | None, _option("grid_hz", "HZ")]
WearLimit = Annotated[float | None, _option("wear_limit_um", "UM")]

Arch = Annotated[list[str] | None, _option("arch", "NAME")]
Archs = Annotated[list[str] | None, _option("evaluate.arch", "NAME,...")]
Preset = Annotated[str | None, _option("preset", "NAME")]
Holdout = Annotated[list[str] | None, _option("holdout", "GROUP,...")]
Workers = Annotated[int | None, _option("workers", "N")]
Epochs = Annotated[int | None, _option("epochs", "N")]
Seed = Annotated[int | None, _option("seed", "N")]
Seeds = Annotated[int | None, _option("seeds", "N")]
Folds = Annotated[int | None, _option("folds", "N")]
Trials = Annotated[int | None, _option("trials", "N")]
Nested = Annotated[bool | None, Option("--nested", help=MEANINGS["nested"])]
StartFrom = Annotated[str | None, Option("--from", metavar="MODEL", help=MEANINGS["start_from"])]
Checked = Annotated[str | None, Option("--from", metavar="LABELS", help=MEANINGS["label.start_from"])]

Since = Annotated[str | None, _option("since", "TIME")]
Until = Annotated[str | None, _option("until", "TIME")]
ReportSince = Annotated[str | None, _option("report.since", "TIME")]
ReportUntil = Annotated[str | None, _option("report.until", "TIME")]
Report = Annotated[bool | None, Option("--report", help=MEANINGS["report"])]
WorkingStates = Annotated[list[str] | None, _option("working_states", "STATE,...")]
Machine = Annotated[list[str] | None, _option("machine", "NAME,...")]
PruneResults = Annotated[bool, Option("--prune", help=MEANINGS["score.prune"])]
PruneDataset = Annotated[bool, Option("--prune", help=MEANINGS["preprocess.prune"])]
At = Annotated[str | None, _option("at", "TIME")]
Review = Annotated[bool, Option("--review", help=MEANINGS["review"])]
Papers = Annotated[bool, Option("--papers", help=MEANINGS["papers"])]

Tools = Annotated[int | None, _option("tools", "N")]
Cuts = Annotated[int | None, _option("cuts", "N")]
Rows = Annotated[int | None, _option("rows", "N")]
Machines = Annotated[int | None, _option("machines", "N")]
Hours = Annotated[float | None, _option("hours", "H")]
FleetRate = Annotated[float | None, Option("--rate", metavar="HZ", help=MEANINGS["rate_hz"])]
Faults = Annotated[int | None, _option("faults", "N")]
DataSeed = Annotated[int | None, _option("simulate.seed", "N")]

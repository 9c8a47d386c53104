"""The arguments and options that commands share. Each is a setting of the same name."""

from typing import Annotated, Any

from typer import Argument, Option


def _option(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, show_default=False)


Source = Annotated[str | None, Argument(metavar="SOURCE", help="A folder, file or zip of raw data.")]
Dataset = Annotated[str | None, Argument(metavar="DATASET")]
Model = Annotated[str | None, Argument(metavar="MODEL")]
ScoringModel = Annotated[
    str | None,
    Argument(metavar="MODEL", help="A trained model's folder, or auto: off, idle and working, with no training."),
]
Out = Annotated[str | None, Argument(metavar="OUT")]
Results = Annotated[str | None, Argument(metavar="RESULTS")]
Config = Annotated[str | None, _option("The plant's file; by default $MILLSIGHT_CONFIG or millsight.yaml.", "FILE")]

Labels = Annotated[str | None, _option("A table of measured wear or of states, or a controller's events.", "FILE")]
StatusColumn = Annotated[str | None, _option("The logs' own column of states, as labels.", "NAME")]
StateMap = Annotated[
    list[str] | None, _option("The state that each of the labels' codes stands for.", "CODE=STATE,...")
]
MachineColumn = Annotated[str | None, _option("The column that says which machine a row is from.", "NAME")]
TimeColumn = Annotated[
    str | None, _option("The column of the readings' times; or that of dates, and that of times.", "NAME")
]
Wide = Annotated[bool | None, Option("--wide", help="Each column is a machine.")]
Where = Annotated[list[str] | None, _option("Read only the rows with this value.", "COLUMN=VALUE")]
Exclude = Annotated[list[str] | None, _option("Columns, channels, tags or machines to leave out.", "A,B")]
Energy = Annotated[str | None, _option("What a column of energy holds: total or interval.", "FORM")]
OnChange = Annotated[
    bool | None,
    Option(
        "--on-change/--evenly-sampled",
        help="Whether a value holds until the next row; by default the log shows it.",
        show_default=False,
    ),
]
ToolColumn = Annotated[str | None, _option("In tables of statistics and labels: the column of tools.", "NAME")]
CutColumn = Annotated[str | None, _option("The column of cut numbers; with none, rows are in order.", "NAME")]
WearColumn = Annotated[list[str] | None, _option("The column of measured wear, or one for each flute.", "NAME")]
Conditions = Annotated[list[str] | None, _option("A table's cutting conditions, such as feed,depth,material.", "A,B")]
Measurements = Annotated[str | None, _option("tool,cut,wear_um: each corrects that cut and later ones.", "FILE")]
ToolChanges = Annotated[
    str | None, _option("tool,cut: the first cut of each fresh tool that carries on the old one's numbers.", "FILE")
]
Columns = Annotated[
    list[str] | None, _option("The channels of a cut, or a log's columns: powers are summed, currents averaged.", "A,B")
]
Rate = Annotated[float | None, _option("The sample rate of logs with no clock.", "HZ")]
Timezone = Annotated[str | None, _option("The plant's zone, such as Europe/Berlin or +05:30.", "ZONE")]
DateOrder = Annotated[str | None, _option("day-first or month-first, where dates read both ways.", "ORDER")]
Unit = Annotated[str | None, _option("Of the power column, if its header gives none: W, kW, A, kWh, %.", "UNIT")]
Origin = Annotated[str | None, _option("real, surrogate or simulated; shown beside every accuracy.", "ORIGIN")]
Window = Annotated[int | None, _option("Samples in a window; by default it follows from the data.", "N")]
GridHz = Annotated[float | None, _option("The rate that logs are put on; by default the slowest machine's.", "HZ")]
WearLimit = Annotated[float | None, _option("The wear at which a tool is spent; by default 300.", "UM")]

Arch = Annotated[list[str] | None, _option("The architecture; by default forests for wear and unet for state.", "NAME")]
Archs = Annotated[list[str] | None, _option("The architectures to compare; by default the task's default.", "NAME,...")]
Preset = Annotated[str | None, _option("paper, or paper-leaky for the state paper's random split.", "NAME")]
Holdout = Annotated[list[str] | None, _option("Tools or machines to keep out of training, and test on.", "GROUP,...")]
Workers = Annotated[int | None, _option("Data-parallel workers for each network, a GPU each if there are any.", "N")]
Epochs = Annotated[int | None, _option("Passes over the training examples.", "N")]
Seed = Annotated[int | None, _option("The first random seed; by default 0.", "N")]
Seeds = Annotated[int | None, _option("How many seeds to repeat each fit with.", "N")]
Folds = Annotated[int | None, _option("How many folds of whole tools or machines.", "N")]
Trials = Annotated[int | None, _option("How many configurations to try; by default 16.", "N")]
Nested = Annotated[bool | None, Option("--nested", help="Repeat the search for every test fold.")]
StartFrom = Annotated[str | None, Option("--from", metavar="MODEL", help="Adapt this network to the dataset.")]
Checked = Annotated[str | None, Option("--from", metavar="LABELS", help="Keep its checked rows, and learn from them.")]

Since = Annotated[str | None, _option("Score from this ISO 8601 time, in the plant's zone.", "TIME")]
Until = Annotated[str | None, _option("Score up to this time, not including it.", "TIME")]
ReportSince = Annotated[
    str | None, _option("For a fleet's results: show the period from this date or time, beside the one before.", "TIME")
]
ReportUntil = Annotated[str | None, _option("The end of that period, which it does not include.", "TIME")]
Report = Annotated[bool | None, Option("--report", help="Also write RESULTS/report.html.")]
WorkingStates = Annotated[list[str] | None, _option("The plant's own states that count as working.", "STATE,...")]
Machine = Annotated[list[str] | None, _option("Only these machines.", "NAME,...")]
PruneResults = Annotated[
    bool,
    Option("--prune", help="Remove the history that SOURCE no longer holds, within --since, --until and --machine."),
]
PruneDataset = Annotated[bool, Option("--prune", help="Let the dataset lose over a tenth of its files.")]
At = Annotated[str | None, _option("With --machine, on results: the state and the units then running.", "TIME")]

"""Each command hands its arguments to the Python call of the same name, and shows the outcome."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from millsight import api
from millsight.cli import options as o

if TYPE_CHECKING:
    from millsight.outcome import Outcome

app = typer.Typer(
    help="Tool wear, machine states and energy from sensor logs. Every path may be an s3:// URL. "
    "For a first answer from power logs, run: millsight score auto LOGS RESULTS --report. "
    "With no folders, a command works on the sources in millsight.yaml.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
simulate = typer.Typer(help="Write simulated data.", no_args_is_help=True)
app.add_typer(simulate, name="simulate")


def _call(command: Callable[..., Outcome], arguments: dict[str, Any]) -> None:
    """Make the call, print its outcome and exit. The values of a repeated option are joined with commas."""
    outcome = command(
        **{
            name: ",".join(value) if isinstance(value, list) else value
            for name, value in arguments.items()
            if value is not None
        }
    )
    from millsight.cli.summary import show

    show(outcome)
    raise typer.Exit(3 if outcome.rejects else 0)


@app.command()
def demo(
    out: Annotated[str, typer.Argument(metavar="OUT")] = "demo",
    papers: o.Papers = False,
) -> None:
    """Simulate cutters and a fleet, and take both to a report."""
    _call(api.demo, locals())


@simulate.command()
def cutters(out: str, tools: o.Tools = None, cuts: o.Cuts = None, rows: o.Rows = None, seed: o.DataSeed = None) -> None:
    """Cutters in PHM2010's format, with their wear tables."""
    _call(api.simulate, locals() | {"kind": "cutters"})


@simulate.command()
def fleet(
    out: str,
    machines: o.Machines = None,
    hours: o.Hours = None,
    rate_hz: o.FleetRate = None,
    faults: o.Faults = None,
    seed: o.DataSeed = None,
) -> None:
    """A fleet's power logs in OUT/logs, with OUT/labels.csv."""
    _call(api.simulate, locals() | {"kind": "fleet"})


@app.command()
def inspect(
    path: str,
    machine: o.Machine = None,
    at: o.At = None,
    state_map: o.StateMap = None,
    columns: o.Columns = None,
    rate: o.Rate = None,
    timezone: o.Timezone = None,
    date_order: o.DateOrder = None,
    unit: o.Unit = None,
    machine_column: o.MachineColumn = None,
    time_column: o.TimeColumn = None,
    wide: o.Wide = None,
    where: o.Where = None,
    exclude: o.Exclude = None,
    on_change: o.OnChange = None,
    energy: o.Energy = None,
    config: o.Config = None,
) -> None:
    """Say what a raw file, folder, dataset, model or result is, and how it is read."""
    _call(api.inspect, locals())


@app.command()
def preprocess(
    task: Annotated[str | None, typer.Argument(metavar="{wear,state}")] = None,
    source: o.Source = None,
    dataset: o.Dataset = None,
    labels: o.Labels = None,
    status_column: o.StatusColumn = None,
    state_map: o.StateMap = None,
    columns: o.Columns = None,
    rate: o.Rate = None,
    timezone: o.Timezone = None,
    date_order: o.DateOrder = None,
    unit: o.Unit = None,
    machine_column: o.MachineColumn = None,
    time_column: o.TimeColumn = None,
    wide: o.Wide = None,
    where: o.Where = None,
    exclude: o.Exclude = None,
    on_change: o.OnChange = None,
    energy: o.Energy = None,
    origin: o.Origin = None,
    window: o.Window = None,
    grid_hz: o.GridHz = None,
    wear_limit_um: o.WearLimit = None,
    tool_column: o.ToolColumn = None,
    cut_column: o.CutColumn = None,
    wear_column: o.WearColumn = None,
    conditions: o.Conditions = None,
    tool_changes: o.ToolChanges = None,
    prune: o.PruneDataset = False,
    config: o.Config = None,
) -> None:
    """Turn raw cuts or power logs into a dataset."""
    _call(api.preprocess, locals())


@app.command()
def train(
    dataset: o.Dataset = None,
    model: o.Model = None,
    arch: o.Arch = None,
    holdout: o.Holdout = None,
    workers: o.Workers = None,
    epochs: o.Epochs = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    start_from: o.StartFrom = None,
    config: o.Config = None,
) -> None:
    """Fit a model on a dataset."""
    _call(api.train, locals())


@app.command()
def evaluate(
    dataset: o.Dataset = None,
    out: o.Out = None,
    arch: o.Archs = None,
    folds: o.Folds = None,
    seeds: o.Seeds = None,
    workers: o.Workers = None,
    epochs: o.Epochs = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    config: o.Config = None,
) -> None:
    """Cross-validate architectures by tool or machine."""
    _call(api.evaluate, locals())


@app.command()
def tune(
    dataset: o.Dataset = None,
    out: o.Out = None,
    arch: o.Arch = None,
    trials: o.Trials = None,
    folds: o.Folds = None,
    holdout: o.Holdout = None,
    nested: o.Nested = None,
    workers: o.Workers = None,
    epochs: o.Epochs = None,
    preset: o.Preset = None,
    seed: o.Seed = None,
    config: o.Config = None,
) -> None:
    """Search hyperparameters. OUT/model is the winner."""
    _call(api.tune, locals())


@app.command()
def score(
    model: o.ScoringModel = None,
    source: o.Source = None,
    results: o.Results = None,
    report: o.Report = None,
    labels: o.Labels = None,
    status_column: o.StatusColumn = None,
    state_map: o.StateMap = None,
    since: o.Since = None,
    until: o.Until = None,
    machine: o.Machine = None,
    columns: o.Columns = None,
    rate: o.Rate = None,
    timezone: o.Timezone = None,
    date_order: o.DateOrder = None,
    unit: o.Unit = None,
    machine_column: o.MachineColumn = None,
    time_column: o.TimeColumn = None,
    wide: o.Wide = None,
    where: o.Where = None,
    exclude: o.Exclude = None,
    on_change: o.OnChange = None,
    energy: o.Energy = None,
    origin: o.Origin = None,
    wear_limit_um: o.WearLimit = None,
    measurements: o.Measurements = None,
    tool_changes: o.ToolChanges = None,
    tool_column: o.ToolColumn = None,
    cut_column: o.CutColumn = None,
    wear_column: o.WearColumn = None,
    working_states: o.WorkingStates = None,
    prune: o.PruneResults = False,
    config: o.Config = None,
) -> None:
    """Turn raw files into answers, and add them to RESULTS. With --labels, measure the model too."""
    _call(api.score, locals())


@app.command()
def label(
    source: str,
    labels: str,
    review: o.Review = False,
    start_from: o.Checked = None,
    state_map: o.StateMap = None,
    columns: o.Columns = None,
    rate: o.Rate = None,
    timezone: o.Timezone = None,
    date_order: o.DateOrder = None,
    unit: o.Unit = None,
    machine_column: o.MachineColumn = None,
    time_column: o.TimeColumn = None,
    wide: o.Wide = None,
    where: o.Where = None,
    exclude: o.Exclude = None,
    on_change: o.OnChange = None,
    energy: o.Energy = None,
    config: o.Config = None,
) -> None:
    """Draft state labels for logs that have none."""
    _call(api.label, locals())


@app.command()
def report(
    folder: Annotated[str | None, typer.Argument(metavar="FOLDER")] = None,
    since: o.ReportSince = None,
    until: o.ReportUntil = None,
    config: o.Config = None,
) -> None:
    """Write FOLDER/report.html for any output."""
    _call(api.report, locals())


@app.command()
def export(folder: str, out: str) -> None:
    """Write tables as CSV, and scalograms as JPEG."""
    _call(api.export, locals())

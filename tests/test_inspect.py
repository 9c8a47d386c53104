import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import millsight
from millsight.artifacts.artifact import Manifest
from millsight.artifacts.output import claim
from millsight.state.answers import alerts

EIGHT = datetime(2026, 1, 5, 8, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Mill does one thing a minute from 09:00 in Berlin, and has an alert in the second. Lathe has no clock."""
    rows = pl.DataFrame(
        {
            "file": "log.csv",
            "start_s": [0.0, 60, 120, 180],
            "end_s": [60.0, 120, 180, 240],
            "start": [EIGHT + n * MINUTE for n in range(4)],
            "end": [EIGHT + n * MINUTE for n in range(1, 5)],
            "state": ["off", "spindle_idle", "no_data", "cutting"],
            "confidence": [1.0, 0.87, None, 0.9],
            "energy_kwh": [0.0, 0.02, None, None],
        }
    )
    alert = {"machine": "Mill", "start": EIGHT + MINUTE, "end": EIGHT + 2 * MINUTE, "message": "Check the drive."}
    folder = str(tmp_path_factory.mktemp("results"))
    with claim(folder, "results") as output:
        unclocked = rows.with_columns(pl.when(False).then(pl.col("start", "end")))
        parts = [
            output.staging.put_table("intervals", rows, group="Mill"),
            output.staging.put_table("intervals", unclocked, group="Lathe"),
            output.staging.put_table("alerts", pl.DataFrame([alert], alerts.SCHEMA)),
        ]
        settings = {"timezone": "Europe/Berlin"}
        output.commit(Manifest(kind="results", task="state", origin="simulated", settings=settings, parts=parts))
    return folder


def moment(results, at, machine="mill", **settings):
    (facts,) = millsight.inspect(results, machine=machine, at=at, **settings).facts
    return facts


def test_a_moment_has_its_state_units_and_alert(results):
    minute = "2026-01-05 09:01:00+01:00 to 2026-01-05 09:02:00+01:00"
    assert moment(results, "2026-01-05T09:01:30") == {
        "machine": "Mill",
        "at": "2026-01-05 09:01:30+01:00 (Europe/Berlin)",
        "state": "spindle idle",
        "confidence": "87%",
        "interval": f"{minute} (60 s)",
        "units running": "auxiliaries, spindle drive",
        "mean power": "1,200 W",
        "file": "log.csv",
        "alert": f"Check the drive. ({minute})",
    }


def test_an_interval_holds_its_start_and_not_its_end(results):
    assert moment(results, "2026-01-05T09:00:59.999")["units running"] == "none"
    assert moment(results, "2026-01-05T09:01")["state"] == "spindle idle"
    assert moment(results, "2026-01-05T09:02")["alert"] == "none in force"


@pytest.mark.parametrize(
    ("at", "zone"), [("2026-01-05T09:03", None), ("2026-01-05T03:03", "America/New_York"), ("2026-01-05T08:03Z", None)]
)
def test_an_offset_beats_the_plants_zone_which_beats_the_stored_one(results, at, zone):
    assert moment(results, at, timezone=zone)["state"] == "cutting"


def test_time_without_data_is_no_guess(results):
    assert moment(results, "2026-01-05T09:02:30")["state"] == "no data: a gap in the logs"
    outside = moment(results, "2026-01-05T09:04")
    assert outside["state"] == "no data: outside this machine's logs"
    assert outside["logged"] == "2026-01-05 09:00:00+01:00 to 2026-01-05 09:04:00+01:00"


def test_logs_with_no_clock_take_seconds(results):
    assert moment(results, "200", "Lathe")["state"] == "cutting"
    assert moment(results, "240", "Lathe")["state"].startswith("no data")


@pytest.mark.parametrize(
    ("machine", "at", "complaint"),
    [
        ("Saw", "2026-01-05", "no machine 'Saw'; it has Mill, Lathe"),
        (None, "2026-01-05", "needs --machine"),
        ("Mill", "noon", "not an ISO 8601 time"),
        ("Mill", "0001-01-01", "not a time"),
        ("Lathe", "2026-01-05", "no clock"),
    ],
)
def test_a_wrong_question_gets_the_remedy(results, machine, at, complaint):
    with pytest.raises(millsight.UsageError, match=complaint):
        moment(results, at, machine)


def test_a_moment_agrees_with_scored_intervals(tmp_path, fleet, state_model):
    intervals = millsight.score(state_model, fleet / "logs", tmp_path, machine="m04").table("intervals")
    for start, state in (
        intervals.filter(pl.col("state") != "no_data").select("start", "state").sample(5, seed=0).rows()
    ):
        assert moment(tmp_path, start.isoformat(), None)["state"] == state.replace("_", " ")


def test_only_state_results_have_moments(wear_model, fleet):
    for path in (wear_model, fleet):
        with pytest.raises(millsight.UsageError, match="--at needs the results"):
            moment(path, "2026-01-05")


def test_an_output_has_its_tables_counted(wear_dataset):
    outcome = millsight.inspect(wear_dataset)
    assert outcome.manifest.kind == "dataset"
    assert outcome.facts == [{"table rejects": "0 rows", "table samples": "120 rows"}]


def test_an_unfinished_output_is_not_taken_for_raw_data(tmp_path):
    with claim(str(tmp_path), "results"), pytest.raises(millsight.MillsightError, match="no finished"):
        millsight.inspect(tmp_path)


def test_a_file_is_described_with_the_options_given(tmp_path):
    (tmp_path / "log.csv").write_text("time,power_kw\n" + "".join(f"2026-01-05 09:00:{s:02},1.5\n" for s in range(9)))
    (facts,) = millsight.inspect(tmp_path / "log.csv", timezone="Europe/Berlin").facts
    assert (facts["rate"], facts["span"]) == ("1 Hz", "2026-01-05 08:00:00 to 2026-01-05 08:00:08 UTC")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_source_is_summed_up_with_a_few_files(tmp_path, fleet, is_zipped):
    logs = shutil.copytree(fleet / "logs", tmp_path / "logs")
    (logs / "manifest.json").write_text('{"exported_by": "the meter"}')
    outcome = millsight.inspect(shutil.make_archive(logs, "zip", logs) if is_zipped else logs)
    summary, *files = outcome.facts
    assert (summary["files"], summary["folders"]) == ("4 (4 .csv)", "m01, m02, m03, m04")
    assert [(file["machines"], file["rate"]) for file in files] == [(name, "10 Hz") for name in ("m01", "m03", "m04")]
    assert outcome.notes == ["Not opened: 1 file. Inspect any file by its own path."]


def test_neither_ray_nor_torch_is_imported(results, fleet, state_model):
    script = (
        "import sys, millsight.cli\n"
        "for path in sys.argv[2:]: millsight.inspect(path)\n"
        "millsight.inspect(sys.argv[1], machine='Mill', at='2026-01-05T09:01')\n"
        "print(sorted({'ray', 'torch', 'plotly', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, results, fleet, state_model], text=True) == "[]\n"

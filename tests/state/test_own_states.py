"""Labels in a plant's own words: from a table, a status column or a controller's events."""

import numpy as np
import polars as pl
import pytest

import millsight
from state.meters import at, hours_by_state, readings, write

CODES = "0=off,1=Warm up,5=production"
MINUTES = {"off": 720, "production": 480, "warm_up": 240}


@pytest.fixture
def logs(tmp_path):
    write(tmp_path / "logs/m.csv", readings().with_columns(status=pl.col("power_w") / 1000))
    return tmp_path / "logs"


def labelled_minutes(dataset):
    counts = np.sum([part.classes for part in dataset.output.parts("samples")], axis=0).tolist()
    return {state: count for state, count in zip(dataset.manifest.settings["states"], counts, strict=True) if count}


def test_a_status_column_trains_a_model_of_the_plants_states(logs, tmp_path):
    dataset = millsight.preprocess("state", logs, tmp_path / "dataset", status_column="Status", state_map=CODES)
    assert labelled_minutes(dataset) == MINUTES
    millsight.train(tmp_path / "dataset", tmp_path / "model", arch="forest", training={"forest": {"trees": 5}})
    call = tmp_path / "model", logs, tmp_path / "results"
    with pytest.raises(millsight.MillsightError, match=r"off, production, warm_up.*--working-states"):
        millsight.score(*call)
    outcome = millsight.score(*call, working_states="Production", status_column="status", state_map=CODES)
    assert hours_by_state(outcome) == pytest.approx({"off": 12, "warm_up": 4, "production": 8}, abs=0.1)
    assert outcome.table("machines")["utilisation"][0] == pytest.approx(1 / 3, abs=0.01)
    assert outcome.metrics["classes"] == ["off", "production", "warm_up"]
    assert millsight.inspect(call[2], at="2026-01-26T07:00").facts[0]["state"] == "warm up"
    for number, name in enumerate(("dataset", "results")):
        assert (
            millsight.report(tmp_path / name).files and millsight.export(tmp_path / name, tmp_path / str(number)).files
        )


def test_a_code_with_no_name_is_refused(logs, tmp_path):
    with pytest.raises(millsight.MillsightError, match=r"'5.0' is no name.*--state-map"):
        millsight.preprocess("state", logs, tmp_path / "dataset", status_column="status", state_map="0=off,1=idle")


def test_an_event_lasts_until_the_next_and_the_last_as_long_as_usual(logs, tmp_path):
    events = [(16, "READY"), (6, "Ready"), (8, "ACTIVE"), (12, "UNAVAILABLE"), (14, "ACTIVE")]
    rows = pl.DataFrame(
        [("M", at(hour), state) for hour, state in events], ["Machine", "Timestamp", "State"], orient="row"
    )
    options = {"labels": write(tmp_path / "events.csv", rows), "state_map": {"active": "working"}}
    dataset = millsight.preprocess("state", logs, tmp_path / "dataset", **options)
    assert labelled_minutes(dataset) == {"ready": 4 * 60, "working": 6 * 60}
    assert millsight.inspect(options["labels"]).facts[0]["kind"] == "state labels"


def test_a_model_is_adapted_to_labels_that_lack_one_of_its_states(logs, tmp_path):
    quick = {"training": {"linear": {"examples": 64, "epochs": 2}}}
    for name, codes in (("first", CODES), ("second", "0=off,1=warm_up,5=no_data")):
        millsight.preprocess("state", logs, tmp_path / name, status_column="status", state_map=codes)
    millsight.train(tmp_path / "first", tmp_path / "model", arch="linear", **quick)
    millsight.train(tmp_path / "second", tmp_path / "adapted", start_from=tmp_path / "model", **quick)
    outcome = millsight.score(tmp_path / "adapted", logs, tmp_path / "results", working_states="production")
    assert sum(hours_by_state(outcome).values()) == pytest.approx(24, abs=0.02)
    assert millsight.inspect(tmp_path / "adapted").manifest.settings["classes"] == list(MINUTES)


def test_checked_rows_keep_the_plants_names_through_a_draft(logs, tmp_path):
    rows = pl.DataFrame({"machine": "m", "start": at(6), "end": at(7), "state": "setup"})
    outcome = millsight.label(logs, tmp_path / "new.csv", start_from=write(tmp_path / "old.csv", rows), review=True)
    assert pl.read_csv(outcome.files[0]).filter(labelled_by="user")["state"].to_list() == ["setup"]
    assert '"setup"' in (tmp_path / "new.html").read_text()

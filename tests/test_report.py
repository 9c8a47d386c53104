"""Every kind of page, opened in a real browser."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest

import millsight
from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.config.settings import ScoreSettings
from millsight.state.answers import alerts, energy
from millsight.state.answers.machines import machines as rank
from millsight.state.answers.machines import periods_of
from millsight.state.answers.shifts import by_shift
from millsight.vocabulary import STAGES

HOSTILE = ["<img src=x onerror=alert(1)>", "<b>a&amp;b<br>{{7*7}}%{x}", "007", "__proto__"]
"""Each is a valid name for a folder."""
CLOSING = "</script><!--<script>"
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
TARIFF = {"price_per_kwh": 0.5, "currency": "EUR", "co2_kg_per_kwh": 0.25}
KILOWATTS = {"standby": 1.0, "cutting": 3.0}


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def show(tab):
    """Open a folder's report. It must draw every chart, ask for nothing and complain of nothing."""
    events, opened = [], []
    listeners = {
        "request": lambda request: request.url.startswith(("data:", *opened)) or events.append(request.url),
        **dict.fromkeys(("console", "pageerror", "dialog"), lambda event: events.append(event)),
    }
    for name, listener in listeners.items():
        tab.on(name, listener)

    def show(folder):
        opened.append(Path(*millsight.report(folder).files).as_uri())
        tab.goto(opened[-1])
        tab.wait_for_function(
            "[...document.querySelectorAll('.chart')].every(chart => chart.querySelector('.trace, .hm'))"
        )
        assert not {"None", "nan", "nan%", "undefined", "inf"} & set(tab.inner_text("body").split())
        return tab

    yield show
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert events == []


def texts(tab, selector):
    return [text.strip() for text in tab.locator(selector).all_text_contents()]


def tiles(tab):
    return dict(zip(texts(tab, ".tiles span"), texts(tab, ".tiles strong"), strict=True))


def section(title):
    return f"section:has(h2:text-is('{title}'))"


def fleet_results(folder, machines, *, days, intervals=96, has_energy=True, has_clock=True):
    """Each machine stands by half of the time and cuts the rest. The last machine draws double, and has an alert."""
    states = pl.DataFrame({"state": list(KILOWATTS), "kw": list(KILOWATTS.values())})
    edges = np.linspace(0, days * 86400, intervals + 1)
    timeline = pl.DataFrame({"start_s": edges[:-1], "end_s": edges[1:]}).with_columns(
        file=pl.lit("log.csv"),
        state=pl.when(pl.int_range(intervals) % 2 == 0).then(pl.lit("standby")).otherwise(pl.lit("cutting")),
        **{
            edge: pl.when(has_clock).then(NEW_YEAR + pl.duration(microseconds=(pl.col(f"{edge}_s") * 1e6).cast(int)))
            for edge in ("start", "end")
        },
    )
    quarters = pl.datetime_range(NEW_YEAR, NEW_YEAR + timedelta(days), "15m", closed="left", eager=True).alias("start")
    profile = quarters.to_frame().filter(has_clock).join(states, how="cross", maintain_order="left")
    dates = pl.select(date=pl.when(has_clock).then(quarters.dt.date().unique().sort()))
    kwh = pl.when(has_energy).then(12 * pl.col("kw") * (1 + (pl.col("machine") == machines[-1])))
    daily = (
        pl.DataFrame({"machine": machines})
        .join(dates.join(states, how="cross"), how="cross")
        .with_columns(hours=12.0, energy_kwh=kwh, cost=kwh * 0.5, co2_kg=kwh * 0.25)
    )
    alert = {"machine": machines[-1], "unit": "auxiliaries", "basis": "own history", "excess_pct": 21.0}
    alert |= {"start": NEW_YEAR + timedelta(hours=2), "end": NEW_YEAR + timedelta(hours=5)}
    settings = ScoreSettings(tariff=TARIFF)
    totals = pl.concat([energy.TOTALS.to_frame(), daily.drop("cost", "co2_kg")], how="diagonal")
    periods = periods_of(totals, settings)
    ranked = rank(totals, periods, by_shift(totals, periods, settings), settings)
    with claim(str(folder), "results") as output:
        put = output.staging.put_table
        parts = [put("daily", daily), put("machines", ranked)]
        parts.append(put("alerts", pl.DataFrame([alert] * has_clock, alerts.SCHEMA)))
        for machine in ranked["machine"].head(20):  # no page may need the others' intervals
            parts.append(put("intervals", timeline.with_columns(machine=pl.lit(machine)), group=machine))
            own = profile.with_columns(machine=pl.lit(machine), seconds=450.0, low=1000 * pl.col("kw"))
            parts.append(put("profile", own, group=machine))
        output.commit(
            Manifest(
                kind="results",
                task="state",
                origin="simulated",
                settings={"unit": "W" if has_energy else "A", "timezone": "Europe/Berlin", "tariff": TARIFF},
                details={"arch": "forest", "model_origin": "surrogate", "metrics": {}},
                parts=parts,
            )
        )
    return folder


def test_a_fleets_figures_ranking_and_alert(show, tmp_path):
    names = [*HOSTILE, CLOSING]
    tab = show(fleet_results(tmp_path, names, days=4))
    assert tiles(tab) == {
        "Utilisation": "50%",
        "Coverage": "100%",
        "Energy": "1,152 kWh",
        "Cost": "576 EUR",
        "CO₂": "288 kg",
        "Alerts": "1",
    }
    assert "25% of the energy was used while not working" in tab.inner_text(".finding")
    assert "288 kWh, which cost 144 EUR" in tab.inner_text(".finding")
    assert "by a model trained on surrogate data" in tab.inner_text("header")

    ranked = [CLOSING, *sorted(HOSTILE)]
    assert texts(tab, f"{section('Machines ranked by waste')} td:first-child") == ranked
    assert texts(tab, f"{section('Timelines')} .ytick") == ranked * 2
    assert texts(tab, f"{section('Day by day')} figure:last-child .ytick") == ranked
    alert = [CLOSING, "auxiliaries", "own history", "2026-01-01 03:00", "2026-01-01 06:00", "21%"]
    assert texts(tab, f"{section('Alerts')} td") == alert
    assert not tab.locator("main img, main b").count()


def test_one_machine_with_no_energy_and_no_clock(show, tmp_path):
    tab = show(fleet_results(tmp_path, ["lathe"], days=1, has_energy=False, has_clock=False))
    assert tab.inner_text(".finding").startswith("50% of the logged time was not spent working")
    assert "1 machine · logs with no clock" in tab.inner_text("header")
    assert texts(tab, ".ytick") == ["lathe: log.csv"]
    assert "kWh" not in tab.inner_text("header") + tab.inner_text(section("Waste"))


def test_two_thousand_machines_are_folded(show, tmp_path):
    tab = show(fleet_results(tmp_path, [f"m{number}" for number in range(2000)], days=1))
    rows = tab.locator(f"{section('Machines ranked by waste')} tbody tr:visible")
    assert rows.count() == 20
    tab.get_by_text("Show all 2,000 rows").click()
    assert rows.count() == 2000


def test_a_year_of_twenty_machines_is_under_ten_megabytes(tmp_path):
    fleet_results(tmp_path, [f"m{number}" for number in range(20)], days=365, intervals=20_000)
    assert Path(*millsight.report(tmp_path).files).stat().st_size < 10_000_000


def test_scored_logs_say_what_their_accuracy_is_worth(show, tmp_path, fleet, state_model):
    logs = shutil.copytree(fleet / "logs", tmp_path / "logs")
    (logs / "m01" / f"{HOSTILE[0]}.csv").write_text("nothing")
    scored = millsight.score(state_model, logs, tmp_path / "results", labels=fleet / "labels.csv", origin="simulated")
    tab = show(tmp_path / "results")
    assert tiles(tab)["Energy"] == f"{scored.table('intervals')['energy_kwh'].sum():.3g} kWh"
    basis = "simulated data; includes machines named as in the model's training"
    score = f"{scored.metrics['balanced_accuracy']:.1%} ({basis})"
    assert score in tab.inner_text(section("Accuracy"))
    assert texts(tab, f"{section('Files left out')} td:first-child") == [f"m01/{HOSTILE[0]}.csv"]
    drawn = tab.evaluate("document.querySelector('.chart')._fullData.reduce((sum, line) => sum + line.x.length / 3, 0)")
    assert drawn == len(scored.table("intervals"))


def test_tools_with_curves_and_which_to_change(show, tmp_path, cutters, wear_model):
    source, labels = tmp_path / "cuts", [("tool", "cut", "wear_um")]
    for tool, cuts in zip(HOSTILE[:2], (40, 10), strict=True):
        (source / tool).mkdir(parents=True)
        for number, file in enumerate(sorted(cutters.rglob("c_1_*.csv"))[:cuts], 1):
            shutil.copy(file, source / tool / f"{number}.csv")
        labels.append((tool, "5", "70"))
    (tmp_path / "labels.csv").write_text("\n".join(map(",".join, labels)))
    millsight.score(wear_model, source, tmp_path / "results", labels=tmp_path / "labels.csv")
    tab = show(tmp_path / "results")
    assert tab.inner_text(".finding") == f"Change {HOSTILE[0]} now."
    assert texts(tab, "figcaption") == [f"{HOSTILE[0]}: change now", f"{HOSTILE[1]}: keep"]
    assert texts(tab, ".shape-label-text") == ["Limit, 150 µm"] * 2
    lines = tab.evaluate("document.querySelectorAll('.chart')[1]._fullData.map(line => [line.name, line.x.length])")
    assert dict(lines) == {"At least": 10, "At most": 10, "Measured": 1, "Estimate": 10, "Limit": 1}


def test_tools_with_no_wear_estimate_show_their_stages(show, tmp_path, cutters, wear_model):
    scored = millsight.score(wear_model, cutters, tmp_path / "scored")
    unknown = pl.col("^(wear_|cuts_left).*$") * None
    with claim(str(tmp_path / "results"), "results") as output:
        parts = [output.staging.put_table("tools", scored.table("tools").with_columns(unknown))]
        for (tool,), cuts in scored.table("cuts").with_columns(unknown).group_by("tool"):
            parts.append(output.staging.put_table("cuts", cuts, group=tool))
        output.commit(scored.manifest.model_copy(update={"parts": parts}))
    tab = show(tmp_path / "results")
    assert "There is no estimate of wear or life" in tab.inner_text("main")
    assert sorted(texts(tab, f"{section('Stage of each cut')} .ytick")) == ["c1", "c4", "c6"]


def test_a_state_model_has_its_confusion_and_examples(show, tmp_path, state_model):
    tab = show(shutil.copytree(state_model, tmp_path / "model"))
    scores = Artifact.open(str(state_model)).manifest.details["metrics"]
    assert tiles(tab)["Balanced accuracy"] == f"{scores['balanced_accuracy']:.1%}"
    assert texts(tab, ".tiles small")[:2] == ["simulated data; whole machines held out"] * 2
    diagonal = texts(tab, "td.shaded")[:: len(scores["classes"]) + 1]
    assert diagonal == [f"{recall:.1%}" if recall else "" for recall in scores["recall"]]
    assert set(tab.evaluate("[...document.images].map(image => image.naturalWidth)")) == {227}


def test_a_network_with_nothing_held_out_has_its_curve_and_attention(show, tmp_path, wear_model):
    manifest = Artifact.open(str(wear_model)).manifest
    training = {"train_s": 1.0, "curve": [{"epoch": 1, "loss": 0.9}, {"epoch": 2, "loss": 0.4}]}
    weights = pl.DataFrame({"stage": STAGES}).join(pl.DataFrame({"channel": range(84), "weight": 0.5}), how="cross")
    with claim(str(tmp_path), "model") as output:
        details = manifest.details | {"held_out": [], "metrics": {}, "training": training}
        parts = [output.staging.put_table("attention", weights)]
        output.commit(manifest.model_copy(update={"details": details, "parts": parts}))
    tab = show(tmp_path)
    assert "there is no score" in tab.inner_text(".finding")
    assert texts(tab, "h2") == ["Learning curves", "Attention", "About the data"]
    assert tab.locator(f"{section('Attention')} .scatterlayer .point").count() == 3 * 84


def test_an_evaluation_has_each_fold(show, tmp_path, wear_dataset):
    (compared,) = millsight.evaluate(wear_dataset, tmp_path, training={"forests": {"trees": 5}}).manifest.details[
        "comparison"
    ]
    tab = show(tmp_path)
    assert f"{compared['balanced_accuracy']:.1%} (simulated data; whole tools held out)" in tab.inner_text(".finding")
    assert tab.evaluate("document.querySelector('.chart').data[1].x") == list(compared["by_fold"].values())


def test_a_sweep_ranks_finished_trials_first(show, tmp_path, wear_model):
    trials = pl.DataFrame(
        {
            "search": "c6",
            "trial": [1, 2, 3, 4],
            "status": ["stopped early", "complete", "failed: it diverged", "complete"],
            "balanced_accuracy": [0.99, 0.8, 0, 0.9],
            "trees": [5, 10, 20, 30],
            "features": ["pca", "pca", "engineered", "engineered"],
        }
    )
    space = {"trees": {"low": 5, "high": 30, "log": True}, "features": ["pca", "engineered"]}
    details = {"winner": {"config": {"trees": 30, "features": "engineered"}, "score": 0.9}, "metrics": {}}
    with claim(str(tmp_path), "sweep") as output:
        shutil.copytree(wear_model, tmp_path / "model")
        fields = {"settings": {"arch": "forests", "space": space}, "details": details}
        parts = [output.staging.put_table("trials", trials)]
        output.commit(Manifest(kind="sweep", task="wear", origin="simulated", parts=parts, **fields))
    tab = show(tmp_path)
    assert texts(tab, f"{section('Trials')} td:first-child") == ["4", "2", "1", "3"]
    assert texts(tab, ".xtitle") == ["Trial", "Trees", "Features"]
    assert "flatters" in tab.inner_text(".tiles")


def test_datasets_show_their_labels(show, tmp_path, state_dataset, wear_dataset):
    tab = show(shutil.copytree(state_dataset, tmp_path / "state"))
    assert tiles(tab)["Files read"] == "4"
    assert texts(tab, ".gallery figcaption") == ["Off", "Starting", "Standby", "Spindle idle", "Air cutting", "Cutting"]
    tab = show(shutil.copytree(wear_dataset, tmp_path / "wear"))
    assert tiles(tab)["Labelled cuts"] == "120"
    assert texts(tab, ".legendtext") == ["c1", "c4", "c6"]


def test_a_report_is_written_to_any_storage(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(f"{fleet_results(tmp_path, ['m1'], days=1)}/", f"{tmp_path}/", recursive=True)
    assert millsight.report(f"memory://{tmp_path}").files == [f"memory://{tmp_path}/report.html"]
    assert b"Machine hours and energy" in memory.cat_file(f"{tmp_path}/report.html")

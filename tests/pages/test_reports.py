"""Every kind of page, opened in a real browser."""

import html
import os
import shutil
from datetime import UTC, datetime

import fsspec
import polars as pl
import pytest

import millsight
from millsight.artifacts.artifact import Artifact, Manifest
from millsight.artifacts.output import claim
from millsight.report import fleet as fleet_report
from millsight.report.charts import text
from millsight.vocabulary import STAGES
from pages import reading
from pages.reading import CLOSING, HOSTILE, fleet_results, section, texts, tiles


def test_a_fleets_figures_ranking_and_alert(show, tmp_path):
    names = [*HOSTILE, CLOSING]
    tab = show(fleet_results(tmp_path, names, days=4))
    assert tiles(tab) == {
        "Utilisation": "50%",
        "Coverage": "100%",
        "Energy": "1,152 kWh",
        "Cost": "576.00 EUR",
        "CO₂": "288 kg",
        "Alerts": "1",
    }
    assert "25% of the energy was used while not working" in tab.inner_text(".finding")
    assert "288 kWh, which cost 144.00 EUR" in tab.inner_text(".finding")
    assert "by a model trained on surrogate data" in tab.inner_text("header")

    ranked = [CLOSING, *sorted(HOSTILE)]
    assert texts(tab, f"{section('Machines ranked by waste')} td:first-child") == ranked
    assert texts(tab, ".lane span") == texts(tab, "option") == ranked
    assert texts(tab, f"{section('Day by day')} figure:last-child .ytick") == [
        html.unescape(text(name)) for name in ranked
    ]
    alert = [CLOSING, "auxiliaries", "Thu 1 Jan 2026, 03:00", "Thu 1 Jan 2026, 06:00", "21%", "0.63", "0.32 EUR"]
    assert texts(tab, f"{section('Alerts')} figcaption") == [
        f"For 3 h from Thu 1 Jan 2026, 03:00, the base load of {CLOSING} in standby was 210 W above usual. That is "
        "21% of its usual draw in that state. It took 0.32 EUR (0.63 kWh). Check the auxiliaries: the control, fans, "
        "hydraulics and chiller."
    ]
    assert texts(tab, f"{section('Alerts')} td") == alert
    tab.click("text=Thu 1 Jan 2026, 03:00 >> nth=-1")
    assert tab.inner_text("[data-part=answer]").startswith(f"{CLOSING} at Thu 1 Jan 2026, 03:00: standby from 03:00 to")
    assert not tab.locator("main img, main b").count()


def test_one_machine_with_no_energy_and_no_clock(show, tmp_path):
    tab = show(fleet_results(tmp_path, ["lathe"], days=1, has_energy=False, has_clock=False))
    assert tab.inner_text(".finding").startswith("50% of the logged time was not spent working")
    assert "1 machine · logs with no clock" in tab.inner_text("header")
    assert texts(tab, "option") == ["lathe: log.csv"]
    assert "kWh" not in tab.inner_text("header") + tab.inner_text(section("Waste"))


def test_two_thousand_machines_are_folded_but_printed(show, tmp_path):
    tab = show(fleet_results(tmp_path, [f"m{number}" for number in range(2000)], days=1))
    rows = tab.locator(f"{section('Machines ranked by waste')} tbody tr:visible")
    assert rows.count() == 20
    tab.emulate_media(media="print")
    assert rows.count() == 2000
    tab.emulate_media(media="screen")
    tab.get_by_text("Show all 2,000 rows").click()
    assert rows.count() == 2000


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
    assert tiles(tab)["Alerts"] == "Too early"
    assert "Too short a history to judge: m01, m02" in tab.inner_text(section("Alerts"))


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
    assert tab.inner_text(".finding").startswith(f"Change {HOSTILE[0]} now.")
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


def test_an_evaluation_has_each_fold_and_never_crowns_counting(show, tmp_path, wear_dataset):
    stored = millsight.evaluate(wear_dataset, tmp_path, arch="counting,forests", training={"forests": {"trees": 5}})
    counting, forests = stored.manifest.details["comparison"]
    counting["metrics"] |= {"wear_mae_um": 0, "balanced_accuracy": 1}
    (tmp_path / "manifest.json").write_text(stored.manifest.model_dump_json())
    tab = show(tmp_path)
    assert tab.inner_text(".finding").startswith("forests has a wear error of")
    assert "(simulated data; whole tools held out)" in tab.inner_text(".finding")
    assert tab.evaluate("document.querySelector('.chart').data[1].x")[:3] == list(forests["by_fold"].values())


@pytest.mark.parametrize("source", ["cuts", "cuts.zip"])
def test_a_tool_whose_last_cut_is_old_is_kept_only_as_of_then(show, tmp_path, cutters, wear_model, source):
    for tool in ("old", "new"):
        (tmp_path / "cuts" / tool).mkdir(parents=True)
        file = shutil.copy(
            next(cutters.rglob(f"c_{1 if tool == 'old' else 4}_001.csv")), tmp_path / f"cuts/{tool}/1.csv"
        )
        if tool == "old":
            os.utime(file, (datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp(),) * 2)
    for _ in range(2):  # a file that is touched again holds no later cut
        shutil.make_archive(tmp_path / "cuts", "zip", tmp_path / "cuts")
        millsight.score(wear_model, tmp_path / source, tmp_path / "results")
        (tmp_path / "cuts/old/1.csv").touch()
    tab = show(tmp_path / "results")
    assert sorted(texts(tab, "td .badge")) == ["Keep", "Keep, as of 4 March 2026"]
    assert "No cut of old is known" in tab.inner_text(".caution")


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


def test_the_finding_and_the_advice_count_the_same_idling(tmp_path, monkeypatch):
    """A plant's own state is idling unless it is work, and a state that feeds back makes up for none."""
    monkeypatch.setattr(reading, "KILOWATTS", {"standby": 1.0, "setup": 2.0, "spindle_idle": -0.5, "cutting": 3.0})
    page = fleet_report.page(Artifact.open(str(fleet_results(tmp_path, ["m1"], days=1))), since=None, until=None)
    assert page.advice[0].amount == "36.00 EUR (72 kWh)"
    assert page.finding.endswith("Idling alone took 72 kWh, which cost 36.00 EUR.")

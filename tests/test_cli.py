"""The command line and the plant's file."""

import shutil
from pathlib import Path

import pytest

import millsight
from millsight.cli import main
from millsight.config.plant import Plant, Section
from millsight.config.settings import PreprocessSettings


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return ended.value.code, printed.out + printed.err

    return run


@pytest.fixture
def plant(tmp_path, work, cutters):
    (tmp_path / "plant.yaml").write_text(
        f"""
        storage: out
        timezone: Europe/Berlin
        training: {{forests: {{trees: 10}}}}
        sources:
          mills: {{task: wear, path: {cutters}, labels: {work}/wear.csv, wear_limit_um: 150}}
        """
    )
    return tmp_path / "plant.yaml"


def test_commands_with_no_folders_work_on_the_plant_file(run, plant, tmp_path):
    for command in ("preprocess", "train", "score", "report"):
        assert run(command, "--config", plant)[0] == 0
    results = millsight.inspect(tmp_path / "out/mills/results")
    assert results.table("tools")["limit_um"].to_list() == [150] * 3
    assert results.metrics == {}
    assert (tmp_path / "out/mills/results/report.html").exists()


def test_options_override_and_a_source_keeps_its_settings_to_itself(plant, cutters, tmp_path):
    file = Plant(plant)
    ((name, _),) = file.calls({"source": cutters, "dataset": tmp_path})
    assert file.settings(PreprocessSettings, name, {}).wear_limit_um == 150
    assert file.settings(PreprocessSettings, name, {"wear_limit_um": 99}).wear_limit_um == 99
    ((other, _),) = file.calls({"source": tmp_path / "elsewhere", "dataset": tmp_path})
    settings = file.settings(PreprocessSettings, other, {})
    assert (settings.wear_limit_um, settings.labels, settings.timezone) == (None, None, "Europe/Berlin")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("timezon: UTC", "timezon: no such setting"),
        ("timezone: Mars/Olympus", "not a time zone"),
        ("training: {unet: {epoch: 3}}", "training.unet.epoch: no such setting"),
        ("search: {unet: {width: {low: 9, high: 3}}}", "low must not exceed high"),
        ("sources: {../up: {task: wear, path: x}}", "sources"),
        ("seed: 1\nseed: 2", "seed appears twice"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_wrong_plant_file_is_a_wrong_call(run, tmp_path, content, cause):
    (tmp_path / "plant.yaml").write_text(content)
    status, text = run("preprocess", "--config", tmp_path / "plant.yaml")
    assert status == 2
    assert cause in text


def test_nested_settings_merge_and_names_stay_as_written(tmp_path):
    (tmp_path / "plant.yaml").write_text(
        """
        tariff: {price_per_kwh: 2e-1, currency: EUR}
        timezone:
        sources: {hall: {task: state, path: logs, labels: logs/l.csv, holdout: [010], tariff: {price_per_kwh: 0.3}}}
        """
    )
    settings = Plant(tmp_path / "plant.yaml").settings(Section, "hall", {"labels": ""})
    assert (settings.tariff.price_per_kwh, settings.tariff.currency, settings.holdout) == (0.3, "EUR", ("010",))
    assert settings.skip == (str(tmp_path / "logs/l.csv"),)


@pytest.mark.parametrize("given", [str, Path, lambda path: [path]])
def test_skip_takes_one_path_or_several_and_still_leaves_the_plants_tables_out(tmp_path, given):
    (tmp_path / "plant.yaml").write_text("labels: logs/l.csv\nskip: logs/old.csv")
    plant, (labels, old, notes) = (
        Plant(tmp_path / "plant.yaml"),
        (f"{tmp_path}/logs/{n}.csv" for n in ("l", "old", "n")),
    )
    assert set(plant.settings(Section, None, {}).skip) == {old, labels}
    assert set(plant.settings(Section, None, {"labels": "", "skip": given(notes)}).skip) == {notes, labels}


def test_train_prints_its_scores_and_their_origin(run, wear_dataset, tmp_path):
    status, text = run("train", wear_dataset, tmp_path / "model", "--arch", "forest", "--holdout", "c4")
    assert status == 0
    for word in ("balanced accuracy", "simulated data", "precision", "recall", "severe"):
        assert word in text


def test_the_option_beats_every_seed_in_the_plants_file(wear_dataset, tmp_path):
    (config := tmp_path / "plant.yaml").write_text("{seed: 1, trials: 9, epochs: 2, training: {counting: {seed: 2}}}")
    for options, seed in (({}, 2), ({"seed": 3}, 3)):
        model = millsight.train(wear_dataset, tmp_path / "model", arch="counting", config=config, **options)
        assert model.manifest.settings["recipe"] == {"seed": seed}


def test_a_field_that_an_architecture_lacks_stops_only_training(wear_dataset, tmp_path):
    (config := tmp_path / "plant.yaml").write_text("training: {forests: {epochs: 3}}")
    assert millsight.inspect(wear_dataset, config=config).manifest.kind == "dataset"
    with pytest.raises(millsight.UsageError, match=r"training\.forests\.epochs: no such setting"):
        millsight.train(wear_dataset, tmp_path / "model", config=config)


def test_a_group_that_is_held_out_twice_counts_once(wear_dataset, tmp_path):
    model = millsight.train(wear_dataset, tmp_path, arch="counting", holdout="c6,c6")
    assert sum(map(sum, model.metrics["confusion"])) == 40


def test_adapting_keeps_a_networks_shape(state_dataset, tmp_path):
    first, other = ({"mlp": {"width": width, "examples": 20, "epochs": 1}} for width in (8, 16))
    millsight.train(state_dataset, tmp_path / "a", arch="mlp", training=first)
    adapted = millsight.train(state_dataset, tmp_path / "b", start_from=tmp_path / "a", training=other)
    assert adapted.manifest.settings["recipe"]["width"] == 8


def test_a_keyword_of_another_command_is_refused(wear_dataset, tmp_path):
    with pytest.raises(millsight.UsageError, match="trials: a setting of other commands"):
        millsight.train(wear_dataset, tmp_path, trials=3)


def test_inspect_refuses_an_option_that_it_would_ignore(run, wear_dataset, cutters):
    assert run("inspect", wear_dataset, "--rate", "5") == (2, run("inspect", wear_dataset, "--rate", "9")[1])
    assert "--machine does nothing for raw files" in run("inspect", cutters, "--machine", "m01")[1]


def test_rejected_files_give_status_3(run, cutters, tmp_path):
    shutil.copytree(cutters / "c1", tmp_path / "source")
    (tmp_path / "source/c1/c_1_007.csv").write_text("1,2\n3,4\n" * 100)
    status, text = run("preprocess", "wear", tmp_path / "source", tmp_path / "dataset")
    assert status == 3
    assert "c1/c_1_007.csv: has 2 channels where 7 are expected" in text
    assert len(millsight.inspect(tmp_path / "dataset").table("samples")) == 39


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train {dataset} {out} --arch nonesuch", 2, "no architecture 'nonesuch'"),
        ("train {dataset} {out} --holdout c9", 2, "Cannot hold out c9"),
        ("train {dataset} {out} --holdout c1,c4,c6", 2, "nothing to train on"),
        ("train {dataset} {out} --epochs 0", 2, "epochs"),
        ("train {dataset} {out} --epoch 3", 2, "No such option"),
        ("train {dataset} {out} --epochs 3", 2, "--epochs is for networks, and not for forests"),
        ("evaluate {dataset} {out} --arch forest --arch counting --workers 2", 2, "not for forest, counting"),
        ("train {dataset} {out} --arch forest --preset paper", 2, "changes nothing for forest"),
        ("evaluate {dataset} {out} --preset paper-leaky --folds 2", 2, "takes no --folds"),
        ("train {dataset} {out} --holdout c1 --holdout c4,c6", 2, "nothing to train on"),
        ("train {dataset} {out} --arch cnn --workers 200", 2, "batch_size of cnn is 128"),
        ("preprocess wear {dataset} {out} --grid-hz 5", 2, "--grid-hz is for the state task"),
        ("train {dataset}", 2, "Give MODEL"),
        ("train {out} {out}", 1, "no finished Millsight dataset"),
        ("evaluate {dataset} {out} --folds 4", 2, "4 folds"),
        ("tune {dataset} {out} --arch counting", 2, "nothing to tune"),
        ("preprocess tools {dataset} {out}", 2, "wear or state"),
        ("preprocess wear {out} {out}", 1, "does not exist"),
        ("score {dataset} {dataset} {out}", 1, "where its model is needed"),
    ],
)
def test_mistakes_get_one_sentence_and_write_nothing(run, wear_dataset, tmp_path, arguments, status, cause):
    ended, text = run(*arguments.format(dataset=wear_dataset, out=tmp_path / "out").split())
    assert (ended, cause in text) == (status, True), text
    assert not (tmp_path / "out").exists()

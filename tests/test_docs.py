"""The manual's links resolve, its examples are valid, and its commands run on tiny simulated data."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import yaml

import millsight
from millsight.cli import main
from millsight.cli.commands import app
from millsight.config.architectures import ALL_FIELDS
from millsight.config.plant import Plant, PlantFile

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
CLI = typer.main.get_command(app)

SMALLER = {
    "cutters": ["--cuts", "54", "--rows", "220"],  # PHM2010's second stage starts at cut 51
    "fleet": ["--machines", "2", "--hours", "0.3", "--rate", "4"],
    "--seeds": ["--seeds", "1"],
}
"""What is added to a command that has this word. The last of a repeated option counts."""
STAND_INS = {"alexnet": "linear", "forests,forest,cca-cnn": "forests,forest"}
"""AlexNet takes minutes to score even this fleet, and a network's folds would start Ray."""
NOT_RUN = re.compile(r"s3://|^tune |^evaluate .*--preset")
"""These need a bucket, or a minute on Ray. tests/cluster and tests/pipelines run their like."""
BRIEFLY = {"epochs": 1, "examples": 8, "batch_size": 8}
TRAINING = {
    **{network: dict(BRIEFLY) for network in ("unet", "cca-cnn", "linear")},
    **{forest: {"trees": 3} for forest in ("forests", "forest")},
}


def blocks(page, language=None):
    return [code for kind, code in FENCE.findall((ROOT / page).read_text()) if language in (None, kind)]


def prose(page):
    return FENCE.sub("", (ROOT / page).read_text())


def commands(text):
    """The arguments of each `millsight X` and `jobs/X.py` in some shell code."""
    found = []
    for line in text.replace("\\\n", " ").splitlines():
        for command in re.split(r"&&|\|\|", line.replace("'", "")):
            if match := re.match(r"\s*millsight (.*)|\s*ray job submit .*jobs/(\w+)\.py(.*)", command):
                own, job, arguments = match.groups()
                assert own or (ROOT / "jobs" / f"{job}.py").is_file(), line
                found.append(shlex.split(own or job + arguments, comments=True))
    return found


def runnable(page):
    return [each for each in commands("".join(blocks(page))) if not NOT_RUN.search(" ".join(each))]


def parse(arguments):
    command = CLI
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command.make_context("millsight", list(arguments)).params


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[2:] if f"]({page}" not in prose("README.md")] == []


def test_commands_parse():
    found = [each for page in PAGES for each in commands("".join(blocks(page)))]
    inline = [span for page in PAGES for span in re.findall(r"`(millsight [a-z][^`]*)`", prose(page))]
    found += commands("\n".join(span.replace("\n", " ") for span in inline))
    assert {each[0] for each in found} >= CLI.commands.keys() - {"demo"}
    for arguments in found:
        assert parse(arguments), arguments


def test_a_stale_option_would_be_noticed():
    (stale,) = commands("ray job submit -- sh -c 'python jobs/score.py --gone || true'")
    with pytest.raises(Exception, match="No such option"):
        parse(stale)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_plant_files_are_valid(page, tmp_path):
    for example in blocks(page, "yaml"):
        (tmp_path / "millsight.yaml").write_text(example)
        assert Plant(tmp_path / "millsight.yaml").file.model_fields_set == yaml.safe_load(example).keys()


def test_the_reference_names_every_setting():
    named = set(re.findall(r"`(\w+)`", prose("docs/reference.md"))) | {"storage", "sources"}
    assert (PlantFile.model_fields.keys() | ALL_FIELDS) - named == set()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder, with the checkout's plant file and the briefest training."""
    plant = (ROOT / "millsight.yaml").read_text() + yaml.safe_dump({"training": TRAINING})
    (tmp_path / "millsight.yaml").write_text(plant)
    monkeypatch.delenv("MILLSIGHT_CONFIG")
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    """A job's command runs in this process too: tests/cluster submits the jobs themselves."""
    with pytest.raises(SystemExit) as ended:
        main([*arguments, *(option for word in dict.fromkeys(arguments) for option in SMALLER.get(word, ()))])
    assert ended.value.code == 0, arguments


def with_logs():
    run("simulate", "fleet", "fleet")
    shutil.copytree("fleet/logs", "logs")


def with_a_new_machine():
    with_logs()
    shutil.copytree("logs/m02", "new-logs/m02")
    rows = Path("fleet/labels.csv").read_text().splitlines(keepends=True)
    Path("new-checked.csv").write_text("".join(row for row in rows if not row.startswith("m01")))


def with_results():
    with_logs()
    run("score", "auto", "logs", "results")


def with_phm2010():
    run("simulate", "cutters", "phm2010")


def with_a_wear_model():
    run("simulate", "cutters", "cuts")
    run("preprocess", "wear", "cuts", "dataset")
    run("train", "dataset", "model")
    Path("measured.csv").write_text("tool,cut,wear_um\nc1,3,80\n")
    Path("changes.csv").write_text("tool,cut\nc4,8\n")


def correct_the_draft():
    """Stands for the person at the review page."""
    draft = Path("labels.csv")
    draft.write_text(draft.read_text().replace(",model\n", ",user\n", 10))


GIVEN = {
    "README.md": with_logs,
    "docs/history.md": with_results,
    "docs/phm2010-walkthrough.md": with_phm2010,
    "docs/plant-walkthrough.md": with_a_new_machine,
    "docs/reports.md": with_results,
    "docs/wear-estimates.md": with_a_wear_model,
}
"""What each page expects its reader to have."""


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)])
def test_commands_run(page, here):
    if page in GIVEN:
        GIVEN[page]()
    for arguments in runnable(page):
        run(*(STAND_INS.get(word, word) for word in arguments))
        if arguments[:3] == ["label", "logs", "labels.csv"]:
            correct_the_draft()


def python_example(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    return names


def test_every_python_example_has_a_test_below():
    assert [page for page in PAGES if blocks(page, "python")] == ["docs/adding-a-model.md", "docs/reference.md"]


def test_the_references_example(here):
    with_phm2010()
    names = python_example("docs/reference.md")
    assert names["same"]["wear_um"].to_list() == pytest.approx(names["cuts"]["wear_um"].to_list())
    assert millsight.inspect("out/results").table("tools")["tool"].to_list() == ["c6"]


def test_the_added_network_takes_windows():
    import torch

    network = python_example("docs/adding-a-model.md")["Gru"](inputs=21, classes=3)
    assert network(torch.zeros(2, 21, 100)).shape == (2, 3)

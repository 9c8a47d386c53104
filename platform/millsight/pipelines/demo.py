"""Both tasks from simulated raw files to reports. The checked-in ``millsight.yaml`` names the same folders."""

from pathlib import Path

from millsight.cluster import connection
from millsight.cluster.progress import log
from millsight.config.settings import PreprocessSettings, ScoreSettings, TrainSettings
from millsight.filesystems import storage
from millsight.outcome import Outcome
from millsight.pipelines.preprocess import preprocess
from millsight.pipelines.score import score
from millsight.pipelines.train import train
from millsight.report.page import write_report
from millsight.simulate.cutters import write_cutters
from millsight.simulate.fleet import write_fleet
from millsight.vocabulary import AUTO

TRAINING = {"unet": {"epochs": 8}, "alexnet": {"epochs": 5}}
"""Half as long as by default."""


def demonstrate(out: str | Path, *, papers: bool) -> Outcome:
    """With ``papers`` only twenty minutes of one machine are scored, as AlexNet would need an hour for the fleet."""
    root = storage.absolute(out)
    log.info("Simulating three cutters and a fleet of twenty machines")
    write_cutters(f"{root}/cutters")
    write_fleet(f"{root}/fleet")
    log.info("Starting Ray: files go through Ray Data, and the network through Ray Train")
    connection.connect()
    sources = {
        "wear": (
            f"{root}/cutters",
            PreprocessSettings(wear_limit_um=150),
            TrainSettings(holdout=("c6",), arch=("cca-cnn",) * papers, training=TRAINING),
            ScoreSettings(),
        ),
        "state": (
            f"{root}/fleet/logs",
            PreprocessSettings(labels=f"{root}/fleet/labels.csv"),
            TrainSettings(holdout=("m01", "m02", "m03"), arch=("alexnet",) * papers, training=TRAINING),
            ScoreSettings(machine=("m01",), until="2026-01-05T06:20") if papers else ScoreSettings(),
        ),
    }
    outputs = [score(AUTO, f"{root}/fleet/logs", f"{root}/auto", ScoreSettings()).output]
    for task, (source, preprocessing, training, scoring) in sources.items():
        dataset = preprocess(task, source, f"{root}/{task}/dataset", preprocessing)
        model = train(dataset.folder, f"{root}/{task}/model", training)
        outputs += [model, score(model.folder, source, f"{root}/{task}/results", scoring).output]
    return Outcome(
        outputs, files=[write_report(each) for each in outputs], notes=["This ran on Ray Data and Ray Train."]
    )

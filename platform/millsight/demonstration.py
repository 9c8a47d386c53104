"""Both tasks from simulated raw files to reports. The checked-in ``millsight.yaml`` names the same folders."""

from pathlib import Path

from millsight.files import storage
from millsight.outcome import Outcome
from millsight.report.page import write_report
from millsight.settings import Settings
from millsight.simulate.cutters import write_cutters
from millsight.simulate.fleet import write_fleet
from millsight.stages.preprocess import preprocess
from millsight.stages.progress import log
from millsight.stages.score import score
from millsight.stages.train import train


def demonstrate(out: str | Path, *, papers: bool) -> Outcome:
    """With ``papers`` only twenty minutes of one machine are scored, as AlexNet would need an hour for the fleet."""
    root = storage.absolute(out)
    log.info("Simulating three cutters and a fleet of twenty machines")
    write_cutters(f"{root}/cutters")
    write_fleet(f"{root}/fleet")
    wear = Settings(holdout=("c6",), wear_limit_um=150, arch=("cca-cnn",) * papers)
    state = Settings(labels=f"{root}/fleet/labels.csv", holdout=("m01", "m02", "m03"), arch=("alexnet",) * papers)
    part = Settings(machine=("m01",), until="2026-01-05T06:20") if papers else Settings()
    sources = {"wear": (f"{root}/cutters", wear, Settings()), "state": (f"{root}/fleet/logs", state, part)}

    outputs = []
    for task, (source, settings, scoring) in sources.items():
        dataset = preprocess(task, source, f"{root}/{task}/dataset", settings)
        model = train(dataset.folder, f"{root}/{task}/model", settings)
        outputs += [model, score(model.folder, source, f"{root}/{task}/results", scoring).output]
    return Outcome(outputs, files=[write_report(each) for each in outputs])

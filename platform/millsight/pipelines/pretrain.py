"""``python -m millsight.pipelines.pretrain WORK`` trains the shipped drafter anew, on made-up machines."""

import shutil
import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from millsight.artifacts.artifact import MANIFEST, Artifact, Manifest
from millsight.artifacts.keys import key
from millsight.artifacts.output import claim
from millsight.artifacts.staging import Result, Staging
from millsight.cluster.mapping import map_tasks
from millsight.config.settings import PreprocessSettings, TrainSettings
from millsight.filesystems import storage
from millsight.pipelines.catalog import load_model
from millsight.pipelines.train import train
from millsight.simulate.practice import made_up_log
from millsight.state.drafting.draft import SHIPPED
from millsight.state.models.drafter import Stretch, stage
from millsight.state.models.ratios import BEAT_HZ, Scale, describe
from millsight.state.signals.transform import StateTransform
from millsight.tasks.work import Job

_A_PART, _SECONDS, _COST = 20, 780, 40_000_000


@dataclass(frozen=True)
class _Machines:
    first: int


def pretrain(work: str, out: str, *, machines: int = 11_000, examples: int = 10_000) -> None:
    """Simulate a dataset in ``work``, train on it, and write the model to ``out`` in half precision."""
    with claim(f"{work}/dataset", "dataset") as output:
        jobs = [Job(key("practice", first), _COST, _Machines(first)) for first in range(0, machines, _A_PART)]
        results = map_tasks(partial(_simulate, output.staging), jobs, Result, output, title="Simulating")
        transform = StateTransform.derive(PreprocessSettings(), rate_hz=BEAT_HZ, unit="W").model_dump(mode="json")
        parts = [part for result in results for part in result.parts]
        dataset = output.commit(
            Manifest(kind="dataset", task="state", origin="simulated", settings=transform, parts=parts)
        )
    settings = TrainSettings(arch=("drafter",), training={"drafter": {"examples": examples}})
    _ship(train(dataset.folder, f"{work}/model", settings), out)


def _simulate(staging: Staging, machines: _Machines) -> Result:
    def stretch(seed: int) -> Stretch:
        signal, rate_hz, states = made_up_log(seed, seconds=_SECONDS)
        return describe(signal, Scale.fit(signal[~np.isnan(signal)]), rate_hz=rate_hz), states

    seeds = range(machines.first, machines.first + _A_PART)
    return Result(parts=[stage(staging, str(machines.first), map(stretch, seeds))])


def _ship(trained: Artifact, out: str) -> None:
    model, staging = load_model(trained), Staging(f"{trained.folder}-half")
    halved = {name: each.astype(np.float16) if each.dtype.kind == "f" else each for name, each in model.weights.items()}
    part = replace(model, weights=halved).save(staging)
    manifest = trained.manifest.model_copy(update={"parts": [part], "inputs": {}})
    manifest.details["trained_on"] = []
    shutil.rmtree(out, ignore_errors=True)
    storage.write_bytes(f"{out}/{part.name}", storage.read_bytes(staging.url(part.name)))
    storage.write_bytes(f"{out}/{MANIFEST}", manifest.model_dump_json(indent=1).encode())


if __name__ == "__main__":
    import_module(__spec__.name).pretrain(storage.absolute(sys.argv[1]), SHIPPED)  # workers cannot import __main__

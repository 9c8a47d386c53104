"""The commands, as Python calls. Imports wait until they are needed, so that ``--help`` is quick."""

from millsight.api.fitting import evaluate, train, tune
from millsight.api.outputs import export, report
from millsight.api.scoring import Predictor, load, score
from millsight.api.simulating import demo, simulate
from millsight.api.sources import inspect, label, preprocess

__all__ = [
    "Predictor",
    "demo",
    "evaluate",
    "export",
    "inspect",
    "label",
    "load",
    "preprocess",
    "report",
    "score",
    "simulate",
    "train",
    "tune",
]

"""Tool wear, machine states and energy from sensor logs. Each command is a function of the same name."""

# Importing a subpackage binds its name here, so the two that share a command's name must come first.
import millsight.report
import millsight.simulate  # noqa: F401
from millsight.api import demo, evaluate, export, inspect, label, load, preprocess, report, score, simulate, train, tune
from millsight.errors import MillsightError, UsageError

__all__ = [
    "MillsightError",
    "UsageError",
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

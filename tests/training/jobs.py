"""Training jobs for tests."""

from millsight.artifacts.artifact import Artifact
from millsight.config.settings import TrainSettings
from millsight.pipelines.catalog import config_for, plan_job


def plan(folder, arch, groups, tested=(), preset=None, **values):
    dataset, settings = Artifact.open(str(folder)), TrainSettings(training={arch: values}, preset=preset)
    return plan_job(dataset, arch, config_for(dataset.manifest.task, arch, settings), settings, groups, list(tested))

"""Running experiments: small ones side by side, each in one task, and large ones on Ray Train."""

from millsight.files.output import Output, Record
from millsight.learning.experiment import Experiment
from millsight.stages import cluster
from millsight.stages.progress import progress
from millsight.stages.spread import WORTH_STARTING_RAY, Job, one_by_one, spread
from millsight.stages.workers import train_on_ray


def needs_ray_train(experiment: Experiment) -> bool:
    """A network that is kept gets checkpoints, and one on several workers needs a process group."""
    wanted = experiment.keeps_model or experiment.settings.workers > 1
    return wanted and experiment.fit.iterative and not experiment.is_leaky


def run_experiments(experiments: list[Experiment], output: Output) -> list[Record]:
    for each in filter(needs_ray_train, experiments):
        if not output.recall(each.key):
            with progress(f"Training {each.fit.card.arch}, epochs", each.fit.card.recipe.epochs) as show:
                output.remember({each.key: train_on_ray(each, output.scratch("train"), show)})
    jobs = [Job(each.key, WORTH_STARTING_RAY // (1 if each.fit.iterative else 12), each) for each in experiments]
    gpu = cluster.GPU_SHARE * any(each.fit.iterative for each in experiments)
    return spread(one_by_one(Experiment.run), jobs, output, title="Fitting", gpu=gpu)

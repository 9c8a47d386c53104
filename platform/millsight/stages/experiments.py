"""Running experiments: small ones side by side, each in one task, and the others in turn, with checkpoints."""

from millsight.files.output import Output
from millsight.files.staging import Record
from millsight.learning.checkpoints import checkpointed, has_checkpoint
from millsight.learning.experiment import Experiment
from millsight.stages import cluster
from millsight.stages.progress import log, progress
from millsight.stages.spread import WORTH_STARTING_RAY, one_by_one, spread
from millsight.stages.workers import CHUNK_BYTES, train_on_ray
from millsight.task import Job

_FORESTS_WORTH_RAY = 12
"""Fewer end sooner on threads. Two networks are already worth it."""


def run_experiments(experiments: list[Experiment], output: Output) -> list[Record]:
    """Each one's record. ``spread`` recalls those that were trained in turn."""
    for each in experiments:
        if each.needs_checkpoints and not output.journal.recall(each.key):
            output.journal.remember({each.key: _train(each, output.scratch(each.key))})
    jobs = [
        Job(each.key, WORTH_STARTING_RAY // (1 if each.fit.iterative else _FORESTS_WORTH_RAY), each)
        for each in experiments
    ]
    networks = any(each.fit.iterative for each in experiments)
    return spread(one_by_one(Experiment.run), jobs, output, title="Fitting", networks=networks)


def _train(experiment: Experiment, folder: str) -> Record:
    """On Ray Train, unless starting it would only add to the wait: for one worker whose examples fit in memory."""
    card = experiment.fit.card
    if has_checkpoint(folder):
        log.info("Resuming from a checkpoint")
    with progress(f"Training {card.arch}, epochs", card.recipe.epochs) as show:
        if experiment.is_parallel or cluster.is_at_hand() or experiment.fit.example_bytes() > CHUNK_BYTES:
            return train_on_ray(experiment, folder, show)
        return experiment.run(checkpointed(folder, epochs=card.recipe.epochs, show=show))

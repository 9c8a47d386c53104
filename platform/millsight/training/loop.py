"""The one training loop. It is data-parallel whenever its process belongs to a torch process group."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from millsight.arrays import Batch, Weights, to_bytes
from millsight.artifacts.keys import content_key
from millsight.config.architectures import NetworkConfig
from millsight.errors import DivergedError
from millsight.training import distributed
from millsight.training.architecture import ModelInfo
from millsight.training.checkpoint import Checkpoint, Report
from millsight.training.encoder import Encoder
from millsight.training.log import Epoch, Rank, TrainingLog
from millsight.training.network import build, device, mixed_precision, to_arrays, to_tensors
from millsight.training.objective import Objective

REPORT_EVERY_S, CHECKPOINT_EVERY_S = 1.0, 20.0
_SURVEYED_VALUES = 8_000_000
"""How much of the first epoch the input scaling and the class weights are fitted on."""
_ADAM, _CLASS_WEIGHTS = "adam.", "class_weights"


@dataclass(frozen=True)
class TrainingConfig:
    info: ModelInfo[NetworkConfig]
    steps_per_epoch: int
    start: Weights | None = None
    """Another model's weights, to adapt."""
    held_out: Batch | None = None
    """Measured after each epoch, for the learning curve alone."""


def train_loop(
    run: TrainingConfig, batches: Iterator[dict[str, Any]], checkpoint: Checkpoint, report: Report | None = None
) -> tuple[Weights, TrainingLog]:
    """Train with Adam on class-weighted cross-entropy.

    ``batches`` are on the network's device, and begin after the epochs that ``checkpoint`` has.
    """
    config, (rank, workers) = run.info.config, distributed.rank_and_workers()
    network = build(run.info)
    model = distributed.parallel(network).train()
    rate = torch.zeros((), device=device())
    optimizer = torch.optim.Adam(
        network.parameters(),
        rate,
        weight_decay=config.weight_decay,
        decoupled_weight_decay=config.is_adamw,
        fused=True,
    )
    if checkpoint.curve:
        class_weights = _resume(network, optimizer, checkpoint)
    else:
        first = next(batches)
        steps = min(run.steps_per_epoch, _SURVEYED_VALUES // (config.batch_size * first["x"][0].numel()))
        surveyed = [first, *islice(batches, max(steps - 1, 0))]
        class_weights, batches = _start(network, run, surveyed), chain(iter(surveyed), batches)
        del first, surveyed  # they hold on to a whole buffer
    for layer in network.modules() if run.start else ():
        if hasattr(layer, "running_mean"):  # a few minutes of one machine would skew the statistics of a whole fleet
            layer.eval()
    objective = Objective(run.info, class_weights)
    sums = torch.zeros(2, device=device())

    def train_step(x: Tensor, y: Tensor) -> None:
        with mixed_precision(network):
            logits = model(x)
        loss, right, weight = objective(logits, y)
        weight = distributed.total(weight)
        optimizer.zero_grad()
        (loss / weight * workers).backward()  # workers' gradients are averaged, where their losses add up
        if config.max_gradient_norm:
            nn.utils.clip_grad_norm_(network.parameters(), config.max_gradient_norm, foreach=True)
        optimizer.step()
        sums.add_(torch.stack([loss.detach(), right]) / weight)

    curve, seen = list(checkpoint.curve), checkpoint.seen
    began = reported = saved = time.perf_counter()
    for epoch in range(len(curve), config.epochs):
        torch.manual_seed(int(np.random.SeedSequence([config.seed, epoch, rank]).generate_state(1)[0]))
        ids = []
        for step, batch in enumerate(islice(batches, run.steps_per_epoch)):
            rate.fill_(learning_rate(config, (epoch + (step + 0.5) / run.steps_per_epoch) / config.epochs))
            train_step(batch["x"], batch["y"])
            ids.append(batch["id"].copy())

        means = (distributed.total(sums) / run.steps_per_epoch).tolist()
        held_out = objective.means_on(network, run.held_out) if run.held_out else []
        curve.append(Epoch(epoch + 1, (epoch + 1) * run.steps_per_epoch, *means, *held_out))
        sums.zero_()
        if not math.isfinite(curve[-1].loss):
            raise DivergedError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate.")
        seen = np.unique(np.concatenate([seen, *distributed.gather(np.concatenate(ids))]))
        now = time.perf_counter()
        should_save = epoch + 1 < config.epochs and (epoch == 0 or now - saved > CHECKPOINT_EVERY_S)
        if report and distributed.gather(should_save or now - reported > REPORT_EVERY_S)[0]:
            state = _state(network, optimizer, class_weights) if should_save and rank == 0 else None
            report(curve[-1], Checkpoint(state, list(curve), seen) if state else None)
            reported, saved = now, now if should_save else saved

    loop_s, weights = time.perf_counter() - began, to_arrays(network.state_dict())
    ranks = distributed.gather(Rank(sum(map(len, ids)), content_key(to_bytes(weights))))
    return weights, TrainingLog(curve, ranks, len(seen), loop_s)


def learning_rate(config: NetworkConfig, progress: float) -> float:
    """One cycle rises linearly for the first 15% of training and falls as a cosine."""
    if config.schedule == "constant":
        return config.learning_rate
    return config.learning_rate * min(progress / 0.15, 1.0) * (1 + math.cos(math.pi * progress)) / 2


def _start(network: nn.Sequential, run: TrainingConfig, surveyed: list[dict[str, Any]]) -> Tensor:
    """Fit the input scaling, or take it with all weights from another model. Gives the weight of each class."""
    stacked = (torch.stack([each[name] for each in surveyed], 1).cpu().numpy() for name in ("x", "y"))
    x, y = (np.concatenate(distributed.gather(each)) for each in stacked)
    if run.start:
        network.load_state_dict(to_tensors(run.start))
    else:
        cast(Encoder, network.encoder).fit(torch.as_tensor(x, device=device()).flatten(0, 1))
    view = run.info.view
    counts = np.bincount(y[y >= 0], minlength=len(run.info.all_classes))[run.info.codes]
    power = view.balance if y.ndim > 2 else 0  # examples with one label each are drawn in balance
    return torch.tensor(counts.clip(1) ** -float(power), dtype=torch.float32, device=device())


def _state(network: nn.Module, optimizer: torch.optim.Optimizer, class_weights: Tensor) -> Weights:
    moments = {
        f"{_ADAM}{index}.{name}": value
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    return to_arrays(network.state_dict() | moments | {_CLASS_WEIGHTS: class_weights})


def _resume(network: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Checkpoint) -> Tensor:
    tensors = to_tensors(checkpoint.state)
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    for index, parameter in enumerate(network.parameters()):
        saved = {name: tensors[f"{_ADAM}{index}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
        # The fused kernel walks memory in order, so each moment must be laid out like its parameter.
        optimizer.state[parameter] = {"step": saved.pop("step").to(device(), copy=True)} | {
            name: torch.empty_like(parameter).copy_(moment) for name, moment in saved.items()
        }
    return tensors[_CLASS_WEIGHTS].to(device())

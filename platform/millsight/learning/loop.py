"""The one training loop. It is data-parallel whenever its process belongs to a torch process group."""

import math
import time
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from millsight.errors import MillsightError
from millsight.files.keys import content_key
from millsight.learning.architecture import Card, Examples, Fitted, Session
from millsight.learning.encoder import Encoder
from millsight.learning.model import to_bytes
from millsight.learning.network import class_codes, device, mixed_precision, to_arrays, to_tensors
from millsight.settings import Recipe
from millsight.task import task_named
from millsight.vocabulary import UNLABELLED

T = TypeVar("T")
_SCALER_VALUES = 8_000_000
"""How much of a worker's examples the encoder is fitted on."""
_ADAM = "adam."


def train(network: nn.Sequential, examples: Examples, card: Card, session: Session) -> Fitted:
    """Train with Adam on class-weighted cross-entropy. A resumed run takes the very steps of an unbroken one."""
    recipe, codes = card.recipe, class_codes(card)
    rank, workers = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    batch_size = max(2, recipe.batch_size // workers)

    sample, counts, ids = _survey(examples, len(task_named(card.task).classes))
    class_weights = torch.tensor(1 / counts[codes].clip(1), dtype=torch.float32, device=device())
    output_of = torch.full((len(counts) + 1,), UNLABELLED, device=device())  # index -1 stays unlabelled
    output_of[codes] = torch.arange(len(codes), device=device())

    optimizer = torch.optim.Adam(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    curve: list[dict[str, float]] = []
    if session.checkpoint:
        curve = _resume(network, optimizer, session.checkpoint)
    elif session.start:
        network.load_state_dict(to_tensors(session.start))
    else:
        cast(Encoder, network.encoder).fit(sample.to(device()))
    parallel = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True) if workers > 1 else network
    network.train()
    if session.start:  # a few minutes of one machine would skew the running statistics of a whole fleet
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.eval()

    began = time.perf_counter()
    steps = int(curve[-1]["steps"]) if curve else 0
    for epoch in range(len(curve), recipe.epochs):
        torch.manual_seed(int(np.random.SeedSequence([recipe.seed, epoch, rank]).generate_state(1)[0]))
        seen, total_loss = 0, torch.zeros((), device=device())
        for chunk in examples.chunks():
            x, y = (tensor.to(device()) for tensor in to_tensors({"x": chunk["x"], "y": chunk["y"]}).values())
            for rows in torch.randperm(len(y), device=device()).tensor_split(max(1, round(len(y) / batch_size))):
                progress = (epoch + (seen + len(rows) / 2) / examples.rows) / recipe.epochs
                optimizer.param_groups[0]["lr"] = learning_rate(recipe, progress)
                with mixed_precision(network):
                    logits = parallel(x[rows])
                loss = nn.functional.cross_entropy(
                    logits.float(), output_of[y[rows].long()], class_weights, ignore_index=UNLABELLED
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                seen, steps, total_loss = seen + len(rows), steps + 1, total_loss + loss.detach() * len(rows)
        mean_loss = float(np.mean(_gather(total_loss.item() / seen)))
        if not math.isfinite(mean_loss):
            raise MillsightError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate.")
        _average_buffers(network, workers)
        curve.append({"epoch": epoch + 1, "steps": steps, "loss": mean_loss})
        session.after_epoch(epoch + 1, partial(_checkpoint, network, optimizer, curve))

    loop_s, weights = time.perf_counter() - began, to_arrays(network.state_dict())
    ranks = _gather({"examples": examples.rows, "weights_digest": content_key(to_bytes(weights))})
    return Fitted(weights, {"curve": curve, "loop_s": loop_s, "ranks": ranks, "distinct_examples": len(np.unique(ids))})


def learning_rate(recipe: Recipe, progress: float) -> float:
    """One cycle rises linearly for the first 15% of training and falls as a cosine."""
    if recipe.schedule == "constant":
        return recipe.learning_rate
    return recipe.learning_rate * min(progress / 0.15, 1.0) * (1 + math.cos(math.pi * progress)) / 2


def _survey(examples: Examples, classes: int) -> tuple[Tensor, Any, Any]:
    """Over all workers: a sample of the inputs, the count of each class, and the examples' ids."""
    samples, counts, ids = [], np.zeros(classes, np.int64), []
    for chunk in examples.chunks():
        samples.append(chunk["x"][:: math.ceil(examples.rows * chunk["x"][0].size / _SCALER_VALUES)].copy())
        counts += np.bincount(chunk["y"][chunk["y"] >= 0], minlength=classes)
        ids.append(chunk["id"])
    sample = torch.from_numpy(np.concatenate(_gather(np.concatenate(samples))))
    return sample, sum(_gather(counts)), np.concatenate(_gather(np.concatenate(ids)))


def _gather(value: T) -> list[T]:
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def _average_buffers(network: nn.Module, workers: int) -> None:
    """Gradients are shared, but each worker's last batch moves its own running statistics."""
    for name, buffer in network.named_buffers():
        if workers > 1 and "running_" in name:
            dist.all_reduce(buffer.div_(workers))


def _checkpoint(network: nn.Module, optimizer: torch.optim.Optimizer, curve: list[dict[str, float]]) -> Fitted:
    moments = {
        f"{_ADAM}{index}.{name}": value
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    return Fitted(to_arrays(network.state_dict() | moments), {"curve": list(curve)})


def _resume(network: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Fitted) -> list[dict[str, float]]:
    tensors = to_tensors(checkpoint.weights)
    network.load_state_dict({name: value for name, value in tensors.items() if not name.startswith(_ADAM)})
    for index, parameter in enumerate(network.parameters()):
        saved = {name: tensors[f"{_ADAM}{index}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
        # The fused kernel walks memory in order, so each moment must be laid out like its parameter.
        optimizer.state[parameter] = {"step": saved.pop("step").to(device(), copy=True)} | {
            name: torch.empty_like(parameter).copy_(moment) for name, moment in saved.items()
        }
    return list(checkpoint.log["curve"])

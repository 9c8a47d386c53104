"""Class-weighted cross-entropy and accuracy."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from millsight.arrays import Batch
from millsight.training.architecture import ModelInfo
from millsight.training.network import device, logits_of
from millsight.vocabulary import UNLABELLED


class Objective:
    def __init__(self, info: ModelInfo[Any], class_weights: Tensor) -> None:
        self.class_weights = class_weights
        self.output_of = torch.full((len(info.all_classes) + 1,), UNLABELLED, device=device())
        self.output_of[info.codes] = torch.arange(len(info.codes), device=device())  # index -1 stays unlabelled

    def __call__(self, logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Weighted sums over the labels that the network has an output for: of the loss, of right answers, and of 1."""
        targets = self.output_of[y.long()]
        weights = self.class_weights[targets] * (targets >= 0)
        log_chances = logits.float().log_softmax(1)
        of_target = log_chances.gather(1, targets.clamp(min=0)[:, None])[:, 0]
        is_right = log_chances.detach().max(1).indices == targets
        return -(of_target * weights).sum(), (is_right * weights).sum(), weights.sum()

    def means_on(self, network: nn.Sequential, examples: Batch) -> list[float | None]:
        """The loss and the accuracy, with no dropout or augmentation. The network is left as it was."""
        modes = [(layer, layer.training) for layer in network.modules()]
        logits = logits_of(network.eval(), examples["x"])
        for layer, mode in modes:  # each comes before its own layers
            layer.train(mode)
        loss, right, weight = self(logits, torch.as_tensor(examples["y"], device=device()))
        return [mean if math.isfinite(mean := float(each / weight)) else None for each in (loss, right)]

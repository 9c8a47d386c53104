"""What pretraining the drafting network and adapting it have in common."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from millsight.state.drafting.network import Drafter
from millsight.vocabulary import UNLABELLED

CROP_STEPS = 768


def cross_entropy(logits: Tensor, states: Tensor, weights: Tensor | None) -> Tensor:
    by_state = logits.flatten(0, 1).T.contiguous().float()[None]  # a softmax is slow over a short last axis
    return functional.cross_entropy(by_state, states.reshape(1, -1).long(), weights, ignore_index=UNLABELLED)


def optimise(network: Drafter, next_loss: Callable[[], Tensor], updates: int, *, rate: float) -> None:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=updates, pct_start=0.1)
    for _ in range(updates):
        optimizer.zero_grad()
        next_loss().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()

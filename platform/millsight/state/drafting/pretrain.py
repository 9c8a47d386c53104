"""Train the drafting network on made-up machines.

``python -m millsight.state.drafting.pretrain`` rewrites the shipped weights, in about six minutes of one core.
"""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from millsight.state.drafting.features import BEATS_PER_STEP, FEATURES, Scale, describe
from millsight.state.drafting.network import WEIGHTS, Drafter
from millsight.state.drafting.practice import made_up_log
from millsight.vocabulary import STATES, UNLABELLED

_LOG_STEPS, _CROP_STEPS, _BATCH = 3072, 768, 16


def practice_set(machines: int) -> tuple[Tensor, Tensor]:
    """Features, (machines, steps, ``FEATURES``), and states, (machines, steps, beats)."""
    x = torch.empty(machines, _LOG_STEPS, FEATURES, dtype=torch.bfloat16)
    y = torch.empty(machines, _LOG_STEPS, BEATS_PER_STEP, dtype=torch.int8)
    for seed in range(machines):
        signal, rate_hz, states = made_up_log(seed, seconds=780)
        features = describe(signal, Scale.fit(signal[~np.isnan(signal)]), rate_hz=rate_hz)
        x[seed] = torch.from_numpy(features.T[:_LOG_STEPS])
        y[seed] = torch.from_numpy(states.reshape(-1, BEATS_PER_STEP)[:_LOG_STEPS])
    return x, y


def pretrain(x: Tensor, y: Tensor, *, updates: int) -> Drafter:
    torch.manual_seed(0)
    network = Drafter().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=updates, pct_start=0.1)
    sample = y[:, ::16, 0]
    weights = torch.bincount(sample[sample >= 0], minlength=len(STATES)) ** -0.7
    losses = []
    for update in range(1, updates + 1):
        logs = torch.randint(len(x), (_BATCH, 1))
        steps = torch.randint(_LOG_STEPS - _CROP_STEPS, (_BATCH, 1)) + torch.arange(_CROP_STEPS)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(x[logs, steps].mT)
        by_state = logits.flatten(0, 1).T.contiguous().float()[None]  # a softmax is slow over a short last axis
        loss = functional.cross_entropy(by_state, y[logs, steps].view(1, -1).long(), weights, ignore_index=UNLABELLED)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if update % 500 == 0:
            print(f"update {update}: loss {np.mean(losses[-500:]):.3f}", flush=True)
    return network  # type: ignore[no-any-return]


def save(network: Drafter, path: Path) -> None:
    tensors = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
    path.write_bytes(safetensors.torch.save({name: value.half().contiguous() for name, value in tensors.items()}))


if __name__ == "__main__":
    torch.set_num_threads(1)
    save(pretrain(*practice_set(11_000), updates=15_000), Path(__file__).with_name(WEIGHTS))
